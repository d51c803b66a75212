// Package bitmap is a lock-free set of port numbers.
//
// Every method is safe for any number of concurrent readers and writers. Of
// claims that overlap, at most one succeeds. A span that crosses 64-bit words
// is claimed a word at a time and given back if a later word is taken, so a
// rival may be refused, and a reader may see bits, because of a claim that
// fails in the end.
//
// An empty Set is one pointer. It grows by one 64-byte page the first time a
// port in each 512 is added. Apart from that, no method allocates.
package bitmap

import (
	"iter"
	"math/bits"
	"slices"
	"sync/atomic"
)

const (
	portCount = 1 << 16
	wordBits  = 64
	wordCount = portCount / wordBits
)

// Span is the ports from First to Last, both included. First must not exceed Last.
type Span struct {
	First, Last uint16
}

// Len returns the number of ports in the span.
func (s Span) Len() int { return int(s.Last) - int(s.First) + 1 }

// Overlaps reports whether the two spans have a port in common.
func (s Span) Overlaps(other Span) bool { return s.First <= other.Last && other.First <= s.Last }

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

// Cut removes the ports of cut from spans, which are ascending and disjoint.
// Like [slices.Delete], it reuses their memory.
func Cut(spans []Span, cut Span) []Span {
	from, _ := slices.BinarySearchFunc(spans, cut.First, func(s Span, port uint16) int { return int(s.Last) - int(port) })
	to := from
	for to < len(spans) && spans[to].First <= cut.Last {
		to++
	}
	if from == to {
		return spans
	}
	rest := make([]Span, 0, 2)
	if spans[from].First < cut.First {
		rest = append(rest, Span{spans[from].First, cut.First - 1})
	}
	if spans[to-1].Last > cut.Last {
		rest = append(rest, Span{cut.Last + 1, spans[to-1].Last})
	}
	return slices.Replace(spans, from, to, rest...)
}

// Set is a set of ports. The zero value is empty. A Set must not be copied.
type Set struct {
	directory atomic.Pointer[directory]
}

// Claim adds every port of span and returns true, or, if any of them is in the
// set already, adds none and returns false.
func (s *Set) Claim(span Span) bool {
	for w := span.firstWord(); w <= span.lastWord(); w++ {
		if !claimBits(s.word(w, span.lastWord()), span.mask(w)) {
			for undo := span.firstWord(); undo < w; undo++ {
				s.ReleaseWord(uint16(undo*wordBits), span.mask(undo))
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
		addBits(s.word(w, span.lastWord()), span.mask(w))
	}
}

// AddFrom puts in the set those ports of span that are in any of the others.
func (s *Set) AddFrom(span Span, others ...*Set) {
	for w, word := range words(span, others) {
		addBits(s.word(w, w), word)
	}
}

// addBits loads first, which is several times quicker than a write that changes nothing.
func addBits(word *atomic.Uint64, mask uint64) {
	if word.Load()&mask != mask {
		word.Or(mask)
	}
}

// Release removes every port of span. The set does not know who claimed a
// port: callers release only their own.
func (s *Set) Release(span Span) {
	for w := span.firstWord(); w <= span.lastWord(); w++ {
		s.ReleaseWord(uint16(w*wordBits), span.mask(w))
	}
}

// ReleaseWord removes the port first+i for each bit i of mask. first must be a multiple of 64.
func (s *Set) ReleaseWord(first uint16, mask uint64) {
	w := int(first) / wordBits
	if p := s.directory.Load().pageOf(w); p != nil {
		p[w%pageWords].And(^mask)
	}
}

// First returns the lowest port of span that is in the set, if there is one.
func (s *Set) First(span Span) (port uint16, ok bool) { return First(span, s) }

// First returns the lowest port of span that is in any of the sets, if there is one.
func First(span Span, sets ...*Set) (port uint16, ok bool) {
	for w, word := range words(span, sets) {
		return uint16(w*wordBits + bits.TrailingZeros64(word)), true
	}
	return 0, false
}

// Equal reports whether the two sets hold the same ports.
func (s *Set) Equal(other *Set) bool {
	for w := range wordCount {
		if s.load(w) != other.load(w) {
			return false
		}
	}
	return true
}

// Count returns how many ports of span are in at least one of the sets.
func Count(span Span, sets ...*Set) int {
	n := 0
	for _, word := range words(span, sets) {
		n += bits.OnesCount64(word)
	}
	return n
}

// words yields, by index, the words of the union of sets within span that are
// not zero. It passes over pages that no set has in one step.
func words(span Span, sets []*Set) iter.Seq2[int, uint64] {
	return func(yield func(int, uint64) bool) {
		var room [fewSets]*page
		for w := span.firstWord(); w <= span.lastWord(); {
			pages, end := appendPages(room[:0], sets, w, span.lastWord())
			for ; len(pages) > 0 && w <= end; w++ {
				if word := unionAt(pages, w) & span.mask(w); word != 0 && !yield(w, word) {
					return
				}
			}
			w = end + 1
		}
	}
}

// fewSets is how many sets can be read together without an allocation.
const fewSets = 12

func loadAll(sets []*Set, w int) (word uint64) {
	for _, s := range sets {
		word |= s.load(w)
	}
	return word
}
