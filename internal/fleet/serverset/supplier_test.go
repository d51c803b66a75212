package serverset

import (
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/fleet/placement"
	"github.com/portd/portd/internal/portdtest"
	"github.com/portd/portd/raftfsm"
)

func standingOf(node string, ready bool) api.Standing {
	return api.Standing{Node: node, Ready: ready}
}

func ownedBy(server, node string, serial uint64) raftfsm.Owned {
	return raftfsm.Owned{Lease: api.Lease{Node: node, ID: api.ServerLeaseID("lobby", server), Serial: serial}, Virtual: node == "virtual"}
}

func refOf(owned raftfsm.Owned) placement.LeaseRef { return placement.RefOf(owned.Lease) }

func fromBackup(owned raftfsm.Owned) raftfsm.Owned {
	owned.Restored = true
	return owned
}

func TestReconcile(t *testing.T) {
	kept, keptRestored := ownedBy("kept", "n1", 1), fromBackup(ownedBy("old", "n1", 2))
	lost, earlier, later := ownedBy("lost", "n1", 3), ownedBy("again", "n1", 4), ownedBy("again", "n1", 5)
	unbound, inUse, virtual := ownedBy("unbound", "n2", 1), fromBackup(ownedBy("used", "n2", 2)), fromBackup(ownedBy("waiting", "virtual", 1))

	ended, restored, stray := reconcile(
		[]placement.LeaseRef{refOf(kept), refOf(lost), refOf(keptRestored), refOf(earlier)},
		[]raftfsm.Owned{kept, keptRestored, later, unbound, inUse, virtual})
	portdtest.Equal(t, "ended", ended, []placement.LeaseRef{refOf(lost), refOf(earlier)})
	portdtest.Equal(t, "restored", restored, []raftfsm.Owned{inUse})
	portdtest.Equal(t, "stray", stray, []placement.LeaseRef{refOf(later), refOf(unbound), refOf(virtual)})
}

func (r *rig) spareAfter(owned raftfsm.Owned) placement.LeaseRef {
	spare, _ := r.bind(owned)
	return spare
}

func TestBindHandsBackTheLeaseThatIsNotWanted(t *testing.T) {
	r := newRig(t, `"replicas":1`)
	r.addAll("Pending")
	virtual, placed, second, orphan := ownedBy("s00", "virtual", 1), ownedBy("s00", "n1", 1), ownedBy("s00", "n2", 1), ownedBy("gone", "n1", 2)
	portdtest.Equal(t, "after a virtual one", r.spareAfter(virtual), placement.LeaseRef{})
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
		portdtest.Equal(t, "the lease to free", r.spareAfter(owned), placement.LeaseRef{})
	}
	portdtest.Equal(t, "the status", r.set.answer().Status, api.SetStatus{Replicas: 1, ShutdownReplicas: 1})
	portdtest.Equal(t, "the lease", r.set.servers["running"].Lease, refOf(running))
}

func TestAStopIsHandedOutOnceToEachSupplier(t *testing.T) {
	r := newRig(t, `"stopGrace":"7s"`)
	r.addAll("Ready")
	r.onePass()
	want := []raftfsm.Stop{{Node: "n1", ID: "set/lobby/s00", Serial: 1, Grace: 7 * time.Second}}
	for _, newcomer := range []func(){func() {}, func() { r.takeStock(struct{}{}) }, r.failOver} {
		newcomer()
		first, _ := r.listChores(struct{}{})
		second, _ := r.listChores(struct{}{})
		portdtest.Equal(t, "the stops", [][]raftfsm.Stop{first.Stops, second.Stops}, [][]raftfsm.Stop{want, nil})
	}
}
