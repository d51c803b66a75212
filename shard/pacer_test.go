package shard

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/portd/portd/raftfsm"
)

// These tests run on synctest's clock, so their durations are exact.

func wantTurn(t *testing.T, p *Pacer, want bool, after time.Duration) {
	t.Helper()
	start := time.Now()
	if got := p.awaitTurn(nil); got != want || time.Since(start) != after {
		t.Errorf("awaitTurn = %t after %v, want %t after %v", got, time.Since(start), want, after)
	}
}

func TestPacerPassesOnATurnThatEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := NewPacer(2)
		wantTurn(t, p, true, 0)
		wantTurn(t, p, true, 0)
		time.AfterFunc(maxTurnWait/2, p.endTurn)
		wantTurn(t, p, true, maxTurnWait/2)
	})
}

func TestPacerDoesNotWaitOnAStuckShard(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := NewPacer(1)
		wantTurn(t, p, true, 0)
		wantTurn(t, p, false, maxTurnWait)
		p.endTurn()
		wantTurn(t, p, true, 0)
	})
}

func TestALargeBatchWaitsForNoTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, q := NewPacer(1), newQueue()
		wantTurn(t, p, true, 0)
		waitAfterAdding := func(commands ...raftfsm.Command) time.Duration {
			start := time.Now()
			time.AfterFunc(time.Millisecond, func() {
				if _, _, err := q.add(commands); err != nil {
					t.Error(err)
				}
			})
			p.awaitTurn(q.large)
			q.take()
			return time.Since(start)
		}
		ticks := slices.Repeat([]raftfsm.Command{raftfsm.Tick{}}, largeBatch)
		if large, small := waitAfterAdding(ticks...), waitAfterAdding(ticks[1:]...); large != time.Millisecond || small != maxTurnWait {
			t.Errorf("a large batch waited %v, and a small one %v", large, small)
		}
		if waited := waitAfterAdding(&raftfsm.Renew{Node: "n1", IDs: slices.Repeat([]string{"id"}, largeBytes/2)}); waited != time.Millisecond {
			t.Errorf("one large renewal waited %v", waited)
		}
	})
}

func TestNoPacerMeansNoWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { wantTurn(t, nil, false, 0) })
}
