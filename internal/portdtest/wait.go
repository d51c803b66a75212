package portdtest

import (
	"testing"
	"time"
)

const (
	// Patience bounds every wait. It is there to end a hang, not to judge speed.
	Patience = time.Minute

	// Checks are spaced out as a wait goes on, or they would take the CPU time that the awaited thing needs.
	shortestPause, longestPause = 5 * time.Millisecond, 200 * time.Millisecond
)

// Eventually waits until check returns nil, or fails the test with its last error.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	began := time.Now()
	for err := check(); err != nil; err = check() {
		waited := time.Since(began)
		if waited > Patience {
			t.Fatalf("still after %v: %v", Patience, err)
		}
		time.Sleep(min(shortestPause+waited/8, longestPause))
	}
}
