package leases

import (
	"slices"
	"time"
)

// pageSize is the most entries of a page. It bounds what one change moves, copies
// or scans, and lets nearly every node do with one page.
const pageSize = 128

// page is a run of entries in the order of their ids.
type page struct {
	slots []slot
	// soonest is the earliest deadline, or 0 if there is none, and ties counts the entries that
	// have it. Leases that are renewed together tie, so only the last of them costs a scan.
	soonest time.Duration
	ties    int16
	// shared says that another page has the same array of slots, so neither may write to it.
	shared bool
	// common is the length of a prefix that all the ids have.
	common int32
}

// newPage returns a page with a copy of entries, and no room to spare.
func newPage(entries []Entry) page {
	p := page{slots: make([]slot, len(entries))}
	for i, e := range entries {
		p.slots[i].Entry = e
	}
	p.makeKeys()
	p.findSoonest()
	return p
}

// share returns a page that changes apart from p.
func (p *page) share() page {
	shared := *p
	shared.shared = true
	return shared
}

// IsoCopy is called by a btree.Map for each page of a tree node that it copies on write.
// It never changes the old tree node again, so only the copy has to know that it shares.
func (p *page) IsoCopy() *page { return new(p.share()) }

// own readies the array to be written and to hold length entries. Unlike append, it
// grows the array by only a quarter, and it also shrinks one that is mostly empty.
func (p *page) own(length int) {
	const smallArray = 8 // not worth shrinking
	if p.shared || length > cap(p.slots) || cap(p.slots) > max(4*length, smallArray) {
		room := slices.Grow([]slot(nil), min(length+length/4, pageSize))
		p.slots, p.shared = append(room, p.slots...), false
	}
}

func (p *page) insert(index int, e Entry) {
	p.own(len(p.slots) + 1)
	p.slots = slices.Insert(p.slots, index, slot{Entry: e})
	p.makeKey(index)
	p.noteDeadline(e.Deadline)
}

// replace takes an entry with the same id.
func (p *page) replace(index int, e Entry) {
	p.own(len(p.slots))
	old := p.slots[index].Deadline
	p.slots[index].Entry = e
	p.noteDeadline(e.Deadline)
	p.forgetDeadline(old)
}

func (p *page) remove(index int) {
	p.own(len(p.slots))
	old := p.slots[index].Deadline
	p.slots = slices.Delete(p.slots, index, index+1)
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
	for i := range p.slots {
		p.noteDeadline(p.slots[i].Deadline)
	}
}

// prefetch reads a byte of each lease, for a caller that is about to read them all. Leases lie all over the heap, and
// the processor waits for these reads together, where it would wait for the caller's one by one.
// If it were inlined, the compiler would drop the reads.
//
//go:noinline
func (p *page) prefetch() (unused byte) { //nolint:unparam // the result is what keeps the reads
	for i := range p.slots {
		unused += p.slots[i].Lease[0]
	}
	return unused
}

// yieldFrom yields the entries from an id on, and reports whether yield wants more.
func (p *page) yieldFrom(id string, yield func(Entry) bool) bool {
	first := 0
	if id != "" {
		first, _ = p.search(id)
	}
	if first == 0 {
		p.prefetch()
	}
	for _, s := range p.slots[first:] {
		if !yield(s.Entry) {
			return false
		}
	}
	return true
}
