package raftfsm

import (
	"slices"

	"github.com/portd/portd/api"
	"github.com/portd/portd/bitmap"
	"github.com/portd/portd/raftfsm/internal/ports"
)

// takeOrExplain is take for a request that is owed a reason.
func (f *FSM) takeOrExplain(n *node, entries []api.Port) refusal {
	if f.live.NodeNeedsSync(n.name) && !n.isVirtual() {
		return refusalOf(needsSync(n.name))
	}
	var why refusal
	f.take(n, entries, func(index int) { why = f.explain(n, &entries[index], index) })
	return why
}

// take claims the ports of all entries and fills in the picks, or claims none.
// Static entries go first, so that picks step round them. A pick that has a
// number already takes that one or none. Their ranges must exist.
//
// It calls onFailure, if given, while the entries before the one at fault are still held.
func (f *FSM) take(n *node, entries []api.Port, onFailure func(index int)) bool {
	fail := func(index, statics, picks int) bool {
		if onFailure != nil {
			onFailure(index)
		}
		n.release(entries[:statics], isStatic)
		n.release(entries[:picks], api.PortPolicy.Picks)
		return false
	}
	for i := range entries {
		if p := &entries[i]; isStatic(p.PortPolicy) && !n.ports.Take(p) {
			return fail(i, i, 0)
		}
	}
	for i := range entries {
		p := &entries[i]
		if p.PortPolicy.Picks() && !n.ports.Pick(p, f.spansFor(n, p), n.cursorWithin(entries[:i], p.Range)) {
			return fail(i, len(entries), i)
		}
	}
	return true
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

func isStatic(policy api.PortPolicy) bool { return policy == api.Static }

func anyPolicy(api.PortPolicy) bool { return true }

func (n *node) release(entries []api.Port, selected func(api.PortPolicy) bool) {
	for i := range entries {
		if selected(entries[i].PortPolicy) {
			n.ports.Release(&entries[i])
		}
	}
}
