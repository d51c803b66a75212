package sets

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
	"github.com/portd/portd/shard"
)

// outage is a cluster with one replica of each shard, so that a shard is lost with its member.
type outage struct {
	// fleet has the members that stay up, and all has every member.
	fleet
	all    fleet
	victim *portdtest.Member
	// holders has the member of each shard.
	holders []*portdtest.Member
}

// newOutage makes the test parallel. Its victim leads the meta group, or does not.
func newOutage(t *testing.T, victimLeadsMeta bool) outage {
	t.Parallel()
	o := outage{all: fleet{t, portdtest.ServeCluster(t, 3, "--shards", "3", "--replicas", "1")}}
	eventually(t, "the members that hold a shard", 3, func() int {
		leaders := map[string]bool{}
		o.holders = nil
		for _, s := range must[api.Cluster](o.all, "GET", "/v1/cluster", "").Shards {
			if s.Leader != "" && len(s.Replicas) == 1 {
				leaders[s.Leader], o.holders = true, append(o.holders, o.all.members.Named(s.Leader))
			}
		}
		return len(leaders)
	})
	metaLeader := o.all.leader(leadsMeta)
	o.victim = o.holders[slices.IndexFunc(o.holders, func(m *portdtest.Member) bool { return (m == metaLeader) == victimLeadsMeta })]
	o.fleet = fleet{t, slices.DeleteFunc(slices.Clone(o.all.members), func(m *portdtest.Member) bool { return m == o.victim })}
	return o
}

func (o outage) holderOf(key string) *portdtest.Member {
	return o.holders[shard.Of(key, len(o.holders))]
}

// name returns a name that begins with stem, and belongs to a member's shard.
func (o outage) name(stem string, holder *portdtest.Member) string {
	for i := 0; ; i++ {
		if name := fmt.Sprint(stem, "-", i); o.holderOf(name) == holder {
			return name
		}
	}
}

// awaitUp waits until the servers of a set that are not Shutdown are on these nodes, with "" for none.
func (o outage) awaitUp(set string, want tally) {
	o.t.Helper()
	eventually(o.t, "the nodes of "+set, want, func() tally {
		return tallyOf(slices.DeleteFunc(o.servers(set, ""), func(s api.Server) bool { return s.State == api.ServerShutdown }), byNode)
	})
}

func (o outage) place(name, pool string) api.Placement {
	o.t.Helper()
	return must[api.Placement](o.fleet, "PUT", "/v1/placements/"+name, fmt.Sprintf(`{"ports":[{}],"overflow":true,"nodeSelector":{"pool":%q}}`, pool))
}

// awaitWarning waits until some member has logged and counted the scheduler's failures.
func (o outage) awaitWarning() {
	o.t.Helper()
	group := fmt.Sprint("shard-", slices.Index(o.holders, o.victim))
	eventually(o.t, "that a member warns of the scheduler's failures on "+group, true, func() bool {
		for _, m := range o.members {
			// A member that led the meta group only briefly may have failed just once.
			if portdtest.Must(m.Metrics())(o.t)[`portd_controller_failures_total{controller="scheduler"}`] <= 1 {
				continue
			}
			for line := range strings.Lines(m.Log()) {
				lacks := func(part string) bool { return !strings.Contains(line, part) }
				if !slices.ContainsFunc([]string{"WARN", "a controller fails", "scheduler", group}, lacks) {
					return true
				}
			}
		}
		return false
	})
}

// awaitNoStrays waits until each server and placement has one lease, on its own real node, and there is no other.
func (o outage) awaitNoStrays(sets ...string) {
	o.t.Helper()
	eventually(o.t, "the difference of records and leases", "", func() string {
		records, leases := tally{}, tally{}
		for _, set := range sets {
			for _, s := range o.servers(set, "") {
				records[leaseIDOf(s)+" on "+s.Node]++
			}
		}
		for _, p := range must[api.List[api.Placement]](o.fleet, "GET", "/v1/placements", "").Items {
			records[api.PlacementPrefix+p.Name+" on "+p.Node]++
		}
		for _, lease := range o.leases("") {
			leases[lease.ID+" on "+lease.Node]++
		}
		return cmp.Diff(records, leases)
	})
}

func TestALostShardDelaysOnlyItsOwnNodesAndRecords(t *testing.T) {
	kill, restart := func(m *portdtest.Member) { m.Kill() }, (*portdtest.Member).Restart
	freeze, thaw := func(m *portdtest.Member) { m.Freeze() }, func(m *portdtest.Member) { m.Signal(syscall.SIGCONT) }
	t.Run("killed", func(t *testing.T) { newOutage(t, false).run(kill, restart) })
	t.Run("frozen", func(t *testing.T) { newOutage(t, false).run(freeze, thaw) })
	t.Run("frozen with the scheduler", func(t *testing.T) { newOutage(t, true).run(freeze, thaw) })
}

