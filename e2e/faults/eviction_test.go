package faults

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

// evictedSet has servers whose leases are ended from outside, as by an operator.
var evictedSet = visitingSet("evicted", 2)

// visitingSet returns a set that runs on nodes of its own.
func visitingSet(name string, replicas int) api.Set {
	set := gameSet(name, replicas, api.Packed)
	set.NodeSelector, set.Template.Labels["visiting"] = api.Labels{"hosts": name}, "true"
	set.Template.Ports[0].Range = spareRange
	return set
}

// hostOf returns a node that takes the servers of one visiting set, and no placements.
func hostOf(set api.Set, name string) api.Node {
	return api.Node{Name: name, Labels: set.NodeSelector, Reserved: fmt.Sprintf("%d-%d", firstPort, firstPort+rangeSize-1)}
}

// evict takes a Ready server's lease or node away, in one of the ways there are, and waits until the server is gone.
// The node's shard tells the set's shard of that later, so only from then on must a claim pass the server over.
func (v *visitor) evict(ctx context.Context) {
	node := hostOf(evictedSet, fmt.Sprintf("evicted-%d", v.random.IntN(shards)))
	insistOn[api.Node](ctx, v, http.MethodPut, "/v1/nodes/"+node.Name, node)
	v.pause(ctx, 200*time.Millisecond)
	ready, _ := askList[api.Server](v, "/v1/sets/"+evictedSet.Name+"/servers?state=Ready")
	if len(ready) == 0 {
		return
	}

	victim := ready[0]
	way := evictions[v.tenants%len(evictions)]
	m := v.newMatch(false, victim.Set)
	m.request.Selectors = []api.Selector{{MatchLabels: api.Labels{serverLabel: victim.Name}}}
	for gone := false; !gone; time.Sleep(2 * lookPause) {
		if ctx.Err() != nil {
			return
		}
		// Each time, as the write may fail, or an uncertain PUT of the node land after it.
		way.send(v, victim)
		_, o := ask[api.Server](v, http.MethodGet, serverPath(victim.Set, victim.Name), nil, api.ErrNotFound)
		gone = errors.Is(o.err, api.ErrNotFound)
	}
	v.history.endServer(victim.Name)
	v.history.noteIf(way.event, true)
	v.exchange(v.nextTry(), func(ctx context.Context, via *portdtest.Client) error { return portdtest.ErrorOf(m.claim(ctx, via)) }, errGone)
}

type eviction struct {
	event string
	send  func(v *visitor, victim api.Server)
}

var evictions = []eviction{
	{"evicted_by_free", func(v *visitor, victim api.Server) {
		ask[api.FreeResponse](v, http.MethodPost, "/v1/free", api.FreeRequest{Node: victim.Node, ID: api.ServerLeaseID(victim.Set, victim.Name)})
	}},
	{"evicted_by_deleted_node", func(v *visitor, victim api.Server) {
		ask[api.DeleteResponse](v, http.MethodDelete, "/v1/nodes/"+victim.Node+"?force=true", nil)
	}},
	{"evicted_by_unready_node", func(v *visitor, victim api.Server) {
		node := hostOf(evictedSet, victim.Node)
		node.Ready = new(false)
		ask[api.Node](v, http.MethodPut, "/v1/nodes/"+node.Name, node)
	}},
}

// awaitEvictions waits for one more eviction of each way.
func (r *round) awaitEvictions() {
	r.t.Helper()
	var before []int
	for _, way := range evictions {
		before = append(before, r.history.noted(way.event))
	}
	for i, way := range evictions {
		r.awaitNote(way.event, before[i]+1)
	}
}
