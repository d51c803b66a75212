// Package ports holds the bitsets of one node, and with them the conflict rule
// and the pick rule.
//
// Only Hold, Claim and Release change what is held: to ask whether ports are free costs no memory.
// One goroutine writes a Table. Only Used, StatusUnder, Held and CountUnheld may be called beside it, without a lock.
package ports

import (
	"sync/atomic"

	"github.com/portd/portd/api"
	"github.com/portd/portd/bitmap"
)

// layers is one bitset for each of TCP, UDP and SCTP.
type layers [layerCount]bitmap.Set

const layerCount = 3

// layersOf returns the indexes of the layers that a protocol occupies, as first..end-1.
func layersOf(protocol api.Protocol) (first, end int) {
	switch protocol {
	case api.TCP:
		return 0, 1
	case api.UDP:
		return 1, 2
	case api.TCPUDP:
		return 0, 2
	default:
		return 2, 3
	}
}

// appendTo appends the layers first..end-1.
func (l *layers) appendTo(sets []*bitmap.Set, first, end int) []*bitmap.Set {
	for layer := first; layer < end; layer++ {
		sets = append(sets, &l[layer])
	}
	return sets
}

// SpanOf returns the ports of an entry that has its number.
func SpanOf(p *api.Port) bitmap.Span {
	return bitmap.Span{First: uint16(p.HostPort), Last: uint16(p.LastPort())}
}

// ShareAddress reports whether holdings on two hostIPs can conflict. "" is every address.
func ShareAddress(a, b string) bool { return a == b || a == "" || b == "" }

// Table is the ports held on one node. The zero value holds none.
type Table struct {
	// everyAddress has the holdings without a hostIP, which is nearly all.
	everyAddress layers
	// addressed is nil until the node has had a holding with a hostIP.
	addressed atomic.Pointer[addressed]
	// barred is nil until the node has had a port reserved, cooling or busy.
	barred *barred
	// Everywhere, unless it is nil, has the numbers that are held on every node,
	// in every protocol. It is set before the table is shared.
	Everywhere *bitmap.Set
	// Holders is the writer's to keep. It is nil until a conflict needs a name,
	// which on most nodes is never.
	Holders *Holders
}

// appendShared appends the layers first..end-1 of the holdings whose address
// overlaps hostIP. It leaves out those on one hostIP itself: ask their [address].
func (t *Table) appendShared(sets []*bitmap.Set, hostIP string, first, end int) []*bitmap.Set {
	sets = t.everyAddress.appendTo(sets, first, end)
	if addressed := t.addressed.Load(); addressed != nil && hostIP == "" {
		sets = addressed.someAddress.appendTo(sets, first, end)
	}
	if t.Everywhere != nil {
		sets = append(sets, t.Everywhere)
	}
	return sets
}

// appendHeld appends the sets of all holdings.
func (t *Table) appendHeld(sets []*bitmap.Set) []*bitmap.Set {
	return t.appendShared(sets, "", 0, layerCount)
}

// excludeHeld returns spans and sets such that the ports in those spans and in
// none of those sets are the ones that nobody holds, in any protocol, on an address that overlaps hostIP.
func (t *Table) excludeHeld(hostIP string, spans []bitmap.Span, sets []*bitmap.Set) ([]bitmap.Span, []*bitmap.Set) {
	return t.addressed.Load().find(hostIP).exclude(0, layerCount, spans, t.appendShared(sets, hostIP, 0, layerCount))
}

// HeldPort returns a port of an entry at which a holding conflicts with it, if there is one.
func (t *Table) HeldPort(p *api.Port) (port uint16, held bool) {
	if port, held = t.addressed.Load().find(p.HostIP).firstHeld(p); held {
		return port, true
	}
	var room [5]*bitmap.Set
	first, end := layersOf(p.Protocol)
	return bitmap.First(SpanOf(p), t.appendShared(room[:0], p.HostIP, first, end)...)
}

// IsHeld reports whether a holding conflicts with an entry that has its number.
func (t *Table) IsHeld(p *api.Port) bool {
	if p.PortPolicy == api.None {
		return false
	}
	_, held := t.HeldPort(p)
	return held
}

// Pick returns for an entry the first block in spans from the cursor on that nobody
// holds in any protocol on an overlapping address and that is not barred. It holds nothing.
func (t *Table) Pick(p *api.Port, spans []bitmap.Span, cursor uint16) (block bitmap.Span, found bool) {
	var room [10]*bitmap.Set
	spans, held := t.excludeHeld(p.HostIP, spans, room[:0])
	return bitmap.Find(bitmap.Search{Spans: spans, From: cursor, Count: p.Count, Align: p.Align, Avoid: t.barred.appendAll(held)})
}

