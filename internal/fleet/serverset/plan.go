package serverset

import (
	"maps"
	"time"

	"github.com/portd/portd/api"
)

// errorGrace is how long a server stays an Error before it is replaced, which
// keeps a command that cannot start from churning.
const errorGrace = 30 * time.Second

// role is what a server is to a pass. The ready and those in flight are the
// candidates for scale-down.
type role int

const (
	ignored role = iota
	protected
	doomed
	inFlight
	ready
	roles // how many there are
)

func roleOf(s *server, set *setRecord) role {
	switch {
	case s.State == api.ServerShutdown:
		return ignored
	case (s.State.Protected() || s.unsynced) && !set.Forced:
		return protected
	case s.State == api.ServerUnhealthy, s.Overdue, s.Stranded, set.Forced,
		s.isVirtual() && !maps.Equal(s.Awaits, set.NodeSelector):
		return doomed
	case s.State == api.ServerReady:
		return ready
	default:
		return inFlight
	}
}

// roleCounts counts a set's servers by role.
type roleCounts [roles]int

func (h roleCounts) candidates() int { return h[inFlight] + h[ready] }

// decision is what one pass does to a set.
type decision struct {
	add, stopDoomed, stopCandidates int
	// partial says that the limits cut it short.
	partial bool
}

func plan(count roleCounts, replicas int, limits api.SetLimits) (d decision) {
	up := count[protected] + count.candidates()
	need := max(0, replicas-up)
	d.add = max(0, min(need, limits.MaxCreate, limits.MaxInFlight-count[inFlight]))

	surplus := min(count.candidates(), max(0, up-replicas))
	unwanted := max(count[doomed], surplus)
	d.stopDoomed = min(count[doomed], limits.MaxDelete)
	d.stopCandidates = min(unwanted, limits.MaxDelete) - d.stopDoomed

	d.partial = d.add < need || unwanted > limits.MaxDelete
	return d
}
