package portdtest

import (
	"errors"
	"testing"
	"time"

	"github.com/portd/portd/api"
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
		if time.Since(began) > Patience {
			t.Fatalf("still after %v: %v", Patience, err)
		}
		pause(began)
	}
}

// Unanswered reports whether an error is one that a change of leader causes, and so says to repeat the request.
func Unanswered(err error) bool {
	return errors.Is(err, api.ErrUnavailable) || errors.Is(err, api.ErrOutcomeUnknown)
}

// Persist repeats a call while it is [Unanswered], as a busy machine may depose a leader at any moment.
// It is safe on any goroutine.
func Persist[A any](call func() (A, error)) (A, error) {
	for began := time.Now(); ; pause(began) {
		if answer, err := call(); !Unanswered(err) || time.Since(began) > Patience {
			return answer, err
		}
	}
}

func pause(began time.Time) { time.Sleep(min(shortestPause+time.Since(began)/8, longestPause)) }
