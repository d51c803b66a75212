package raftfsm

import (
	"slices"
	"time"

	"github.com/portd/portd/api"
)

// Advisor answers from the live state of an FSM, and changes nothing. What it
// says may be out of date by the next entry: the log decides.
//
// To see whether a request fits it takes the ports and gives them back, between
// entries. So its advice is apply's own rule, not a second one.
type Advisor struct{ f *FSM }

// Advisor returns the state machine's advisor.
func (f *FSM) Advisor() Advisor { return Advisor{f} }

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

// Fit returns the error that an allocate of normalized entries, under a new id,
// would get on a node, or nil.
func (a Advisor) Fit(node string, entries []api.Port) *api.Error {
	f := a.f
	f.lock()
	defer f.mu.Unlock()
	if err := f.live.ranges.checkNames(entries); err != nil {
		return err
	}
	n, tried := f.lookUp(node), slices.Clone(entries)
	if refusal := f.takeOrExplain(n, tried); refusal != nil {
		return refusal()
	}
	n.release(tried, anyPolicy)
	return nil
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
	if !f.take(n, f.ports, nil) {
		return false
	}
	n.release(f.ports, anyPolicy)
	return true
}
