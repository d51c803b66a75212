package leases

import (
	"strings"
	"time"

	"github.com/tidwall/btree"
)

// treeDegree keeps the nodes of the trees small, as the first write to one after a copy allocates for each of its pages.
const treeDegree = 8

// tree is the pages of a table that has several.
type tree struct {
	// pages has each page under the lowest id that belongs in it. The first is under "", and is the only one that may be empty.
	pages *btree.Map[string, *page]
	// byDeadline has the pages in which a lease has a deadline, in the order in which their first leases end.
	// Their lengths are not kept up to date.
	byDeadline *btree.BTreeG[summary]
	// count is the number of entries.
	count int
}

// summary is what the tree knows of a page.
type summary struct {
	// from is its key in pages.
	from    string
	soonest time.Duration
	length  int
}

func (p *page) summary(from string) summary { return summary{from, p.soonest, len(p.slots)} }

func endsBefore(a, b summary) bool {
	return a.soonest < b.soonest || a.soonest == b.soonest && a.from < b.from
}

func newTree(first page) *tree {
	t := &tree{
		pages:      btree.NewMap[string, *page](treeDegree),
		byDeadline: btree.NewBTreeGOptions(endsBefore, btree.Options{NoLocks: true, Degree: treeDegree}),
	}
	t.add("", first)
	return t
}

func (t *tree) copy() *tree { return &tree{t.pages.Copy(), t.byDeadline.Copy(), t.count} }

func (t *tree) add(from string, p page) {
	t.pages.Set(from, &p)
	t.edited(&p, summary{from: from})
}

// addPage adds a page with a copy of entries. Its key is cloned, so as not to keep a lease that has ended.
func (t *tree) addPage(entries []Entry) { t.add(strings.Clone(entries[0].ID()), newPage(entries)) }

// find returns the page in which an id belongs, and its key.
func (t *tree) find(id string) (from string, found *page) {
	t.pages.Descend(id, func(key string, p *page) bool {
		from, found = key, p
		return false
	})
	return from, found
}

func (t *tree) pageOf(id string) *page {
	_, p := t.find(id)
	return p
}

// edit returns the page in which an id belongs, having made it this tree's own.
func (t *tree) edit(id string) (found *page, before summary) {
	t.pages.DescendMut(id, func(from string, p *page) bool {
		found, before = p, p.summary(from)
		return false
	})
	return found, before
}

// edited brings the tree up to date with a page. Pages are not merged: one goes when it is empty.
func (t *tree) edited(p *page, before summary) {
	after := p.summary(before.from)
	t.count += after.length - before.length
	if after.soonest != before.soonest {
		t.byDeadline.Delete(before)
		if after.soonest != 0 {
			t.byDeadline.Set(after)
		}
	}
	if after.length == 0 && after.from != "" {
		t.pages.Delete(after.from)
	}
}

// split halves the page of an id, which is full.
func (t *tree) split(id string) {
	p, before := t.edit(id)
	var entries [pageSize]Entry
	for i := range entries {
		entries[i] = p.slots[i].Entry
	}
	*p = newPage(entries[:pageSize/2])
	t.edited(p, before)
	t.addPage(entries[pageSize/2:])
}

func (t *tree) yieldFrom(id string, yield func(Entry) bool) {
	from, _ := t.find(id)
	t.pages.Ascend(from, func(_ string, p *page) bool { return p.yieldFrom(id, yield) })
}
