package shard

import (
	"testing"
	"testing/synctest"
	"time"
)

// These tests run on synctest's clock, so their durations are exact.

func wantTurn(t *testing.T, p *Pacer, want bool, after time.Duration) {
	t.Helper()
	start := time.Now()
	if got := p.awaitTurn(); got != want || time.Since(start) != after {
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

func TestNoPacerMeansNoWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { wantTurn(t, nil, false, 0) })
}
