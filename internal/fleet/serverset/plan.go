package serverset

import (
	"maps"
	"time"

	"github.com/portd/portd/api"
)

// errorGrace is how long a server stays an Error before it is replaced, which
// keeps a command that cannot start from churning.
const errorGrace = 30 * time.Second

// role is what a server is to a pass. The roles are in scale-down order.
type role int

const (
	doomed role = iota
	// These are the candidates for scale-down. All but the ready are in flight.
	unplaced
	virtual
	starting
	ready

	protected
	ignored
	roles // how many there are
)

func roleOf(s *server, selector api.Labels) role {
	switch {
	case s.State == api.ServerShutdown:
		return ignored
	case s.State.Protected(), s.unsynced:
		return protected
	case s.State == api.ServerUnhealthy, s.Overdue, s.Stranded, s.isVirtual() && !maps.Equal(s.Awaits, selector):
		return doomed
	case s.State == api.ServerReady:
		return ready
	case !s.hasLease():
		return unplaced
	case s.isVirtual():
		return virtual
	default:
		return starting
	}
}

// roleCounts counts a set's servers by role.
type roleCounts [roles]int

func (c roleCounts) inFlight() int   { return c[unplaced] + c[virtual] + c[starting] }
func (c roleCounts) candidates() int { return c.inFlight() + c[ready] }

// decision is what one pass does to a set.
type decision struct {
	add, stopDoomed, stopCandidates int
	// partial says that the limits cut it short.
	partial bool
}

func plan(count roleCounts, set *setRecord) (d decision) {
	if set.Forced {
		count = roleCounts{doomed: count[doomed] + count.candidates() + count[protected]}
	}
	replicas, limits := set.wanted(), set.Limits
	up := count[protected] + count.candidates()
	need := max(0, replicas-up)
	d.add = max(0, min(need, limits.MaxCreate, limits.MaxInFlight-count.inFlight()))

	surplus := min(count.candidates(), max(0, up-replicas))
	unwanted := max(count[doomed], surplus)
	d.stopDoomed = min(count[doomed], limits.MaxDelete)
	d.stopCandidates = min(unwanted, limits.MaxDelete) - d.stopDoomed

	d.partial = d.add < need || unwanted > limits.MaxDelete
	return d
}
