// Package bitmap is a lock-free set of port numbers.
//
// Every method is safe for any number of concurrent readers and writers. Of
// claims that overlap, at most one succeeds. A span that crosses 64-bit words
// is claimed a word at a time and given back if a later word is taken, so a
// rival may be refused, and a reader may see bits, because of a claim that
// fails in the end.
//
// A Set grows by one 512-byte page the first time a port in each 4,096 is
// used. Apart from that, no method allocates.
package bitmap

import (
	"math/bits"
	"sync/atomic"
)

const (
	portCount = 1 << 16
	wordBits  = 64
	pageWords = 64
	pageCount = portCount / wordBits / pageWords
)

// Span is the ports from First to Last, both included. First must not exceed Last.
type Span struct {
	First, Last uint16
}

// Len returns the number of ports in the span.
func (s Span) Len() int { return int(s.Last) - int(s.First) + 1 }

func (s Span) firstWord() int { return int(s.First) / wordBits }
func (s Span) lastWord() int  { return int(s.Last) / wordBits }

// mask returns the bits of word w that lie in the span.
func (s Span) mask(w int) uint64 {
	mask := ^uint64(0)
	if w == s.firstWord() {
		mask <<= s.First % wordBits
	}
	if w == s.lastWord() {
		mask &= ^uint64(0) >> (wordBits - 1 - s.Last%wordBits)
	}
	return mask
}

type page [pageWords]atomic.Uint64

// Set is a set of ports. The zero value is empty. A Set must not be copied.
type Set struct {
	// A page is installed once and never removed: a writer that holds a word
	// of a removed page would set bits that nobody sees.
	pages [pageCount]atomic.Pointer[page]
}

// Claim adds every port of span and returns true, or, if any of them is in the
// set already, adds none and returns false.
func (s *Set) Claim(span Span) bool {
	for w := span.firstWord(); w <= span.lastWord(); w++ {
		if !claimBits(s.word(w), span.mask(w)) {
			for undo := span.firstWord(); undo < w; undo++ {
				s.word(undo).And(^span.mask(undo))
			}
			return false
		}
	}
	return true
}

// claimBits sets mask in word if all of it is clear. The swap fails when any
// bit of the word changed since the load, so a neighbour's claim costs a retry
// and a rival's is seen.
func claimBits(word *atomic.Uint64, mask uint64) bool {
	for {
		old := word.Load()
		if old&mask != 0 {
			return false
		}
		if word.CompareAndSwap(old, old|mask) {
			return true
		}
	}
}

// Add puts every port of span in the set, whether or not it was there.
func (s *Set) Add(span Span) {
	for w := span.firstWord(); w <= span.lastWord(); w++ {
		s.word(w).Or(span.mask(w))
	}
}

// Release removes every port of span. The set does not know who claimed a
// port: callers release only their own.
func (s *Set) Release(span Span) {
	for w := span.firstWord(); w <= span.lastWord(); w++ {
		if p := s.pages[w/pageWords].Load(); p != nil {
			p[w%pageWords].And(^span.mask(w))
		}
	}
}

// First returns the lowest port of span that is in the set, if there is one.
func (s *Set) First(span Span) (port uint16, ok bool) {
	next := s.next(nil, int(span.First), int(span.Last), wantHeld)
	return uint16(next), next <= int(span.Last)
}

// Equal reports whether the two sets hold the same ports.
func (s *Set) Equal(other *Set) bool {
	for w := range portCount / wordBits {
		if s.load(w) != other.load(w) {
			return false
		}
	}
	return true
}

// Count returns how many ports of span are in at least one of the sets.
func Count(span Span, sets ...*Set) int {
	n := 0
	for w := span.firstWord(); w <= span.lastWord(); w++ {
		n += bits.OnesCount64(loadAll(sets, w) & span.mask(w))
	}
	return n
}

// load reads word w without creating its page.
func (s *Set) load(w int) uint64 {
	if p := s.pages[w/pageWords].Load(); p != nil {
		return p[w%pageWords].Load()
	}
	return 0
}

func loadAll(sets []*Set, w int) (word uint64) {
	for _, s := range sets {
		word |= s.load(w)
	}
	return word
}

// word returns word w for writing. Writers that race to create its page all
// end up with the winner's.
func (s *Set) word(w int) *atomic.Uint64 {
	slot := &s.pages[w/pageWords]
	if slot.Load() == nil {
		slot.CompareAndSwap(nil, new(page))
	}
	return &slot.Load()[w%pageWords]
}
