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

// evict gives the evicted set a node, and then takes a server away, in each of the ways in turn.
func (v *visitor) evict(ctx context.Context) {
	node := hostOf(evictedSet, fmt.Sprintf("evicted-%d", v.random.IntN(shards)))
	insistOn[api.Node](ctx, v, http.MethodPut, "/v1/nodes/"+node.Name, node)
	v.pause(ctx, 200*time.Millisecond)
	v.evictFrom(ctx, evictedSet, evictions[v.tenants%len(evictions)])
}

// evictFrom takes a Ready server's lease or node away, if there is one, and waits until the server has ended.
// The node's shard tells the set's shard of that later, so only from then on must a claim pass the server over.
func (v *visitor) evictFrom(ctx context.Context, set api.Set, way eviction) (evicted bool) {
	ready, _ := askList[api.Server](v, "/v1/sets/"+set.Name+"/servers?state=Ready")
	if len(ready) == 0 {
		return false
	}
	victim := ready[0]
	m := v.newMatch(false, victim.Set)
	m.request.Selectors = []api.Selector{{MatchLabels: api.Labels{serverLabel: victim.Name}}}
	for gone := false; !gone; time.Sleep(2 * lookPause) {
		if ctx.Err() != nil {
			return false
		}
		// Each time, as the write may fail, or an uncertain PUT of the node land after it.
		way.send(v, victim)
		server, o := ask[api.Server](v, http.MethodGet, serverPath(victim.Set, victim.Name), nil, api.ErrNotFound)
		gone = errors.Is(o.err, api.ErrNotFound) || server.State == api.ServerShutdown
	}
	v.history.endServer(victim.Name)
	v.history.noteIf(way.event, true)
	v.claimUnrecorded(m)
	return true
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

// stockSet returns a set that has a Ready server, on a node of its own, for each way of
// eviction, so many times over. Servers may not be placed while a cluster is upgraded.
func (r *round) stockSet(times int) api.Set {
	r.t.Helper()
	set := visitingSet("stocked", times*len(evictions))
	for i := range *set.Replicas {
		node := hostOf(set, fmt.Sprint("stocked-", i))
		node.Capacity = new(1)
		r.put("/v1/nodes/"+node.Name, node)
	}
	r.createSets(set)
	portdtest.Eventually(r.t, func() error {
		stored, err := operate[api.Set](r, http.MethodGet, "/v1/sets/"+set.Name, nil)
		if ready := stored.Status.ReadyReplicas; err == nil && ready < *set.Replicas {
			return fmt.Errorf("%d servers are Ready", ready)
		}
		return err
	})
	return set
}

// evictEachWay evicts a server of a set in each of the ways.
func (r *round) evictEachWay(set api.Set) {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), portdtest.Patience)
	defer cancel()
	v := r.newVisitor(r.uniqueName("evictor"))
	for _, way := range evictions {
		for !v.evictFrom(ctx, set, way) {
			if ctx.Err() != nil {
				r.t.Fatalf("a server of %s stays on offer: it was not %s", set.Name, way.event)
			}
		}
	}
}
