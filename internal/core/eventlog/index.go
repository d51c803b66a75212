package eventlog

import (
	"slices"
	"sort"

	"github.com/portd/portd/raftfsm/event"
)

// index has the blocks of a log, in order. Blocks that were copied from other replicas
// may overlap their neighbours, but none is within another.
type index struct {
	blocks []*block
	// dropped is the last event that was let go for its age, or for room.
	dropped event.Position
}

// firstAfter returns the place of the first block that ends after an event.
func (x *index) firstAfter(count uint64) int {
	return sort.Search(len(x.blocks), func(i int) bool { return x.blocks[i].After.Count > count })
}

// following returns the block that has the event after the given one, or nil.
func (x *index) following(count uint64) *block {
	if i := x.firstAfter(count); i < len(x.blocks) && x.blocks[i].Before.Count <= count && count >= x.dropped.Count {
		return x.blocks[i]
	}
	return nil
}

// hasAll reports whether one block has all events from after one up to another.
func (x *index) hasAll(after, through uint64) bool {
	if len(x.blocks) == 0 || x.blocks[len(x.blocks)-1].After.Count < through {
		return false
	}
	return x.blocks[x.firstAfter(through-1)].Before.Count <= after
}

// add enters a block in place of those within it. It leaves out one that has nothing new, unless that replaces its equal.
func (x *index) add(b *block) {
	before, after := b.Before.Count, b.After.Count
	from := sort.Search(len(x.blocks), func(i int) bool { return x.blocks[i].Before.Count >= before })
	to := max(from, x.firstAfter(after))
	if after > x.dropped.Count && (from < to || !x.hasAll(before, after)) {
		x.blocks = slices.Replace(x.blocks, from, to, b)
	}
}

// remove reports whether the block was there.
func (x *index) remove(b *block) bool {
	i := slices.Index(x.blocks, b)
	if i >= 0 {
		x.blocks = slices.Delete(x.blocks, i, i+1)
	}
	return i >= 0
}

func (x *index) dropThrough(last event.Position) {
	if last.Count > x.dropped.Count {
		x.dropped = last
	}
	x.blocks = slices.Delete(x.blocks, 0, x.firstAfter(x.dropped.Count))
}

// Gap is events that a log lacks, although it has not dropped them.
type Gap struct {
	// After is the number of the event before the first.
	After   uint64
	Through event.Position
}

// gaps returns those up to a position.
func (x *index) gaps(end event.Position) (gaps []Gap) {
	reached := x.dropped.Count
	for _, b := range x.blocks {
		if b.Before.Count >= end.Count {
			break
		}
		if b.Before.Count > reached {
			gaps = append(gaps, Gap{reached, b.Before})
		}
		reached = b.After.Count
	}
	if end.Count > reached {
		gaps = append(gaps, Gap{reached, end})
	}
	return gaps
}
