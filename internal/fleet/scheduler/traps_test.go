package scheduler

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/portdtest"
	"github.com/portd/portd/raftfsm"
)

// These test the traps of fencing shard by shard.

func TestALeaseIsJudgedOnlyWhenBothShardsHaveAnswered(t *testing.T) {
	c := newTestCluster(t)
	nearNode, farNode := c.addNode(nearShard), c.addNode(farShard)
	ofFarRecord, onFarNode := c.plant(nearNode, keyOn(farShard, "a"), 2), c.plant(farNode, keyOn(nearShard, "b"), 2)
	c.own(ofFarRecord[0], onFarNode[0], onFarNode[1])
	stray, lost := ofFarRecord[1], onFarNode[1]
	c.free(lost)
	nearStray := c.plant(nearNode, keyOn(nearShard, "c"), 1)[0]
	c.far.stop()

	c.schedule()
	c.grant(keyOn(nearShard, "d"), nearNode)
	c.await("the free of a stray lease that needs only the near shard", func() bool { return !c.isHeld(nearStray) })
	portdtest.Equal(t, "whether the leases of the far shard's records are held", []bool{c.isHeld(ofFarRecord[0]), c.isHeld(stray)}, []bool{true, true})
	portdtest.Equal(t, "the leases taken for ended", c.ended(), nil)
	if t.Failed() {
		return
	}

	c.restartFar()
	c.await("the judgement of the rest", func() bool { return !c.isHeld(stray) && len(c.ended()) > 0 })
	portdtest.Equal(t, "the ended leases", c.ended(), []LeaseRef{lost})
	portdtest.Equal(t, "whether the owned leases are held", []bool{c.isHeld(ofFarRecord[0]), c.isHeld(onFarNode[0])}, []bool{true, true})
}

func TestAMemberListsNoShardBeforeItsKindsAreRegistered(t *testing.T) {
	c := newTestCluster(t)
	node := c.addNode(nearShard)
	lease := c.own(c.plant(node, keyOn(farShard, "a"), 1)...)[0]
	c.far.stop()
	c.open(c.far)

	c.schedule()
	c.await("the far shard's fence", func() bool { return readFence(c.view(farShard), controllerName).Version != 0 })
	c.grant(keyOn(nearShard, "b"), node)
	if !c.isHeld(lease) {
		t.Fatal("a lease was freed, as a member without kinds said that its records own none")
	}
	c.run(c.far)
	c.grant(keyOn(farShard, "c"), node)
	portdtest.Equal(t, "whether the lease is held", c.isHeld(lease), true)
}

// depose fences one shard, as the scheduler of the next term would.
func (c *testCluster) depose(group cluster.Group) Fence {
	term := portdtest.Must(c.near.Term(c.t.Context()))(c.t)
	return portdtest.Must(c.far.Fence(c.t.Context(), group, controllerName, term+1))(c.t)
}

func TestADeposedSchedulerCannotRetakeAShard(t *testing.T) {
	c := newTestCluster(t)
	node := c.addNode(farShard)
	c.schedule()
	c.grant(keyOn(nearShard, "a"), node)
	term := c.near.cluster.Replica(cluster.Meta).Progress().Term
	portdtest.Equal(t, "the fence's term", readFence(c.view(farShard), controllerName).Value, strconv.FormatUint(term, 10))

	successor, failures := c.depose(farShard), c.failures()
	c.want(keyOn(nearShard, "b"), node, false)
	c.await("a failed grant, and two more fences", func() bool {
		if readFence(c.view(farShard), controllerName) != successor.Record {
			t.Fatal("the deposed scheduler has replaced its successor's fence")
		}
		return c.failures() >= failures+3
	})
	portdtest.Equal(t, "leases on the node", c.view(farShard).LeasesOn(node), 1)
	portdtest.Fails(t, portdtest.ErrorOf(c.near.Fence(t.Context(), farShard, controllerName, term)), ErrFenced)

	// Within a term the last fence wins, as a worker fences again after each failure.
	portdtest.Must(successor.Commit(t.Context(), raftfsm.Txn{successor.Guard()}))(t)
	c.depose(farShard)
	portdtest.Fails(t, portdtest.ErrorOf(successor.Commit(t.Context(), raftfsm.Txn{successor.Guard()})), ErrFenced)
}

func TestFreesAndStopsAreFenced(t *testing.T) {
	for name, grace := range map[string]time.Duration{"a free": 0, "a stop": time.Hour} {
		t.Run(name, func(t *testing.T) {
			c := newTestCluster(t)
			node := c.addNode(farShard)
			c.schedule()
			before, after := RefOf(c.grant(keyOn(nearShard, "a"), node).Lease), RefOf(c.grant(keyOn(nearShard, "b"), node).Lease)
			session := locked(c.kind, func() *Session { return c.kind.sessions[nearShard] })
			isStopped := func(lease LeaseRef) bool {
				owned, held := c.held(lease)
				return !held || owned.Lease.Stopping
			}
			session.Stop(before.Stop(grace))
			c.await("the stop under a fence that stands", func() bool {
				// The removal of a notice would find the fence gone before the next stop does.
				return isStopped(before) && len(slices.Collect(c.view(farShard).Ended(""))) == 0
			})

			c.depose(farShard)
			failures := c.failures()
			session.Stop(after.Stop(grace))
			c.await("the worker's failure", func() bool { return c.failures() > failures })
			portdtest.Equal(t, "whether a deposed scheduler stopped the lease", isStopped(after), false)
		})
	}
}

