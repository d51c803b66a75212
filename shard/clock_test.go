package shard_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm"
	"github.com/portd/portd/shard"
)

const (
	ttl = 3 * time.Second
	// twoTicks is the most that a gap between entries counts for, this close to a deadline.
	twoTicks = 200 * time.Millisecond
)

// onFakeClock runs a test in which time passes only while all goroutines wait,
// so that its sleeps are free, its measures exact, and no stall deposes a leader.
func onFakeClock(t *testing.T, test func(*testing.T)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		t.Cleanup(func() { time.Sleep(time.Minute) }) // for Raft's stragglers
		test(t)
	})
}

func expiring(id string, ttl time.Duration) *raftfsm.Allocate {
	command := allocate(id)
	command.TTL = api.Duration(ttl)
	return command
}

func (r *replica) holds(id string) bool {
	return len(slices.Collect(r.Local().Leases(api.LeaseFilter{ID: id}, "", ""))) > 0
}

func (r *replica) wantEndIn(id string, least, most time.Duration) {
	r.t.Helper()
	start := time.Now()
	eventually(r.t, "the lease ends", func() bool { return !r.holds(id) })
	if took := time.Since(start); took < least || took > most {
		r.t.Errorf("the lease ended after %v, want from %v to %v", took, least, most)
	}
}

func TestLeaseEndsOnTimeThoughTheLastDeadlineWasFar(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		r := lead(t, shard.Config{})
		r.commit(expiring("far", 24*time.Hour))
		time.Sleep(14 * time.Second)
		r.commit(expiring("near", ttl))
		r.wantEndIn("near", ttl, ttl+twoTicks)
	})
}

func TestOutageDoesNotCount(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		r := lead(t, shard.Config{})
		r.commit(expiring("a", ttl))
		time.Sleep(time.Second)
		r.stop()
		time.Sleep(24 * time.Hour) // to the next leader, also a jump of the wall clock
		lead(t, shard.Config{Dir: r.dir}).wantEndIn("a", ttl-time.Second-10*time.Millisecond, ttl-time.Second+twoTicks)
	})
}

func TestStalledCommitCountsForTwoTicksAtMost(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		s := stallOn(t, expiring("a", ttl))
		time.Sleep(10 * ttl)
		s.finish()
		s.wantEndIn("a", ttl-twoTicks, ttl)
	})
}

func TestOverloadEndsNoLeaseThatIsRenewed(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		// Each commit counts in full, and a full queue takes longer than the TTL.
		r := lead(t, shard.Config{SnapshotBytes: 1 << 30, OnCommit: func(int, time.Duration) { time.Sleep(twoTicks) }})
		r.commit(expiring("renewed", time.Second), expiring("left", time.Second))

		rush, endRush := context.WithCancel(t.Context())
		var rushers sync.WaitGroup
		defer rushers.Wait()
		defer endRush()
		var overloaded atomic.Bool
		wholeBatch := free(strings.Repeat("x", 256<<10))
		for range 20 {
			rushers.Go(func() {
				for rush.Err() == nil {
					if _, err := r.Propose(rush, wholeBatch); errors.Is(err, shard.ErrOverloaded) {
						overloaded.Store(true)
						time.Sleep(time.Millisecond)
					}
				}
			})
		}

		for range 6 {
			time.Sleep(twoTicks + time.Millisecond)
			results, err := r.Propose(t.Context(), &raftfsm.Renew{Node: "n1", IDs: []string{"renewed"}})
			must(t, err)
			if results[0].Renewal().Renewed != 1 {
				t.Fatal("the lease ended while its renewal waited")
			}
		}
		if !overloaded.Load() || r.holds("left") {
			t.Errorf("overloaded = %t, and the lease that nobody renews is held = %t", overloaded.Load(), r.holds("left"))
		}
	})
}

func TestElectionDoesNotCount(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		g := startGroup(t)
		deposed, majority := g.grant(t, "before")
		deposed.commit(expiring("a", ttl))
		g.cutOff(deposed)
		successor, _ := majority.grant(t, "after")
		successor.wantEndIn("a", ttl-10*time.Millisecond, ttl+twoTicks)
	})
}

func TestLeaseEndsThoughNoTermLastsATick(t *testing.T) {
	t.Parallel()
	g := startGroup(t)
	var granted time.Time
	eventually(t, "the lease is granted", func() bool {
		leader, _ := g.grant(t, "first")
		granted = time.Now()
		_, err := leader.Propose(t.Context(), expiring("a", time.Second))
		return err == nil
	})
	for terms := 0; ; terms++ {
		leader, followers := g.grant(t, "first")
		if !leader.holds("a") {
			break
		}
		if terms == 300 {
			t.Fatal("handovers keep the lease alive")
		}
		time.Sleep(50 * time.Millisecond)      // the length of the term
		_ = leader.HandOver(followers[0].ID()) // one that fails only makes it longer
	}
	if lived := time.Since(granted); lived < time.Second {
		t.Errorf("the lease ended after %v", lived)
	}
}

func TestNoEntriesAreMadeWhileNoDeadlineIsPending(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		r := lead(t, shard.Config{})
		r.commit(allocate("for-ever"), expiring("a", ttl))
		r.wantEndIn("a", ttl, ttl+twoTicks)
		before := r.Progress().Stored
		time.Sleep(time.Minute)
		if made := r.Progress().Stored - before; made != 0 {
			t.Errorf("an idle shard made %d entries", made)
		}
	})
}