func (o outage) run(lose, regain func(*portdtest.Member)) {
	t, one, other := o.t, o.members[0], o.members[1]
	addNode := func(name, pool string, capacity int) string {
		o.patchNode(name, fmt.Sprintf(`{"labels":{"pool":%q},"capacity":%d}`, pool, capacity))
		return name
	}
	putSet := func(name, pool string, replicas int) string {
		o.put(name, replicas, fmt.Sprintf(`"nodeSelector":{"pool":%q},"stopGrace":"1s","startTimeout":"1h"`, pool))
		return name
	}
	lostNode, dying := addNode(o.name("lost", o.victim), "main", 2), addNode(o.name("dying", one), "main", 2)
	lobby := putSet(o.name("lobby", other), "main", 4)
	o.awaitUp(lobby, tally{lostNode: 2, dying: 2})
	spare := addNode(o.name("spare", other), "main", 10)

	// The lost shard has the only node of one pool, and a set whose node is elsewhere.
	remote, besideLost := addNode(o.name("remote", o.victim), "remote", 10), addNode(o.name("beside", one), "beside", 10)
	lostSet := putSet(o.name("lost", o.victim), "beside", 2)
	o.awaitUp(lostSet, tally{besideLost: 2})
	crashed := o.servers(lostSet, "")[0]

	// A pending placement can move only if the shard of its virtual node is up.
	var pending api.Placement
	for i := 0; pending.Name == ""; i++ {
		p := o.place(o.name(fmt.Sprint("pending", i), one), "late")
		leases := o.leases("")
		virtual := leases[slices.IndexFunc(leases, func(l api.Lease) bool { return l.ID == api.PlacementPrefix+p.Name })].Node
		if o.holderOf(virtual) != o.victim {
			pending = p
		} else {
			o.text("DELETE", "/v1/placements/"+p.Name, "")
		}
	}

	lose(o.victim)
	o.free(crashed)
	waiting := putSet(o.name("waiting", one), "remote", 2)
	refusals := make(chan error, 2)
	for _, overflow := range []bool{false, true} {
		go func() {
			body := fmt.Sprintf(`{"ports":[{}],"overflow":%t,"nodeSelector":{"pool":"remote"}}`, overflow)
			path := "/v1/placements/" + o.name(fmt.Sprint("refused", overflow), other)
			put := func() error { return portdtest.ErrorOf(portdtest.Call[api.Placement](one.Client, "PUT", path, body)) }
			err := put()
			for deadline := time.Now().Add(portdtest.Patience); errors.Is(err, api.ErrOutcomeUnknown) && time.Now().Before(deadline); {
				err = put()
			}
			refusals <- err
		}()
	}

	o.scale(lobby, 6)
	o.awaitUp(lobby, tally{lostNode: 2, dying: 2, spare: 2})
	o.patchNode(dying, `{"ready":false}`)
	o.awaitUp(lobby, tally{lostNode: 2, spare: 4})
	eventually(t, "the leases on the dead node", 0, func() int { return len(o.leases("node=" + dying)) })
	// The lost shard's nodes count as empty, so Packed stops their servers first.
	o.scale(lobby, 3)
	o.awaitUp(lobby, tally{spare: 3})
	eventually(t, "the servers of "+lobby, tally{lostNode: 2, spare: 3}, func() tally { return tallyOf(o.servers(lobby, ""), byNode) })

	kept, deleted := o.place(o.name("kept", one), "main"), o.place(o.name("deleted", other), "main")
	equal(t, "the nodes of new placements", []string{kept.Node, deleted.Node}, []string{spare, spare})
	o.text("DELETE", "/v1/placements/"+deleted.Name, "")
	eventually(t, "the leases on "+spare, 4, func() int { return len(o.leases("node=" + spare)) })
	late := addNode(o.name("late", other), "late", 1)
	eventually(t, "the node of the pending placement", late, func() string { return must[api.Placement](o.fleet, "GET", "/v1/placements/"+pending.Name, "").Node })

	o.awaitWarning()
	for range cap(refusals) {
		if err := <-refusals; !errors.Is(err, api.ErrUnavailable) {
			t.Errorf("a placement that only the lost shard has a node for got %v, want unavailable", err)
		}
	}
	// A server has ports once it has a lease, also on a virtual node.
	for _, s := range o.await(waiting, tally{"Pending": 2}) {
		equal(t, "the ports of a server that waits for the lost shard", s.Ports, nil)
	}
	equal(t, "its set's warnings", slices.ContainsFunc(o.set(waiting).Events, func(e api.Event) bool { return e.Type == api.Warning }), false)

	regain(o.victim)
	o.awaitUp(waiting, tally{remote: 2})
	o.awaitRemoved(crashed)
	o.awaitUp(lostSet, tally{besideLost: 2})
	o.await(lobby, tally{"Starting": 3})
	o.awaitNoStrays(lobby, lostSet, waiting)
	equal(t, "virtual nodes", o.virtualNodes(), 0)
	portdtest.Eventually(t, o.victim.Verify)
}
