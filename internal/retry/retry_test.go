package retry

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestSleepEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		start := time.Now()
		if !Sleep(ctx, time.Second) || time.Since(start) != time.Second {
			t.Errorf("a sleep of 1s failed, or took %v", time.Since(start))
		}
		if Sleep(ctx, time.Hour) || time.Since(start) != 3*time.Second {
			t.Errorf("a sleep outlasted its context, until %v", time.Since(start))
		}
		for range 100 {
			if Sleep(ctx, 0) {
				t.Fatal("a sleep succeeded after its context had ended")
			}
		}
	})
}

func TestBackoffDoublesUpToItsLimit(t *testing.T) {
	pauses := NewBackoff(time.Second, 5*time.Second)
	for range 2 {
		for i, seconds := range []time.Duration{1, 2, 4, 5, 5} {
			want := seconds * time.Second
			if got := pauses.Next(); got != want {
				t.Errorf("pause %d is %v, want %v", i+1, got, want)
			}
			if got := pauses.After(i + 1); got != want {
				t.Errorf("After(%d) = %v, want %v", i+1, got, want)
			}
		}
		pauses.Reset()
	}
}

func TestJitterStaysWithinItsFraction(t *testing.T) {
	pauses := NewBackoff(time.Second, time.Second).WithJitter(0.25)
	seen := map[time.Duration]bool{}
	for range 100 {
		pause := pauses.Next()
		seen[pause] = true
		if pause < 750*time.Millisecond || pause > 1250*time.Millisecond {
			t.Fatalf("a pause of %v", pause)
		}
	}
	if len(seen) == 1 {
		t.Error("all pauses are alike")
	}
}

// Every allocate makes a Backoff, in case it has to look for the leader.
func TestBackoffDoesNotAllocate(t *testing.T) {
	allocations := testing.AllocsPerRun(100, func() {
		pauses := NewBackoff(time.Millisecond, time.Second).WithJitter(0.5)
		pauses.Next()
	})
	if allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}
