// Package ports holds the bitsets of one node, and with them the conflict rule
// and the pick rule.
//
// One goroutine writes a Table. Only Used and Held may be called beside it, without a lock.
package ports

import (
	"sync/atomic"

	"github.com/portd/portd/api"
	"github.com/portd/portd/bitmap"
)

// layers is one bitset for each of TCP, UDP and SCTP.
type layers [3]bitmap.Set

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

// appendTo appends the sets of l, which may be nil.
func (l *layers) appendTo(sets []*bitmap.Set) []*bitmap.Set {
	if l == nil {
		return sets
	}
	return append(sets, &l[0], &l[1], &l[2])
}

// SpanOf returns the ports of an entry that has its number.
func SpanOf(p *api.Port) bitmap.Span {
	return bitmap.Span{First: uint16(p.HostPort), Last: uint16(p.LastPort())}
}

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

// scope returns the layers that a holding on hostIP goes into, and the layers
// of the other holdings whose address overlaps it. Either may be nil.
func (t *Table) scope(hostIP string) (own, overlapping *layers) {
	addressed := t.addressed.Load()
	switch {
	case hostIP != "":
		return addressed.layersOf(hostIP), &t.everyAddress
	case addressed != nil:
		return &t.everyAddress, &addressed.someAddress
	default:
		return &t.everyAddress, nil
	}
}

// Claim takes the ports of an entry that has its number, and returns true, or
// returns false if a holding conflicts with it.
func (t *Table) Claim(p *api.Port) bool {
	if p.PortPolicy == api.None {
		return true
	}
	if t.IsHeld(p) {
		return false
	}
	first, end := layersOf(p.Protocol)
	mustClaim(t.open(p.HostIP)[first:end], SpanOf(p))
	t.noteAddress(p)
	return true
}

// IsHeld reports whether a holding conflicts with an entry.
func (t *Table) IsHeld(p *api.Port) bool {
	var room [5]*bitmap.Set
	return bitmap.Count(SpanOf(p), t.appendRivals(room[:0], p)...) > 0
}

// appendRivals appends the sets whose holdings conflict with an entry's.
func (t *Table) appendRivals(sets []*bitmap.Set, p *api.Port) []*bitmap.Set {
	own, overlapping := t.scope(p.HostIP)
	first, end := layersOf(p.Protocol)
	for _, l := range []*layers{own, overlapping} {
		for layer := first; l != nil && layer < end; layer++ {
			sets = append(sets, &l[layer])
		}
	}
	return t.appendEverywhere(sets)
}

func (t *Table) appendEverywhere(sets []*bitmap.Set) []*bitmap.Set {
	if t.Everywhere == nil {
		return sets
	}
	return append(sets, t.Everywhere)
}

// appendHeld appends the sets of all holdings on an address that overlaps hostIP.
func (t *Table) appendHeld(sets []*bitmap.Set, hostIP string) []*bitmap.Set {
	own, overlapping := t.scope(hostIP)
	return t.appendEverywhere(overlapping.appendTo(own.appendTo(sets)))
}

// Pick takes, for an entry, the first block in spans from the cursor on that
// nobody holds in any protocol on an overlapping address and that is not barred,
// and sets its HostPort.
func (t *Table) Pick(p *api.Port, spans []bitmap.Span, cursor uint16) bool {
	own := t.open(p.HostIP)
	_, overlapping := t.scope(p.HostIP)
	first, end := layersOf(p.Protocol)

	var room [9]*bitmap.Set
	avoid := append(room[:0], &own[(first+1)%len(own)], &own[(first+2)%len(own)])
	block, ok := own[first].ClaimNext(bitmap.Search{
		Spans: spans, From: cursor, Count: p.Count, Align: p.Align, Avoid: t.barred.appendAll(t.appendEverywhere(overlapping.appendTo(avoid))),
	})
	if !ok {
		t.addressed.Load().dropIfUnused(p.HostIP)
		return false
	}
	p.HostPort = int(block.First)
	mustClaim(own[first+1:end], block)
	t.noteAddress(p)
	return true
}

func mustClaim(sets []bitmap.Set, span bitmap.Span) {
	for i := range sets {
		if !sets[i].Claim(span) {
			panic("ports: a table has two writers")
		}
	}
}

// Release gives back what Claim or Pick took for the entry.
func (t *Table) Release(p *api.Port) {
	if p.PortPolicy == api.None {
		return
	}
	own, _ := t.scope(p.HostIP)
	first, end := layersOf(p.Protocol)
	for layer := first; layer < end; layer++ {
		own[layer].Release(SpanOf(p))
	}
	if p.HostIP != "" {
		t.addressed.Load().remove(p)
	}
}

// Available counts the numbers in spans that a pick on hostIP could take.
func (t *Table) Available(hostIP string, spans []bitmap.Span) int {
	var room [10]*bitmap.Set
	return Size(spans) - count(spans, t.barred.appendAll(t.appendHeld(room[:0], hostIP)))
}

// AddUnavailable adds to a set the numbers in spans that a pick on every address could not take.
func (t *Table) AddUnavailable(to *bitmap.Set, spans []bitmap.Span) {
	var room [10]*bitmap.Set
	own, overlapping := t.scope("")
	for _, span := range appendFilled(nil, spans, t.barred.appendAll(overlapping.appendTo(own.appendTo(room[:0])))) {
		to.Add(span)
	}
}

// Held returns the numbers that Used counts. Like that, it needs no lock.
func (t *Table) Held(spans []bitmap.Span) []bitmap.Span {
	return appendFilled(nil, spans, t.appendHeld(nil, ""))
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
	return count(spans, t.appendHeld(room[:0], ""))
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
