package httpapi

import (
	"testing"
	"time"

	"github.com/portd/portd/internal/portdtest"
	"github.com/portd/portd/internal/tick"
)

func TestAStallIsSeenBeforeTheNextTickAndForTwiceItsLength(t *testing.T) {
	for stall, lateUntil := range map[time.Duration]time.Duration{8 * time.Second: 16 * time.Second, time.Hour: longestStallEffect} {
		now := time.Now()
		s := newStalls(now)
		portdtest.Equal(t, "a stall is seen between two ticks", s.recent(now.Add(tick.Period)), false)
		now = now.Add(stall)
		for since := time.Duration(0); since < 2*lateUntil; since += tick.Period {
			portdtest.Equal(t, "a stall is seen after "+since.String(), s.recent(now.Add(since)), since < lateUntil)
			s.tick(now.Add(since), stallLimit)
		}
	}
}
