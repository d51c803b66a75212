package serverset

import (
	"maps"

	"github.com/portd/portd/api"
)

// role is what a server is to a pass. The roles are in the order in which servers are stopped.
type role int

const (
	doomed role = iota

	// These are the candidates for a stop. The old ones have another revision than the
	// set, or are on a draining node. Of the others, all but the ready are in flight.
	oldUnready
	unplaced
	virtual
	starting
	ready
	oldReady

	// unreachable servers are on a node that may only have lost portd. They are replaced, but not stopped.
	unreachable
	protected
	ignored
	roles // how many there are
)

func (set *setState) roleOf(s *server) role {
	node := set.nodes[s.Node]
	switch {
	case s.State == api.ServerShutdown:
		return ignored
	case s.State.Protected(), s.unsynced:
		return protected
	case s.State == api.ServerUnhealthy, s.Overdue:
		return doomed
	case s.Stranded:
		return set.roleOfStranded(s, node)
	case s.isVirtual() && !maps.Equal(s.Awaits, set.NodeSelector), node.Failures.evicts(s):
		return doomed
	case s.Revision != set.Revision && s.State == api.ServerReady:
		return oldReady
	case s.Revision != set.Revision:
		return oldUnready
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

func (set *setState) roleOfStranded(s *server, node nodeRecord) role {
	switch {
	case set.Deleting:
		return doomed
	case node.Drain == drainStarted && !node.NotReady && s.State == api.ServerReady && set.Strategy != nil:
		return oldReady
	case node.Drain == "" && !node.MarkedNotReady && node.Lapse != nil && (set.Silent || node.Lapse.Recent || set.hasTimer(returnKey)):
		return unreachable
	default:
		return doomed
	}
}

// roleCounts counts a set's servers by role.
type roleCounts [roles]int

func (c roleCounts) inFlight() int   { return c[unplaced] + c[virtual] + c[starting] }
func (c roleCounts) old() int        { return c[oldUnready] + c[oldReady] }
func (c roleCounts) candidates() int { return c.inFlight() + c[ready] + c.old() }
