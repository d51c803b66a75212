package shard

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/portd/portd/internal/portdtest"
	"github.com/portd/portd/raftfsm"
)

func TestOnlyABusyShardWithSlowCommitsLingers(t *testing.T) {
	const ms = time.Millisecond
	portdtest.Equal(t, "after few proposals", lingerAfter(busyProposals-1, 10*ms), 0)
	portdtest.Equal(t, "after a quick commit", lingerAfter(busyProposals, ms), 0)
	portdtest.Equal(t, "after a slower one", lingerAfter(busyProposals, 3*ms), 3*ms/2)
	portdtest.Equal(t, "after a stall", lingerAfter(busyProposals, time.Second), longestLinger)
}

func TestLingeringEndsOnceTheBatchIsLarge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := newQueue()
		add := func(commands int) {
			if _, _, err := q.add(slices.Repeat([]raftfsm.Command{raftfsm.Tick{}}, commands)); err != nil {
				t.Error(err)
			}
		}
		lingered := func() time.Duration {
			start := time.Now()
			q.awaitLarge(longestLinger)
			return time.Since(start)
		}
		add(largeBatch - 1)
		portdtest.Equal(t, "the wait of a small batch", lingered(), longestLinger)
		time.AfterFunc(longestLinger/2, func() { add(1) })
		portdtest.Equal(t, "the wait of one that grows", lingered(), longestLinger/2)
		portdtest.Equal(t, "the signals left for the pacer", len(q.large), 1)
		portdtest.Equal(t, "its proposals", q.take().proposals, 2)
	})
}

func TestAFollowerIsSpareOnlyIfItIsNeitherNeededNorBehind(t *testing.T) {
	portdtest.Equal(t, "one that was not needed", isSpare(100, 100, 101), true)
	portdtest.Equal(t, "one that makes the quorum", isSpare(100, 99, 100), false)
	portdtest.Equal(t, "one that is catching up", isSpare(100, 200, 200), false)
}
