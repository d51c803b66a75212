package runner

import (
	"errors"
	"math/rand/v2"
	"slices"
	"syscall"
	"time"

	"github.com/portd/portd/api"
)

// rebindPause is how long to wait before a port that was in use is tried again.
const rebindPause = 10 * time.Millisecond

// IsPickInUse reports whether a process on this machine has bound a port that portd picked. It
// tries twice, because another caller with the same lease may be testing the port at the same
// moment.
func IsPickInUse(ports []api.Port) bool {
	picks := slices.DeleteFunc(slices.Clone(ports), func(p api.Port) bool { return !p.PortPolicy.Picks() })
	if _, err := firstUnbindable(picks); !errors.Is(err, syscall.EADDRINUSE) {
		return false
	}
	time.Sleep(rebindPause + rand.N(rebindPause))
	_, err := firstUnbindable(picks)
	return errors.Is(err, syscall.EADDRINUSE)
}