// Claim is Hold for an entry that may conflict with a holding, in which case it returns false.
func (t *Table) Claim(p *api.Port) bool {
	if t.IsHeld(p) {
		return false
	}
	t.Hold(p)
	return true
}

// Hold takes the ports of an entry that has its number, and conflicts with no holding.
func (t *Table) Hold(p *api.Port) {
	switch {
	case p.PortPolicy == api.None:
	case p.HostIP != "":
		if t.addressed.Load() == nil {
			t.addressed.Store(new(addressed))
		}
		t.addressed.Load().add(p)
	default:
		first, end := layersOf(p.Protocol)
		for layer := first; layer < end; layer++ {
			if !t.everyAddress[layer].Claim(SpanOf(p)) {
				panic("ports: a port that was found free is held")
			}
		}
	}
}

// Release undoes Hold.
func (t *Table) Release(p *api.Port) {
	switch {
	case p.PortPolicy == api.None:
	case p.HostIP != "":
		t.addressed.Load().remove(p)
	default:
		first, end := layersOf(p.Protocol)
		for layer := first; layer < end; layer++ {
			t.everyAddress[layer].Release(SpanOf(p))
		}
	}
}

// Available counts the numbers in spans that a pick on hostIP could take.
func (t *Table) Available(hostIP string, spans []bitmap.Span) int {
	var room [10]*bitmap.Set
	spans, held := t.excludeHeld(hostIP, spans, room[:0])
	return Size(spans) - count(spans, t.barred.appendAll(held))
}

// AddHeld adds to a set the numbers in span that Used counts.
func (t *Table) AddHeld(to *bitmap.Set, span bitmap.Span) {
	var room [7]*bitmap.Set
	to.AddFrom(span, t.appendHeld(room[:0])...)
}

// AddUnavailable adds to a set the numbers that are held on this node itself, in
// any protocol on any address, or are barred. It leaves out Everywhere.
func (t *Table) AddUnavailable(to *bitmap.Set) {
	var room [10]*bitmap.Set
	to.AddFrom(allPorts, t.barred.appendAll(t.appendOwn(room[:0]))...)
}

// appendOwn is appendHeld without Everywhere.
func (t *Table) appendOwn(sets []*bitmap.Set) []*bitmap.Set {
	sets = t.everyAddress.appendTo(sets, 0, layerCount)
	if addressed := t.addressed.Load(); addressed != nil {
		sets = addressed.someAddress.appendTo(sets, 0, layerCount)
	}
	return sets
}

// Held returns the numbers that Used counts. Like that, it needs no lock.
func (t *Table) Held(spans []bitmap.Span) []bitmap.Span {
	return appendFilled(nil, spans, t.appendHeld(nil))
}

// appendFilled appends the parts of spans that are in any of the sets.
func appendFilled(filled, spans []bitmap.Span, sets []*bitmap.Set) []bitmap.Span {
	for _, span := range spans {
		next := int(span.First)
		for gap := range bitmap.Gaps(span, sets...) {
			if int(gap.First) > next {
				filled = append(filled, bitmap.Span{First: uint16(next), Last: gap.First - 1})
			}
			next = int(gap.Last) + 1
		}
		if next <= int(span.Last) {
			filled = append(filled, bitmap.Span{First: uint16(next), Last: span.Last})
		}
	}
	return filled
}

// Used counts the numbers in spans that are held in any protocol on any address.
func (t *Table) Used(spans []bitmap.Span) int {
	var room [7]*bitmap.Set
	return count(spans, t.appendHeld(room[:0]))
}

func count(spans []bitmap.Span, sets []*bitmap.Set) (n int) {
	for _, span := range spans {
		n += bitmap.Count(span, sets...)
	}
	return n
}

// Size counts the numbers in spans.
func Size(spans []bitmap.Span) int {
	size := 0
	for _, span := range spans {
		size += span.Len()
	}
	return size
}

// Equal reports whether two tables have the same holdings.
func (t *Table) Equal(other *Table) bool {
	return t.barred.equal(other.barred) && t.everyAddress.equal(&other.everyAddress) && t.addressed.Load().equal(other.addressed.Load())
}

func (l *layers) equal(other *layers) bool {
	return l[0].Equal(&other[0]) && l[1].Equal(&other[1]) && l[2].Equal(&other[2])
}
