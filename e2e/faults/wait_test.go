package faults

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/portd/portd/api"
)

// shortWait outlasts many commits, but costs little when all the writers of a node wait at once.
const shortWait = 50 * time.Millisecond

// calledOff answers a wait that a free of its id has ended.
var calledOff = refusal{code: api.ErrConflict}

func waitOf(r request) time.Duration {
	a, _ := r.(allocate)
	return a.wait
}

func worthWaiting(a answer) bool {
	r, _ := a.(refusal)
	return r.code == api.ErrPortConflict || r.code == api.ErrRangeExhausted
}

var (
	errWaitTooShort = errors.New("a wait ended before its time")
	errWaitNoCause  = errors.New("a wait was called off, but nobody freed its id")
)

// judgeWaits checks what the model cannot see: that no wait ends early without a cause.
func judgeWaits(operations []operation) (anomalies []error) {
	for _, ofNode := range byNode(operations) {
		for _, o := range ofNode {
			switch {
			case worthWaiting(o.answer) && o.took() < waitOf(o.request):
				anomalies = append(anomalies, fmt.Errorf("%w, after %v: %v", errWaitTooShort, o.took(), o))
			case o.answer == calledOff && !slices.ContainsFunc(ofNode, o.mayBeCalledOffBy):
				anomalies = append(anomalies, fmt.Errorf("%w: %v", errWaitNoCause, o))
			}
		}
	}
	return anomalies
}

func (o operation) mayBeCalledOffBy(other operation) bool {
	f, isFree := other.request.(free)
	if other.answer == (unknown{}) {
		other.to = forever
	}
	return isFree && f.id == o.request.(allocate).id && other.answer != nil && other.overlaps(o.span)
}

// gotPortSeenHeldBy reports whether o was granted a port that a later request still found with its last holder.
func (o operation) gotPortSeenHeldBy(later operation) bool {
	granted, ok := o.answer.(lease)
	return ok && later.from > o.from && slices.ContainsFunc(leasesIn(later.answer), func(l lease) bool {
		return l.port == granted.port && l.serial < granted.serial
	})
}
