package runner

import (
	"errors"
	"math/rand/v2"
	"slices"
	"syscall"
	"time"

	"github.com/portd/portd/api"
)

// trialBindPause is how long to wait before a port that was in use is tried again.
const trialBindPause = 10 * time.Millisecond

// IsPickInUse reports whether a process on this machine has a port that portd
// picked. It tries twice: another caller with the same lease may be making the same trial.
func IsPickInUse(ports []api.Port) bool {
	picks := slices.DeleteFunc(slices.Clone(ports), func(p api.Port) bool { return !p.PortPolicy.Picks() })
	if _, err := firstUnbindable(picks); !errors.Is(err, syscall.EADDRINUSE) {
		return false
	}
	time.Sleep(trialBindPause + rand.N(trialBindPause))
	_, err := firstUnbindable(picks)
	return errors.Is(err, syscall.EADDRINUSE)
}
