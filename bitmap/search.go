package bitmap

import (
	"iter"
	"math/bits"
)

// Search describes a block of consecutive ports to look for.
type Search struct {
	// Spans are where the block may lie, ascending and disjoint. A block never
	// crosses from one span to the next.
	Spans []Span
	// From is the cursor: the search takes the first block that starts at or
	// after it, and then goes round to the lowest.
	From uint16
	// Count is the length of the block. Less than 1 means 1.
	Count int
	// Align makes the block start on a multiple of it. Less than 1 means 1.
	Align int
	// Avoid lists other sets whose ports are passed over. They are only read,
	// so a port that enters one of them during the search may still be taken.
	Avoid []*Set
}

// ClaimNext finds a block that is clear in s and in every set to avoid, and
// claims it in s. It returns false after one full turn without finding one.
func (s *Set) ClaimNext(search Search) (Span, bool) {
	search.Count = min(max(search.Count, 1), portCount+1)
	search.Align = min(max(search.Align, 1), portCount)
	cursor := int(search.From)

	for _, span := range search.Spans {
		if block, ok := s.claimBetween(max(int(span.First), cursor), int(span.Last), &search); ok {
			return block, true
		}
	}
	// A block that starts just below the cursor reaches past it.
	reach := cursor + search.Count - 2
	for _, span := range search.Spans {
		if block, ok := s.claimBetween(int(span.First), min(int(span.Last), reach), &search); ok {
			return block, true
		}
	}
	return Span{}, false
}

// claimBetween claims the lowest block that lies within first..last.
func (s *Set) claimBetween(first, last int, search *Search) (Span, bool) {
	for start := first; ; {
		start = s.next(search.Avoid, start, last, wantClear)
		if search.Align > 1 {
			start += (search.Align - start%search.Align) % search.Align
		}
		end := start + search.Count - 1
		if end > last {
			return Span{}, false
		}
		if held := s.next(search.Avoid, start, end, wantHeld); held <= end {
			start = held + 1
			continue
		}
		// If a rival wins the race, the next round sees its bits and moves on.
		if block := (Span{uint16(start), uint16(end)}); s.Claim(block) {
			return block, true
		}
	}
}

// A word is XORed with one of these, so that the bits wanted are the ones set.
const (
	wantHeld  = uint64(0)
	wantClear = ^uint64(0)
)

// next returns the lowest port in from..last that is held, or clear, in s and
// others taken together. If there is none it returns a number above last.
func (s *Set) next(others []*Set, from, last int, want uint64) int {
	for from <= last {
		w := from / wordBits
		word := (s.load(w) | loadAll(others, w)) ^ want
		if word >>= from % wordBits; word != 0 {
			return from + bits.TrailingZeros64(word)
		}
		from = (w + 1) * wordBits
	}
	return from
}

// Gaps yields, in order, the longest parts of span that are in none of the sets.
func Gaps(span Span, sets ...*Set) iter.Seq[Span] {
	return func(yield func(Span) bool) {
		none, last := new(Set), int(span.Last)
		for first := none.next(sets, int(span.First), last, wantClear); first <= last; {
			end := min(none.next(sets, first, last, wantHeld), last+1)
			if !yield(Span{uint16(first), uint16(end - 1)}) {
				return
			}
			first = none.next(sets, end, last, wantClear)
		}
	}
}