func TestAViewThatLacksAShardNeverConcludesThatNoNodeFits(t *testing.T) {
	c := newTestCluster(t)
	nearNode, farNode := c.addNode(nearShard), c.addNode(farShard)
	c.far.stop()
	overflows, doesNot := keyOn(nearShard, "a"), keyOn(nearShard, "b")
	c.want(overflows, farNode, true)
	c.want(doesNot, farNode, false)
	c.schedule()
	for _, record := range []string{"c", "d", "e"} { // a refusal takes two rounds, and is told in order
		c.grant(keyOn(nearShard, record), nearNode)
	}
	portdtest.Equal(t, "nodes on the near shard", c.view(nearShard).NodeCount(), 1)

	c.restartFar()
	for _, record := range []string{overflows, doesNot} {
		portdtest.Equal(t, "the refusals", locked(c.kind, func() []*api.Error { return c.kind.refused }), nil)
		granted := c.awaitGrant(record)
		portdtest.Equal(t, "the node and its address", []string{granted.Lease.Node, granted.Address}, []string{farNode, farNode + ".example"})
	}
}

func TestNoticesForALostShardHoldUpNoOthers(t *testing.T) {
	c := newTestCluster(t)
	node := c.addNode(nearShard)
	// Notices are in the order of their ids, so those for the far shard come first.
	ofFarRecord := c.own(c.plant(node, keyOn(farShard, "a"), maxBatch+200)...)
	ofNearRecord := c.own(c.plant(node, keyOn(nearShard, "z"), 1)...)
	c.schedule()
	c.grant(keyOn(farShard, "b"), node)
	c.far.stop()
	c.await("the failure of the far shard's worker", func() bool { return c.failures() > 0 })

	c.free(slices.Concat(ofFarRecord, ofNearRecord)...)
	c.await("news for the near shard's record", func() bool { return len(c.ended()) > 0 })
	portdtest.Equal(t, "the ended leases", c.ended(), ofNearRecord)

	c.restartFar()
	c.await("news for the far shard's record", func() bool { return len(c.ended()) > len(ofFarRecord) })
	byID := func(a, b LeaseRef) int { return strings.Compare(a.ID, b.ID) }
	portdtest.Equal(t, "the leases that ended meanwhile", slices.SortedFunc(slices.Values(c.ended()[1:]), byID), slices.SortedFunc(slices.Values(ofFarRecord), byID))
	c.await("the removal of all notices", func() bool { return len(slices.Collect(c.view(nearShard).Ended(""))) == 0 })
}

func TestAnOverloadedKindIsAskedAgainWithoutAFenceOrAListing(t *testing.T) {
	c := newTestCluster(t)
	node := c.addNode(farShard)
	c.addNode(nearShard) // so that both shards have a leader
	c.kind.overloaded.lists, c.kind.overloaded.handles = 3, 3
	c.schedule()
	c.grant(keyOn(farShard, "a"), node)
	c.grant(keyOn(nearShard, "b"), node)

	portdtest.Equal(t, "refusals left, listings, failures", locked(c.kind, func() []int {
		return []int{c.kind.overloaded.lists + c.kind.overloaded.handles, c.kind.listings, c.failures()}
	}), []int{0, 2, 0})
	for _, group := range c.near.cluster.Shards() {
		portdtest.Equal(t, "the version of the fence, which is the shard's first", readFence(c.view(group), controllerName).Version, 1)
	}
}

func TestACommitWaitsForRoomInAFullQueue(t *testing.T) {
	c := newTestCluster(t)
	fence := portdtest.Must(c.near.Fence(t.Context(), nearShard, controllerName, 1))(t)
	// Each of these fills a log entry, and a shard queues 16 entries.
	large := raftfsm.Txn{{Record: raftfsm.Record{Kind: "filler", Name: "a", Value: strings.Repeat("x", 256<<10)}, Blind: true}}
	var wasFull atomic.Bool
	var writers errgroup.Group
	for range 24 {
		writers.Go(func() (err error) {
			for err == nil && !wasFull.Load() {
				_, err = c.near.cluster.Propose(t.Context(), nearShard, large)
			}
			if errors.Is(err, api.ErrOverloaded) {
				wasFull.Store(true)
				// On a slow disk, the entries ahead of it can outlast CallTimeout.
				for again := true; again; again = errors.Is(err, api.ErrOutcomeUnknown) {
					_, err = fence.Commit(t.Context(), raftfsm.Txn{fence.Guard()})
				}
			}
			return err
		})
	}
	portdtest.NoError(t, writers.Wait())
}
