package raftfsm

import (
	"math"
	"slices"
	"time"

	"github.com/tidwall/btree"

	"github.com/portd/portd/api"
	"github.com/portd/portd/bitmap"
	"github.com/portd/portd/raftfsm/internal/ports"
)

// busyFor is how long picks skip a port that another process was found to have.
const busyFor = 5 * time.Minute

// mark keeps picks off a span of port numbers, whatever the protocol or address.
type mark struct {
	span bitmap.Span
	// slot is that of the team which it counts against.
	slot  shareSlot
	until time.Duration
}

// markTree has marks that do not overlap, by their first port. So when one runs
// out, all of its ports are clear.
type markTree = btree.Map[uint16, mark]

// marks has a node's marks for each bar. It may be nil if there are none, which saves most nodes 150 bytes.
type marks [ports.Bars]markTree

// noMarks is only read.
var noMarks markTree

// of returns a tree that is only to be read.
func (m *marks) of(bar ports.Bar) *markTree {
	if m == nil {
		return &noMarks
	}
	return &m[bar]
}

func (m *marks) isEmpty() bool { return m.of(ports.Cooling).Len()+m.of(ports.Busy).Len() == 0 }

func (m *marks) copy() *marks {
	if m.isEmpty() {
		return nil
	}
	return &marks{*m[ports.Cooling].Copy(), *m[ports.Busy].Copy()}
}

// setMark takes a node that no View shares, and a mark that overlaps none of the bar's.
func (n *node) setMark(bar ports.Bar, m mark) {
	if n.marks == nil {
		n.marks = new(marks)
	}
	n.marks[bar].Set(m.span.First, m)
	if m.slot == 0 {
		return
	}
	share := n.shareAt(m.slot)
	if share.marked == nil {
		share.marked = new([ports.Bars]bitmap.Set)
	}
	share.marked[bar].Add(m.span)
	share.marks++
}

// deleteMark undoes setMark.
func (n *node) deleteMark(bar ports.Bar, first uint16) mark {
	m, _ := n.marks[bar].Delete(first)
	if m.slot != 0 {
		share := n.shareAt(m.slot)
		share.marked[bar].Release(m.span)
		share.marks--
	}
	return m
}

// copyMarks gives a node that has none the marks of another, as edit returns them.
func (n *node) copyMarks(from *node, edit func(mark) mark) {
	for bar := range ports.Bars {
		for _, m := range from.marks.of(bar).Scan {
			m.slot = n.slotOf(from.teamAt(m.slot))
			n.setMark(bar, edit(m))
		}
	}
}

func (m mark) timer(n *node, bar ports.Bar) timer {
	return timer{at: m.until, node: n.name, bar: bar, port: m.span.First}
}

// cool starts the cooldown of an entry that has been released by a lease of a team, or of none.
func (f *FSM) cool(n *node, p *api.Port, team string) {
	if len(f.live.ranges.cooling) > 0 && p.PortPolicy != api.None && !n.isVirtual() {
		f.markOnce(n, ports.Cooling, ports.SpanOf(p), n.slotOf(team))
	}
}

// markScope is all that decides, within one log entry, for how long a port is marked.
type markScope struct {
	node   string
	bar    ports.Bar
	spec   *nodeSpec
	ranges uint64
}

// markedAlready returns ports that it would change nothing to mark again in this log entry.
//
// Blocks on different addresses may lie over the same ports, and one entry can end
// thousands of them. Without this, each would walk all the marks and spans under it.
func (f *FSM) markedAlready(n *node, bar ports.Bar) *bitmap.Set {
	scope := markScope{n.name, bar, n.spec, f.live.ranges.version}
	if f.marked == nil {
		f.marked = map[markScope]*bitmap.Set{}
	}
	if f.marked[scope] == nil {
		f.marked[scope] = new(bitmap.Set)
	}
	return f.marked[scope]
}

// shortBlock is the most ports that are quicker to mark again than to remember.
const shortBlock = 4

// markOnce is markAll, but passes over the ports of a block that this log entry has marked.
func (f *FSM) markOnce(n *node, bar ports.Bar, span bitmap.Span, slot shareSlot) {
	if span.Len() <= shortBlock {
		f.markAll(n, bar, span, slot)
		return
	}
	done := f.markedAlready(n, bar)
	for gap := range bitmap.Gaps(span, done) {
		f.markAll(n, bar, gap, slot)
		done.Add(gap)
	}
}

// markAll turns a span busy, or cools it.
func (f *FSM) markAll(n *node, bar ports.Bar, span bitmap.Span, slot shareSlot) {
	if bar == ports.Busy {
		f.mark(n, bar, span, slot, busyFor)
	} else {
		f.coolAtMost(n, span, slot, math.MaxInt64)
	}
}

// mark bars a span for a while. Ports that are barred for as long stay so, and stay with their team.
func (f *FSM) mark(n *node, bar ports.Bar, span bitmap.Span, slot shareSlot, duration time.Duration) {
	var overlapping []mark
	n.marks.of(bar).Descend(span.Last, func(_ uint16, m mark) bool {
		if m.span.Last >= span.First {
			overlapping = append(overlapping, m)
		}
		return m.span.First > span.First
	})
	put := func(first, last int, slot shareSlot, until time.Duration) {
		if first <= last {
			m := mark{bitmap.Span{First: uint16(first), Last: uint16(last)}, slot, until}
			n.setMark(bar, m)
			f.timers.Set(m.timer(n, bar))
		}
	}

	until, unmarked := f.live.clock+duration, int(span.First)
	for _, m := range slices.Backward(overlapping) {
		if m.until >= until {
			put(unmarked, int(m.span.First)-1, slot, until)
			unmarked = int(m.span.Last) + 1
			continue
		}
		n.deleteMark(bar, m.span.First)
		f.timers.Delete(m.timer(n, bar))
		put(int(m.span.First), int(span.First)-1, m.slot, m.until)
		put(int(span.Last)+1, int(m.span.Last), m.slot, m.until)
	}
	put(unmarked, int(span.Last), slot, until)
	n.ports.Bar(bar, span)
	f.reserves.touch(span)
}

func (f *FSM) liftMark(n *node, bar ports.Bar, first uint16) {
	m := n.deleteMark(bar, first)
	f.timers.Delete(m.timer(n, bar))
	n.ports.Lift(bar, m.span)
	f.reserves.touch(m.span)
	f.logLift(n, m.span)
}

// markedUntil returns when the mark on a port runs out, or 0 if it has none.
func (n *node) markedUntil(bar ports.Bar, port uint16) (until time.Duration) {
	n.marks.of(bar).Descend(port, func(_ uint16, m mark) bool {
		if m.span.Last >= port {
			until = m.until
		}
		return false
	})
	return until
}
