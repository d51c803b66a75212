package faults

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

// habit is how some clients treat their placements. Together they want more
// ports than the machines have, so some placements are pending, and then move.
type habit struct {
	name    string
	clients int
	ttl     time.Duration
	// mostVisits bounds the GETs and repeated PUTs of one placement.
	mostVisits int
	pause      time.Duration
	impatient  bool
}

var habits = []habit{
	// These keep the scheduler busy, so that faults find it between a grant and its record.
	{name: "brief", clients: 6, mostVisits: 4, pause: 5 * time.Millisecond},
	{name: "impatient", clients: 1, ttl: 3 * shortTTL, mostVisits: 4, pause: lookPause, impatient: true},
	{name: "timed", clients: 4, ttl: shortTTL, mostVisits: 8, pause: lookPause},
	// These must come through every fault.
	{name: "kept", clients: 2, mostVisits: keptVisits, pause: 4 * lookPause},
}

func machineOn(shard int) string { return nodeOn(shard, "machine") }

// registerMachines gives each shard a node with most of the default range, from which virtual nodes pick.
func (r *round) registerMachines(labels api.Labels) {
	r.t.Helper()
	for shard := range shards {
		first := firstPort + shard%2
		node := api.Node{Name: machineOn(shard), Labels: labels, Ranges: map[string]string{"default": fmt.Sprintf("%d-%d", first, first+rangeSize-2)}}
		r.put("/v1/nodes/"+node.Name, node)
	}
}

func (g *group) startPlacements() {
	for _, h := range habits {
		for range h.clients {
			g.start(g.uniqueName(h.name), func(v *visitor, ctx context.Context) {
				v.impatient = h.impatient
				v.holdPlacement(ctx, h)
			})
		}
	}
	g.start(g.uniqueName("mover"), (*visitor).movePlacement)
}

// holdPlacement makes a placement, visits it for a while, and deletes it or lets it end.
func (v *visitor) holdPlacement(ctx context.Context, h habit) {
	put, get, remove := placementErrands(api.Placement{
		Name:       v.freshName(),
		Ports:      make([]api.Port, 1+v.random.IntN(2)),
		TTL:        api.Duration(h.ttl),
		Scheduling: []api.Scheduling{api.Packed, api.Distributed}[v.random.IntN(2)],
		Overflow:   v.random.IntN(4) > 0,
	})
	if v.create(ctx, put) {
		v.history.noteIf("placement_kept", h.mostVisits == keptVisits)
		for range v.random.IntN(h.mostVisits) {
			time.Sleep(h.pause)
			if v.once([]errand{get, put}[v.random.IntN(2)]).finding == absent || ctx.Err() != nil {
				break
			}
		}
		if h.ttl != 0 && v.random.IntN(2) == 0 {
			v.watch(ctx, get)
		}
	}
	v.drop(ctx, get, remove)
}

// movePlacement makes a pending placement, and then the node that it waits for.
// The others move only by luck, of which a slow machine has little.
func (v *visitor) movePlacement(ctx context.Context) {
	name := v.freshName()
	selector := api.Labels{"for": name}
	put, get, remove := placementErrands(api.Placement{Name: name, Ports: []api.Port{{Range: spareRange}}, NodeSelector: selector, Overflow: true})
	// It has no room for the other placements.
	node := api.Node{Name: "awaited", Labels: selector, Reserved: fmt.Sprintf("%d-%d", firstPort, firstPort+rangeSize-1)}
	for seen := v.insist(ctx, put); seen.finding == present && seen.node == "" && ctx.Err() == nil; seen = v.insist(ctx, get) {
		// Each time, as the write may fail, or an uncertain earlier one land after it.
		ask[api.Node](v, http.MethodPut, "/v1/nodes/"+node.Name, node)
		time.Sleep(lookPause)
	}
	v.drop(ctx, get, remove)
}

func placementErrands(request api.Placement) (put, get, remove errand) {
	who := tenant{name: request.Name, kind: placementKind, ttl: time.Duration(request.TTL)}
	path := "/v1/placements/" + request.Name
	put = errand{who, claim, func(ctx context.Context, via *portdtest.Client) (holding, error) {
		placed, err := call[api.Placement](ctx, via, http.MethodPut, path, request)
		switch {
		case err == nil:
			return holdingOfPlacement(placed)
		case request.Overflow:
			return holding{}, err
		}
		return holding{}, goneIf(err, api.ErrNoNodeFits)
	}}
	get = errand{who, look, func(ctx context.Context, via *portdtest.Client) (holding, error) {
		placed, err := call[api.Placement](ctx, via, http.MethodGet, path, nil)
		if err != nil {
			return holding{}, goneIf(err, api.ErrNotFound)
		}
		return holdingOfPlacement(placed)
	}}
	return put, get, errand{who, release, deleting(path)}
}

func holdingOfPlacement(p api.Placement) (holding, error) {
	h := holding{p.Node, portsOf(p.Ports)}
	if (p.State == api.Pending) != (p.Node == "") || len(h.ports) == 0 || slices.Contains(h.ports, 0) {
		return h, fmt.Errorf("a placement must have port numbers, and a node unless it is pending, but is %+v", p)
	}
	return h, nil
}
