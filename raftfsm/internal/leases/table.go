// Package leases holds the leases of one node in the order of their ids, and
// knows which of them ends first.
//
// They are in sorted arrays, called pages, at 32 bytes a lease. Nearly every node
// has one page. Only a larger node pays for trees, which hold pages and not leases.
//
// One goroutine changes a Table. Any number may read one that is no longer changed, also while it is copied.
package leases

import (
	"iter"
	"slices"
	"time"

	"github.com/portd/portd/raftfsm/internal/packed"
)

// Entry is a lease with the time at which it ends.
type Entry struct {
	packed.Lease
	// Deadline is on the shard's clock. It is 0 for a lease without a TTL.
	Deadline time.Duration
}

// Table is the leases of a node. The zero value has none.
type Table struct {
	// only has the entries while tree is nil.
	only page
	tree *tree
}

// Of returns a table with a copy of entries, whose ids must ascend.
func Of(entries []Entry) Table {
	if len(entries) <= pageSize {
		return Table{only: newPage(entries)}
	}
	tree := newTree(newPage(entries[:pageSize]))
	for some := range slices.Chunk(entries[pageSize:], pageSize) {
		tree.addPage(some)
	}
	return Table{tree: tree}
}

// Copy takes constant time. Each of the two tables copies a page when it next writes to it.
func (t *Table) Copy() Table {
	if t.tree != nil {
		return Table{tree: t.tree.copy()}
	}
	t.only.shared = true
	return Table{only: t.only.share()}
}

// Len returns the number of leases.
func (t *Table) Len() int {
	if t.tree != nil {
		return t.tree.count
	}
	return len(t.only.slots)
}

// Get returns the entry with an id, if there is one.
func (t *Table) Get(id string) (Entry, bool) {
	p := &t.only
	if t.tree != nil {
		p = t.tree.pageOf(id)
	}
	if i, found := p.search(id); found {
		return p.slots[i].Entry, true
	}
	return Entry{}, false
}

// All yields the entries in order. The table must not change meanwhile.
func (t *Table) All() iter.Seq[Entry] { return t.From("") }

// From is All without the entries whose ids sort before the given one.
func (t *Table) From(id string) iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		if t.tree != nil {
			t.tree.yieldFrom(id, yield)
		} else {
			t.only.yieldFrom(id, yield)
		}
	}
}

// Soonest returns the earliest deadline, or 0 if no lease has one.
func (t *Table) Soonest() time.Duration {
	if t.tree != nil {
		first, _ := t.tree.byDeadline.Min()
		return first.soonest
	}
	return t.only.soonest
}

// FirstToEnd returns, of the entries whose deadline is Soonest, that with the lowest id. There must be one.
func (t *Table) FirstToEnd() Entry {
	p := &t.only
	if t.tree != nil {
		first, _ := t.tree.byDeadline.Min()
		p = t.tree.pageOf(first.from)
	}
	return p.slots[slices.IndexFunc(p.slots, func(s slot) bool { return s.Deadline == p.soonest })].Entry
}

// Set adds an entry, or replaces the one with its id.
func (t *Table) Set(e Entry) {
	id := e.ID()
	p, before := t.edit(id)
	switch i, found := p.search(id); {
	case found:
		p.replace(i, e)
	case len(p.slots) < pageSize:
		p.insert(i, e)
	default:
		t.split(id)
		t.Set(e)
		return
	}
	t.edited(p, before)
}

// Delete removes the entry with an id, if there is one.
func (t *Table) Delete(id string) {
	p, before := t.edit(id)
	if i, found := p.search(id); found {
		p.remove(i)
		t.edited(p, before)
	}
}

// Expect says that about count leases will be looked up, which may make that quicker.
func (t *Table) Expect(count int) {
	if t.tree == nil && count > len(t.only.slots)/4 {
		t.only.prefetch()
	}
}

// SetDeadline gives the lease with an id the deadline that a function returns for it, unless that is 0.
// It does nothing if there is no such lease. It searches once, where Get and Set would twice.
func (t *Table) SetDeadline(id string, deadlineOf func(packed.Lease) time.Duration) {
	p, before := t.edit(id)
	i, found := p.search(id)
	if !found {
		return
	}
	lease := p.slots[i].Lease
	if deadline := deadlineOf(lease); deadline != 0 {
		p.replace(i, Entry{lease, deadline})
		t.edited(p, before)
	}
}

// edit returns the page of an id. After a change to it, call edited.
func (t *Table) edit(id string) (*page, summary) {
	if t.tree != nil {
		return t.tree.edit(id)
	}
	return &t.only, summary{}
}

func (t *Table) edited(p *page, before summary) {
	if t.tree == nil {
		return
	}
	t.tree.edited(p, before)
	if t.tree.pages.Len() == 1 {
		*t = Table{only: t.tree.pageOf("").share()}
	}
}

// split halves the page of an id.
func (t *Table) split(id string) {
	if t.tree == nil {
		*t = Table{tree: newTree(t.only)}
	}
	t.tree.split(id)
}
