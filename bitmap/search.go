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
	var room [fewSets]*Set
	within := search
	within.Avoid = append(append(room[:0], s), search.Avoid...)
	for {
		// If a rival wins the race, the next round sees its bits and moves on.
		if block, found := Find(within); !found || s.Claim(block) {
			return block, found
		}
	}
}

// Find returns a block that is clear in every set to avoid, and changes nothing.
// It reads each word about once, however the ports are fragmented.
func Find(search Search) (Span, bool) {
	search.Count = min(max(search.Count, 1), portCount+1)
	search.Align = min(max(search.Align, 1), portCount)
	cursor := int(search.From)

	for _, span := range search.Spans {
		if start, ok := search.lowestBetween(max(int(span.First), cursor), int(span.Last)); ok {
			return Span{uint16(start), uint16(start + search.Count - 1)}, true
		}
	}
	// A block that starts just below the cursor reaches past it.
	reach := cursor + search.Count - 2
	for _, span := range search.Spans {
		if start, ok := search.lowestBetween(int(span.First), min(int(span.Last), reach)); ok {
			return Span{uint16(start), uint16(start + search.Count - 1)}, true
		}
	}
	return Span{}, false
}

// lowestBetween returns the start of the lowest block that lies within first..last.
func (s *Search) lowestBetween(first, last int) (start int, ok bool) {
	if last-first+1 < s.Count {
		return 0, false
	}
	var room [fewSets]*page
	span, multiples := Span{uint16(first), uint16(last)}, multiplesOf(s.Align)
	// start is the lowest block that no word before w rules out.
	start = s.alignUp(first)
	for w := span.firstWord(); w <= span.lastWord(); {
		pages, end := appendPages(room[:0], s.Avoid, w, span.lastWord())
		if len(pages) == 0 {
			w = end // the words before it are clear
		}
		for ; w <= end; w++ {
			// Ports outside the span count as held.
			base, held := w*wordBits, unionAt(pages, w)|^span.mask(w)
			if start+s.Count <= base+bits.TrailingZeros64(held) {
				return start, true
			}
			if held == 0 {
				continue
			}
			// A block may lie within this word, or begin after its last held port.
			aligned := multiples << (s.alignUp(base) - base)
			if inside := runStarts(^held, s.Count) & aligned; inside != 0 {
				return base + bits.TrailingZeros64(inside), true
			}
			if afterHeld := base + bits.Len64(held); afterHeld > start {
				start = s.alignUp(afterHeld)
			}
		}
	}
	return 0, false
}

func (s *Search) alignUp(port int) int {
	if s.Align == 1 {
		return port
	}
	return port + (s.Align-port%s.Align)%s.Align
}

// multiplesOf returns the word whose bits 0, align, 2*align and so on are set.
func multiplesOf(align int) uint64 {
	multiples := uint64(1)
	for step := align; step < wordBits; step *= 2 {
		multiples |= multiples << step
	}
	return multiples
}

// runStarts returns the bits of word at which count set bits in a row begin.
func runStarts(word uint64, count int) uint64 {
	for length := 1; length < count && word != 0; {
		step := min(length, count-length)
		word &= word >> step
		length += step
	}
	return word
}

// A word is XORed with one of these, so that the bits wanted are the ones set.
const (
	wantHeld  = uint64(0)
	wantClear = ^uint64(0)
)

// next returns the lowest port in from..last that is held, or clear, in the
// sets taken together. If there is none it returns a number above last.
func next(sets []*Set, from, last int, want uint64) int {
	for from <= last {
		w := from / wordBits
		word := loadAll(sets, w) ^ want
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
		last := int(span.Last)
		for first := next(sets, int(span.First), last, wantClear); first <= last; {
			end := min(next(sets, first, last, wantHeld), last+1)
			if !yield(Span{uint16(first), uint16(end - 1)}) {
				return
			}
			first = next(sets, end, last, wantClear)
		}
	}
}
