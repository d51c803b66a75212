package leases

import (
	"slices"
	"strings"
	"time"
)

// pageSize is the most entries of a page. It bounds what one change moves, copies
// or scans, and lets nearly every node do with one page.
const pageSize = 128

// page is a run of entries in the order of their ids.
type page struct {
	entries []Entry
	// soonest is the earliest deadline, or 0 if there is none, and ties counts the entries that
	// have it. Leases that are renewed together tie, so only the last of them costs a scan.
	soonest time.Duration
	ties    int32
	// shared says that another page has the same array of entries, so neither may write to it.
	shared bool
}

// newPage returns a page with a copy of entries, and no room to spare.
func newPage(entries []Entry) page {
	p := page{entries: slices.Clone(entries)}
	p.findSoonest()
	return p
}

// share returns a page that changes apart from p.
func (p *page) share() page {
	return page{entries: p.entries, soonest: p.soonest, ties: p.ties, shared: true}
}

// IsoCopy is called by a [btree.Map] for each page of a tree node that it copies on write.
// It never changes the old tree node again, so only the copy has to know that it shares.
func (p *page) IsoCopy() *page { return new(p.share()) }

// search returns the index of an id, or where it would be.
func (p *page) search(id string) (index int, found bool) {
	low, high := 0, len(p.entries)
	for low < high {
		middle := int(uint(low+high) / 2)
		switch order := strings.Compare(p.entries[middle].ID(), id); {
		case order < 0:
			low = middle + 1
		case order > 0:
			high = middle
		default:
			return middle, true
		}
	}
	return low, false
}

// own readies the array to be written and to hold length entries. Unlike append, it
// grows the array by only a quarter, and it also shrinks one that is mostly empty.
func (p *page) own(length int) {
	const smallArray = 8 // not worth shrinking
	if p.shared || length > cap(p.entries) || cap(p.entries) > max(4*length, smallArray) {
		room := slices.Grow([]Entry(nil), min(length+length/4, pageSize))
		p.entries, p.shared = append(room, p.entries...), false
	}
}

func (p *page) insert(index int, e Entry) {
	p.own(len(p.entries) + 1)
	p.entries = slices.Insert(p.entries, index, e)
	p.noteDeadline(e.Deadline)
}

func (p *page) replace(index int, e Entry) {
	p.own(len(p.entries))
	old := p.entries[index].Deadline
	p.entries[index] = e
	p.noteDeadline(e.Deadline)
	p.forgetDeadline(old)
}

func (p *page) remove(index int) {
	p.own(len(p.entries))
	old := p.entries[index].Deadline
	p.entries = slices.Delete(p.entries, index, index+1)
	p.forgetDeadline(old)
}

func (p *page) noteDeadline(at time.Duration) {
	switch {
	case at == 0:
	case at == p.soonest:
		p.ties++
	case at < p.soonest || p.soonest == 0:
		p.soonest, p.ties = at, 1
	}
}

// forgetDeadline takes the deadline of an entry that has left the array.
func (p *page) forgetDeadline(at time.Duration) {
	if at == 0 || at != p.soonest {
		return
	}
	if p.ties--; p.ties == 0 {
		p.findSoonest()
	}
}

func (p *page) findSoonest() {
	p.soonest, p.ties = 0, 0
	for i := range p.entries {
		p.noteDeadline(p.entries[i].Deadline)
	}
}

// yieldFrom yields the entries from an id on, and reports whether yield wants more.
func (p *page) yieldFrom(id string, yield func(Entry) bool) bool {
	first := 0
	if id != "" {
		first, _ = p.search(id)
	}
	for _, e := range p.entries[first:] {
		if !yield(e) {
			return false
		}
	}
	return true
}
