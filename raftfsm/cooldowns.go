package raftfsm

import (
	"slices"
	"time"

	"github.com/portd/portd/bitmap"
	"github.com/portd/portd/raftfsm/internal/ports"
)

// shortenCooldowns holds the cooldowns that run to the present ranges.
func (f *FSM) shortenCooldowns() {
	var cooling []*node
	for _, n := range f.live.nodes.Scan {
		if n.marks.of(ports.Cooling).Len() > 0 {
			cooling = append(cooling, n)
		}
	}
	for _, n := range cooling {
		tooLong := slices.DeleteFunc(n.marks.of(ports.Cooling).Values(), func(m mark) bool { return f.isWithinCooldown(n, m) })
		if len(tooLong) == 0 {
			continue
		}
		n = f.own(n)
		for _, m := range tooLong {
			f.liftMark(n, ports.Cooling, m.span.First)
			f.coolAtMost(n, m.span, m.slot, m.until-f.live.clock)
		}
		f.madeRoom(n)
		f.settle(n)
	}
}

// isWithinCooldown reports whether one range would cool all of a mark for as long as it has left.
func (f *FSM) isWithinCooldown(n *node, m mark) bool {
	covers := func(span bitmap.Span) bool { return span.First <= m.span.First && m.span.Last <= span.Last }
	return slices.ContainsFunc(f.live.ranges.cooling, func(r *portRange) bool {
		return m.until <= f.live.clock+r.cooldown && slices.ContainsFunc(n.spansOf(r), covers)
	})
}

// coolAtMost gives each port the longest cooldown among the ranges that cover it, up to a limit.
func (f *FSM) coolAtMost(n *node, span bitmap.Span, slot shareSlot, limit time.Duration) {
	for _, r := range f.live.ranges.cooling {
		for _, covered := range n.spansOf(r) {
			if first, last := max(covered.First, span.First), min(covered.Last, span.Last); first <= last {
				f.mark(n, ports.Cooling, bitmap.Span{First: first, Last: last}, slot, min(r.cooldown, limit))
			}
		}
	}
}
