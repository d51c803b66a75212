package faults

import (
	"context"
	"errors"
	"math"
	"net/http"
	"time"

	"github.com/portd/portd/api"
)

// The sets that last a whole round.
const (
	packedSet     = "packed"
	spreadSet     = "spread"
	autoscaledSet = "autoscaled"
	lastingSet    = "lasting"
	probedSet     = "probed"

	briefSetPrefix = "brief-"
)

const (
	mostReplicas = 6
	// scoreCounter is incremented during a match, and claimsCounter by each claim.
	scoreCounter, claimsCounter = "score", "claims"
)

var (
	// gameHosts are the labels of the nodes that take servers.
	gameHosts = api.Labels{"hosts": "games"}
	// matchSets are those from which matchmakers claim.
	matchSets = []string{packedSet, spreadSet, autoscaledSet}
	gameSets  = []api.Set{
		gameSet(packedSet, 4, api.Packed),
		gameSet(spreadSet, 4, api.Distributed),
		gameSet(autoscaledSet, 2, api.Packed),
		gameSet(lastingSet, lastingMatches+1, api.Distributed), // one is Reserved
		gameSet(probedSet, 1, api.Packed),
		gameSet(queuedSets[0], 1, api.Packed),
		gameSet(queuedSets[1], 1, api.Packed),
	}
)

func gameSet(name string, replicas int, scheduling api.Scheduling) api.Set {
	unbounded := api.TemplateCounter{Capacity: new(int64(math.MaxInt32))}
	return api.Set{
		Name: name, Replicas: &replicas, Scheduling: scheduling, NodeSelector: gameHosts,
		StopGrace: new(api.Duration(time.Hour)), // so that a stop which no agent hears of is noticed
		Template: &api.Template{
			Labels:   api.Labels{"set": name},
			Ports:    []api.Port{{Name: "game", Protocol: api.TCPUDP, Range: gamesRange}},
			Counters: map[string]api.TemplateCounter{scoreCounter: unbounded, claimsCounter: unbounded},
		},
	}
}

func (r *round) createSets(sets ...api.Set) {
	r.t.Helper()
	for _, set := range sets {
		r.put("/v1/sets/"+set.Name, set)
	}
}

// startScalers has two sets grow and shrink by hand, and one by an autoscaler.
func (g *group) startScalers() {
	for _, set := range []string{packedSet, spreadSet} {
		g.start("the scaler of "+set, func(v *visitor, ctx context.Context) { v.scale(ctx, set) })
	}
	g.start("the autoscaler's author", (*visitor).rewriteAutoscaler)
}

func (v *visitor) scale(ctx context.Context, name string) {
	change := struct {
		Replicas int `json:"replicas"`
	}{1 + v.random.IntN(mostReplicas)}
	set, o := ask[api.Set](v, http.MethodPatch, "/v1/sets/"+name, change)
	if o.err != nil {
		return
	}
	v.pause(ctx, 600*time.Millisecond)
	if later, o := ask[api.Set](v, http.MethodGet, "/v1/sets/"+name, nil); o.err == nil && later.Status.Replicas == change.Replicas {
		v.history.noteIf("set_grew", set.Status.Replicas < change.Replicas)
		v.history.noteIf("set_shrank", set.Status.Replicas > change.Replicas)
	}
}

func (v *visitor) rewriteAutoscaler(ctx context.Context) {
	buffer := &api.BufferPolicy{BufferSize: api.BufferSize{Value: 1 + v.random.Int64N(3)}, MaxReplicas: mostReplicas}
	written, o := ask[api.Autoscaler](v, http.MethodPut, "/v1/autoscalers/"+autoscaledSet, api.Autoscaler{
		Name:   autoscaledSet,
		Policy: api.Policy{Type: api.PolicyBuffer, Buffer: buffer},
		Sync:   api.AutoscalerSync{FixedInterval: api.FixedInterval{Seconds: new(1)}},
	})
	if o.err != nil {
		return
	}
	v.history.noteIf("autoscaler_written", true)
	before, o := ask[api.Set](v, http.MethodGet, "/v1/sets/"+written.Name, nil)
	v.pause(ctx, 2*time.Second)
	if after, later := ask[api.Set](v, http.MethodGet, "/v1/sets/"+written.Name, nil); errors.Join(o.err, later.err) == nil {
		v.history.noteIf("autoscaled_up", *after.Replicas > *before.Replicas)
		v.history.noteIf("autoscaled_down", *after.Replicas < *before.Replicas)
	}
}

// holdSet makes a set whose servers fit no node, lets them move to the machines, and deletes it.
func (v *visitor) holdSet(ctx context.Context) {
	set := gameSet(briefSetPrefix+v.freshName(), 2, api.Packed)
	set.StopGrace, set.NodeSelector = new(api.Duration(shortTTL)), api.Labels{"hosts": "nothing"}
	path := "/v1/sets/" + set.Name
	insistOn[api.Set](ctx, v, http.MethodPut, path, set)
	for ctx.Err() == nil && len(v.listLeases("label=set="+set.Name)) == 0 {
		v.pause(ctx, 8*lookPause)
	}
	v.history.noteIf("server_pending", ctx.Err() == nil)

	set.NodeSelector = gameHosts
	insistOn[api.Set](ctx, v, http.MethodPut, path, set)
	v.pause(ctx, time.Second)
	if ctx.Err() == nil {
		deletion, _ := insistOn[api.DeleteResponse](ctx, v, http.MethodDelete, path, nil)
		v.history.noteIf("set_deleted", deletion.Deleted)
	}
}
