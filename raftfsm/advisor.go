package raftfsm

import (
	"cmp"
	"iter"
	"time"

	"github.com/portd/portd/api"
)

// Advisor answers from the live state of an FSM, and changes nothing. What it
// says may be out of date by the next entry: the log decides.
//
// To see whether a request fits it plans a grant, between entries. So its advice is
// apply's own rule, not a second one. It holds up commits for one node at a time.
type Advisor struct {
	f *FSM
	// team and elsewhere are those of [Advisor.For].
	team      string
	elsewhere int
}

// Advisor returns the state machine's advisor.
func (f *FSM) Advisor() Advisor { return Advisor{f: f} }

// For returns an advisor whose [Advisor.FitEach] is about the allocates of a team, which holds some ports on the other shards.
func (a Advisor) For(team string, elsewhere int) Advisor { return Advisor{a.f, team, elsewhere} }

// Notify sends on wake, without blocking, when the topic may have changed,
// until stop is called. wake should have a capacity of 1.
func (a Advisor) Notify(topic Topic, wake chan<- struct{}) (stop func()) {
	f := a.f
	f.lock()
	defer f.mu.Unlock()
	f.watchers.add(topic, wake)
	return func() {
		f.lock()
		defer f.mu.Unlock()
		f.watchers.remove(topic, wake)
	}
}

// Version is [View.Version] of the present state, without the cost of a View.
func (a Advisor) Version(topic Topic) uint64 {
	a.f.lock()
	defer a.f.mu.Unlock()
	return a.f.live.Version(topic)
}

// NextDeadline returns how far the shard's clock is from its next timer, if it
// has one. That is 0 or less while timers are due.
func (a Advisor) NextDeadline() (remaining time.Duration, pending bool) {
	a.f.lock()
	defer a.f.mu.Unlock()
	at, pending := a.f.nextDeadline()
	return at - a.f.live.clock, pending
}

// FitEach yields each node with the error that an allocate of normalized entries, under
// a new id, would get there, or with nil. It holds no lock while it yields.
func (a Advisor) FitEach(nodes []string, entries []api.Port) iter.Seq2[string, *api.Error] {
	return func(yield func(string, *api.Error) bool) {
		var unknown unknownFit
		for _, node := range nodes {
			if !yield(node, a.fit(node, entries, &unknown).errorOn(node)) {
				return
			}
		}
	}
}

// unknownFit remembers the answer for a node that the shard does not know. All
// of those are alike, and a request may name any number.
type unknownFit struct {
	planned bool
	why     explanation
}

func (a Advisor) fit(name string, entries []api.Port, unknown *unknownFit) explanation {
	f := a.f
	f.lock()
	defer f.mu.Unlock()
	n, known := f.byName[name]
	switch {
	case known:
		return a.fitOn(n, entries)
	case a.team != "", f.live.needsSync && !f.live.NodeNeedsSync(name): // its refusal names it, or unlike the others it has synced
		return a.fitOn(f.newNode(name), entries)
	case !unknown.planned:
		*unknown = unknownFit{planned: true, why: a.fitOn(f.newNode(name), entries)}
	}
	return unknown.why
}

func (a Advisor) fitOn(n *node, entries []api.Port) explanation {
	f := a.f
	t, err := f.live.findTeam(a.team)
	if err = cmp.Or(err, f.live.ranges.checkNames(entries)); err == nil {
		err = f.live.checkGrant(t, n, entries, a.elsewhere)
	}
	if err != nil {
		return func(string) *api.Error { return err }
	}
	f.ports = append(f.ports[:0], entries...)
	return f.planOrExplain(n, f.ports, (*node).holderByScan)
}

// WouldAnswer reports whether an allocate would now get anything but a
// port_conflict or a range_exhausted.
func (a Advisor) WouldAnswer(request *Allocate) bool {
	f := a.f
	f.lock()
	defer f.mu.Unlock()
	n := f.lookUp(request.Node)
	_, idTaken := n.leases.Get(request.ID)
	return idTaken || f.live.ranges.checkNames(request.Ports) != nil || f.fits(n, request.Ports)
}

// fits takes entries whose ranges exist.
func (f *FSM) fits(n *node, entries []api.Port) bool {
	f.ports = append(f.ports[:0], entries...)
	_, fits := f.plan(n, f.ports)
	return fits
}
