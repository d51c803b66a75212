package raftfsm

import (
	"iter"
	"slices"

	"github.com/portd/portd/api"
	"github.com/portd/portd/bitmap"
	"github.com/portd/portd/raftfsm/internal/ports"
)

// A grant has two steps: plan decides, and only reads; addLease then takes the ports.
// So a refusal, and advice, leave nothing to undo and no memory behind.

// planOrExplain is plan for a request that is owed a reason.
func (f *FSM) planOrExplain(n *node, entries []api.Port, findHolder holderSearch) explanation {
	if f.live.NodeNeedsSync(n.name) && !n.isVirtual() {
		return needsSync
	}
	if index, fits := f.plan(n, entries); !fits {
		return f.explain(n, entries, index, findHolder)
	}
	return nil
}

// plan fills in the picks of entries, or returns the index of the entry that
// cannot be had. Static entries go first, so that picks step round them. A pick
// that has a number already takes that one or none. Their ranges must exist.
func (f *FSM) plan(n *node, entries []api.Port) (index int, fits bool) {
	for i := range entries {
		p := &entries[i]
		if p.PortPolicy != api.Static {
			continue
		}
		if _, reserved := n.ports.FirstReserved(p); reserved || n.ports.IsHeld(p) || overlapsEarlierStatic(entries, i) {
			return i, false
		}
	}
	for i := range entries {
		if entries[i].PortPolicy.Picks() && !f.pick(n, entries, i) {
			return i, false
		}
	}
	return 0, true
}

// overlapsEarlierStatic is false for every request that has been normalized.
func overlapsEarlierStatic(entries []api.Port, index int) bool {
	p := &entries[index]
	for i := range entries[:index] {
		if earlier := &entries[i]; earlier.PortPolicy == api.Static && ports.ShareAddress(p.HostIP, earlier.HostIP) && p.Conflicts(*earlier) {
			return true
		}
	}
	return false
}

// pick gives an entry its number, if there is room.
func (f *FSM) pick(n *node, entries []api.Port, index int) bool {
	p := &entries[index]
	cursor := n.cursorWithin(entries[:index], p.Range)
	block, found := n.ports.Pick(p, f.spansFor(n, p), cursor)
	// The cursor is past the earlier picks, so the request's other entries are seldom in the way.
	for planned := range plannedBefore(entries, index) {
		if found && planned.Overlaps(block) {
			block, found = n.ports.Pick(p, f.spansLeftFor(n, entries, index), cursor)
			break
		}
	}
	if found {
		p.HostPort = int(block.First)
	}
	return found
}

// plannedBefore yields the ports of the other entries of a request that a pick must step round.
func plannedBefore(entries []api.Port, index int) iter.Seq[bitmap.Span] {
	return func(yield func(bitmap.Span) bool) {
		for i := range entries {
			other := &entries[i]
			hasNumber := other.PortPolicy == api.Static || i < index && other.PortPolicy != api.None
			if hasNumber && ports.ShareAddress(entries[index].HostIP, other.HostIP) && !yield(ports.SpanOf(other)) {
				return
			}
		}
	}
}

// spansLeftFor is spansFor without what is planned before a pick. The result is valid until the next call.
func (f *FSM) spansLeftFor(n *node, entries []api.Port, index int) []bitmap.Span {
	f.spans = append(f.spans[:0], f.spansFor(n, &entries[index])...)
	for planned := range plannedBefore(entries, index) {
		f.spans = bitmap.Cut(f.spans, planned)
	}
	return f.spans
}

// spansFor returns where a pick may fall.
func (f *FSM) spansFor(n *node, pick *api.Port) []bitmap.Span {
	spans := n.spansOf(f.live.ranges.find(pick.Range))
	if pick.HostPort == 0 {
		return spans
	}
	if pinned := ports.SpanOf(pick); slices.ContainsFunc(spans, func(s bitmap.Span) bool { return s.First <= pinned.First && pinned.Last <= s.Last }) {
		return []bitmap.Span{pinned}
	}
	return nil
}

// cursorWithin returns a range's cursor after the earlier entries of a
// request. The node's own moves only once the whole request is granted.
func (n *node) cursorWithin(earlier []api.Port, rangeName string) uint16 {
	for i := len(earlier) - 1; i >= 0; i-- {
		if p := &earlier[i]; p.PortPolicy.Picks() && p.Range == rangeName {
			return cursorAfter(p)
		}
	}
	return n.cursor(rangeName)
}
