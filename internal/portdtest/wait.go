package portdtest

import (
	"testing"
	"time"
)

const (
	// Patience bounds every wait. It is there to end a hang, not to judge speed.
	Patience     = time.Minute
	pollInterval = 5 * time.Millisecond
)

// Eventually waits until check returns nil, or fails the test with its last error.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			t.Fatalf("still after %v: %v", Patience, err)
		}
		time.Sleep(pollInterval)
	}
}
