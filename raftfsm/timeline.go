package raftfsm

import "iter"

// A timeline keeps nodes in the order in which something last happened to them.
// Its links are part of the listings, so that apply allocates nothing to move one.
type timeline struct{ newest *moment }

// moment is a node's place on a timeline.
type moment struct {
	listing      *listing
	version      uint64
	older, newer *moment
}

// record makes e the newest moment.
func (t *timeline) record(e *moment, version uint64) {
	t.remove(e)
	e.version, e.older = version, t.newest
	if t.newest != nil {
		t.newest.newer = e
	}
	t.newest = e
}

// remove does nothing if e is not on the timeline.
func (t *timeline) remove(e *moment) {
	if t.newest == e {
		t.newest = e.older
	}
	if e.older != nil {
		e.older.newer = e.newer
	}
	if e.newer != nil {
		e.newer.older = e.older
	}
	e.older, e.newer = nil, nil
}

// since yields the nodes whose moment came after a version, newest first.
func (t *timeline) since(version uint64) iter.Seq[*listing] {
	return func(yield func(*listing) bool) {
		for e := t.newest; e != nil && e.version > version; e = e.older {
			if !yield(e.listing) {
				return
			}
		}
	}
}
