package serverset

import (
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/fleet/scheduler"
	"github.com/portd/portd/internal/portdtest"
	"github.com/portd/portd/raftfsm"
)

func ownedBy(server, node string, serial uint64) raftfsm.Owned {
	return raftfsm.Owned{Lease: api.Lease{Node: node, ID: api.ServerLeaseID("lobby", server), Serial: serial}, Virtual: node == "virtual"}
}

func refOf(owned raftfsm.Owned) scheduler.LeaseRef { return scheduler.RefOf(owned.Lease) }

func fromBackup(owned raftfsm.Owned) raftfsm.Owned {
	owned.Restored = true
	return owned
}

func (r *rig) spareAfter(owned raftfsm.Owned) scheduler.LeaseRef {
	r.stops = nil
	r.handle(scheduler.Event{Lease: refOf(owned), Granted: &owned})
	for _, stop := range r.stops {
		if stop.Grace == 0 {
			return scheduler.LeaseRef{Node: stop.Node, ID: stop.ID, Serial: stop.Serial}
		}
	}
	return scheduler.LeaseRef{}
}

func TestBindHandsBackTheLeaseThatIsNotWanted(t *testing.T) {
	r := newRig(t, `"replicas":1`)
	r.addAll("Pending")
	virtual, placed, second, orphan := ownedBy("s00", "virtual", 1), ownedBy("s00", "n1", 1), ownedBy("s00", "n2", 1), ownedBy("gone", "n1", 2)
	portdtest.Equal(t, "after a virtual one", r.spareAfter(virtual), scheduler.LeaseRef{})
	portdtest.Equal(t, "the state", r.set.servers["s00"].State, api.ServerPending)
	portdtest.Equal(t, "after a real one", r.spareAfter(placed), refOf(virtual))
	portdtest.Equal(t, "after a second", r.spareAfter(second), refOf(second))
	portdtest.Equal(t, "without a server", r.spareAfter(orphan), refOf(orphan))

	r.drop(refOf(virtual))
	r.drop(refOf(second))
	portdtest.Equal(t, "the state once those have ended", r.set.servers["s00"].State, api.ServerStarting)
}

func TestARestoredLeaseGetsAServer(t *testing.T) {
	r := newRig(t, `"replicas":1`)
	running, stopping := fromBackup(ownedBy("running", "n1", 1)), fromBackup(ownedBy("stopping", "n1", 2))
	stopping.Lease.Stopping = true
	for _, owned := range []raftfsm.Owned{running, stopping, fromBackup(ownedBy("running", "n2", 1))} {
		portdtest.Equal(t, "the lease to free", r.spareAfter(owned), scheduler.LeaseRef{})
	}
	portdtest.Equal(t, "the status", []int{r.set.answer().Status.StartingReplicas, r.set.answer().Status.ShutdownReplicas}, []int{1, 1})
	portdtest.Equal(t, "the lease", r.set.servers["running"].Lease, refOf(running))
}

func TestAStopIsToldOnceAndAgainAtEachListing(t *testing.T) {
	r := newRig(t, `"stopGrace":"7s"`)
	r.addAll("Ready")
	r.onePass()
	want := []raftfsm.Stop{{Node: "n1", ID: "set/lobby/s00", Serial: 1, Grace: 7 * time.Second}}
	r.report("s00", `{"labels":{"a":"b"}}`)
	portdtest.Equal(t, "the stops", r.stops, want)
	r.failOver()
	portdtest.Equal(t, "the leases that are listed", r.list(), []scheduler.LeaseRef{r.set.servers["s00"].Lease})
	portdtest.Equal(t, "the stops after that", r.stops, want)
}

func TestASetWantsItsUnplacedServersAndThenItsVirtualOnes(t *testing.T) {
	r := newRig(t, `"replicas":4`)
	r.addAll("3 Pending, Ready")
	r.spareAfter(ownedBy("s00", "virtual", 1))
	want := r.set.want()
	portdtest.Equal(t, "the ids", want.IDs, []string{"set/lobby/s01", "set/lobby/s02", "set/lobby/s00"})
	portdtest.Equal(t, "the moves", want.Moves, 1)

	r.flush()
	r.claimed("")
	portdtest.Equal(t, "the wants that a claim changes", len(r.wanting), 0)
	portdtest.Must(r.delete(deleteRequest{Set: "lobby"}))(t)
	portdtest.Equal(t, "the wants that a deletion changes", len(r.wanting), 1)
	portdtest.Equal(t, "the ids after that", len(r.set.want().IDs), 0)
}
