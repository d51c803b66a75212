package bitmap

import "sync/atomic"

// pageWords makes a page one cache line, so that a set of a few ports is small.
const pageWords = 8

type page [pageWords]atomic.Uint64

// directory lists the pages of a set, from the lowest that it has to the highest. Nil lists none.
//
// It never changes: a writer that needs another page swaps in a copy that has it. The copy has
// the same pages, not copies of them, so a bit that a rival sets through the old directory is
// not lost. For the same reason no page is ever removed.
type directory struct {
	// first is the number of pages[0]. Those between the first and the last may be nil.
	first int
	pages []*page
}

// pageOf returns the page of word w, or nil.
func (d *directory) pageOf(w int) *page {
	if d == nil {
		return nil
	}
	if i := uint(w)/pageWords - uint(d.first); i < uint(len(d.pages)) {
		return d.pages[i]
	}
	return nil
}

// with returns a directory that also has the pages numbered first to last.
func (d *directory) with(first, last int) *directory {
	if d == nil {
		d = &directory{first: first}
	}
	grown := &directory{first: min(d.first, first)}
	grown.pages = make([]*page, max(d.first+len(d.pages), last+1)-grown.first)
	copy(grown.pages[d.first-grown.first:], d.pages)
	for i := first - grown.first; i <= last-grown.first; i++ {
		if grown.pages[i] == nil {
			grown.pages[i] = new(page)
		}
	}
	return grown
}

// word returns word w for writing. If it has to create its page, it creates those up to word last too, so
// that a long span copies the directory once. A writer that loses the swap tries again with the winner's.
func (s *Set) word(w, last int) *atomic.Uint64 {
	for {
		d := s.directory.Load()
		if p := d.pageOf(w); p != nil {
			return &p[uint(w)%pageWords]
		}
		s.directory.CompareAndSwap(d, d.with(w/pageWords, last/pageWords))
	}
}

// load reads word w without creating its page.
func (s *Set) load(w int) uint64 {
	if p := s.directory.Load().pageOf(w); p != nil {
		return p[uint(w)%pageWords].Load()
	}
	return 0
}

// appendPages appends the page of word w, of each set that has it. It also returns a word, at most last,
// up to which the answer is the same. Where w is outside all directories, that may be many pages on.
func appendPages(pages []*page, sets []*Set, w, last int) (_ []*page, end int) {
	end = last
	for _, s := range sets {
		d := s.directory.Load()
		if d == nil {
			continue
		}
		switch i := w/pageWords - d.first; {
		case i < 0:
			end = min(end, d.first*pageWords-1)
		case i < len(d.pages):
			end = min(end, w|(pageWords-1))
			if d.pages[i] != nil {
				pages = append(pages, d.pages[i])
			}
		}
	}
	return pages, end
}

func unionAt(pages []*page, w int) (word uint64) {
	for _, p := range pages {
		word |= p[uint(w)%pageWords].Load()
	}
	return word
}
