package bitmap_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/portd/portd/bitmap"
)

var firstSeed = flag.Uint64("seed", 1, "the first seed of the property test")

const portCount = 1 << 16

// plainSet is the slow twin of a Set: one bool a port.
type plainSet [portCount]bool

func (p *plainSet) ports(span bitmap.Span) []bool { return p[span.First : int(span.Last)+1] }

func (p *plainSet) isClear(span bitmap.Span) bool { return !slices.Contains(p.ports(span), true) }

func (p *plainSet) fill(span bitmap.Span, held bool) {
	for i := range p.ports(span) {
		p[int(span.First)+i] = held
	}
}

// find tries every start in turn, from the cursor round to just below it.
func (p *plainSet) find(search bitmap.Search, avoid *plainSet) (bitmap.Span, bool) {
	count, align := max(search.Count, 1), max(search.Align, 1)
	for _, wrapped := range []bool{false, true} {
		for _, span := range search.Spans {
			for start := int(span.First); start+count-1 <= int(span.Last); start++ {
				block := bitmap.Span{First: uint16(start), Last: uint16(start + count - 1)}
				if (block.First < search.From) == wrapped && start%align == 0 && p.isClear(block) && avoid.isClear(block) {
					return block, true
				}
			}
		}
	}
	return bitmap.Span{}, false
}

// twins puts a Set and its model through the same random operations.
type twins struct {
	*testing.T
	rng                  *rand.Rand
	set, other           bitmap.Set
	model, modelForOther plainSet
}

// port returns a number near the edge of a word, a page or the whole space.
func (w *twins) port() uint16 {
	edges := []int{0, 64, 512, 4096, 8192, portCount - 64, portCount - 1}
	spread := []int{2, 100}[w.rng.IntN(2)]
	return uint16(min(max(edges[w.rng.IntN(len(edges))]+w.rng.IntN(2*spread+1)-spread, 0), portCount-1))
}

func (w *twins) length() int { return 1 + w.rng.IntN([]int{1, 4, 200}[w.rng.IntN(3)]) }

func (w *twins) span() bitmap.Span {
	first := w.port()
	return bitmap.Span{First: first, Last: uint16(min(int(first)+w.length()-1, portCount-1))}
}

func (w *twins) disjointSpans() []bitmap.Span {
	var spans []bitmap.Span
	for range w.rng.IntN(8) {
		next := w.span()
		if !slices.ContainsFunc(spans, func(s bitmap.Span) bool { return s.First <= next.Last && next.First <= s.Last }) {
			spans = append(spans, next)
		}
	}
	slices.SortFunc(spans, func(a, b bitmap.Span) int { return int(a.First) - int(b.First) })
	return spans
}

func (w *twins) claim(span bitmap.Span) {
	want := w.model.isClear(span)
	if got := w.set.Claim(span); got != want {
		w.Fatalf("Claim(%v) = %t, want %t", span, got, want)
	}
	if want {
		w.model.fill(span, true)
	}
}

var nothing plainSet

func (w *twins) claimNext() {
	search := bitmap.Search{
		Spans: w.disjointSpans(),
		From:  w.port(),
		Count: w.length() - w.rng.IntN(2),
		Align: []int{-1, 0, 1, 2, 3, 64, 100, portCount + 1}[w.rng.IntN(8)],
	}
	avoid := &nothing
	if w.rng.IntN(2) == 0 {
		search.Avoid, avoid = []*bitmap.Set{new(bitmap.Set), &w.other}, &w.modelForOther
	}
	want, wantOK := w.model.find(search, avoid)
	if got, ok := w.set.ClaimNext(search); got != want || ok != wantOK {
		w.Fatalf("ClaimNext(%+v) = %v, %t; want %v, %t", search, got, ok, want, wantOK)
	}
	if wantOK {
		w.model.fill(want, true)
	}
}

func (w *twins) checkReads(span bitmap.Span) {
	offset := slices.Index(w.model.ports(span), true)
	if got, ok := w.set.First(span); ok != (offset >= 0) || ok && int(got-span.First) != offset {
		w.Fatalf("First(%v) = %d, %t; want offset %d", span, got, ok, offset)
	}
	want := 0
	for port := int(span.First); port <= int(span.Last); port++ {
		if w.model[port] || w.modelForOther[port] {
			want++
		}
	}
	if got := bitmap.Count(span, &w.set, &w.other); got != want {
		w.Fatalf("Count(%v) = %d, want %d", span, got, want)
	}
	w.checkGaps(span)
	w.checkUnion(span)
}

func (w *twins) checkUnion(span bitmap.Span) {
	var union bitmap.Set
	union.AddFrom(span, &w.set, &w.other)
	got, want := slices.Collect(bitmap.Gaps(span, &union)), slices.Collect(bitmap.Gaps(span, &w.set, &w.other))
	if !slices.Equal(got, want) || bitmap.Count(everyPort, &union) != bitmap.Count(span, &union) {
		w.Fatalf("AddFrom(%v) left the gaps %v, want %v and no port outside", span, got, want)
	}
}

func (w *twins) checkCut(cut bitmap.Span) {
	spans := w.disjointSpans()
	var taken bitmap.Set
	taken.Add(cut)
	var want []bitmap.Span
	for _, span := range spans {
		want = slices.AppendSeq(want, bitmap.Gaps(span, &taken))
	}
	if got := bitmap.Cut(slices.Clone(spans), cut); !slices.Equal(got, want) {
		w.Fatalf("Cut(%v, %v) = %v, want %v", spans, cut, got, want)
	}
}

func (w *twins) checkGaps(span bitmap.Span) {
	var want []bitmap.Span
	for port := int(span.First); port <= int(span.Last); port++ {
		switch last := len(want) - 1; {
		case w.model[port] || w.modelForOther[port]:
		case last >= 0 && int(want[last].Last) == port-1:
			want[last].Last++
		default:
			want = append(want, single(uint16(port)))
		}
	}
	if got := slices.Collect(bitmap.Gaps(span, &w.set, &w.other)); !slices.Equal(got, want) {
		w.Fatalf("Gaps(%v) = %v, want %v", span, got, want)
	}
}

func (w *twins) step() {
	switch span := w.span(); w.rng.IntN(12) {
	case 0, 1:
		w.claim(span)
	case 2:
		w.set.Add(span)
		w.model.fill(span, true)
	case 3, 4, 5:
		w.set.Release(span)
		w.model.fill(span, false)
	case 6:
		w.other.Release(span)
		w.modelForOther.fill(span, false)
		w.other.Add(single(span.Last))
		w.modelForOther[span.Last] = true
	default:
		w.claimNext()
	}
	w.checkReads(w.span())
	w.checkCut(w.span())
}

func single(port uint16) bitmap.Span { return bitmap.Span{First: port, Last: port} }

var everyPort = bitmap.Span{Last: portCount - 1}

func TestSetAgreesWithPlainModel(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+20; seed++ {
		t.Run(fmt.Sprintf("seed=%d", seed), func(t *testing.T) {
			w := &twins{T: t, rng: rand.New(rand.NewPCG(seed, 0))}
			for range 2000 {
				w.step()
			}
			w.checkReads(everyPort)

			var rebuilt bitmap.Set
			for port := range w.model {
				if w.model[port] {
					rebuilt.Add(single(uint16(port)))
				}
			}
			if !w.set.Equal(&rebuilt) {
				t.Fatal("the set and the model ended with different ports")
			}
		})
	}
}
