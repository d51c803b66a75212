package ports

import (
	"iter"

	"github.com/portd/portd/api"
	"github.com/portd/portd/bitmap"
)

// Bar is a passing reason for picks to skip a port that nobody holds.
type Bar uint8

// The bars. Their numbers are stored.
const (
	Cooling Bar = iota
	Busy
	Bars // how many there are
)

// barred is the port numbers that are kept from leases, in every protocol and
// on every address.
type barred struct {
	reserved *bitmap.Set
	passing  [Bars]bitmap.Set
}

func (t *Table) openBarred() *barred {
	if t.barred == nil {
		t.barred = &barred{reserved: new(bitmap.Set)}
	}
	return t.barred
}

// appendReserved and appendAll take a nil b.
func (b *barred) appendReserved(sets []*bitmap.Set) []*bitmap.Set {
	if b == nil {
		return sets
	}
	return append(sets, b.reserved)
}

func (b *barred) appendAll(sets []*bitmap.Set) []*bitmap.Set {
	if b == nil {
		return sets
	}
	return append(sets, b.reserved, &b.passing[Cooling], &b.passing[Busy])
}

func (b *barred) equal(other *barred) bool {
	none := &barred{reserved: new(bitmap.Set)}
	if b == nil {
		b = none
	}
	if other == nil {
		other = none
	}
	return b.reserved.Equal(other.reserved) && b.passing[Cooling].Equal(&other.passing[Cooling]) && b.passing[Busy].Equal(&other.passing[Busy])
}

// Reserve replaces the ports that no new lease may take.
func (t *Table) Reserve(spans []bitmap.Span) {
	if t.barred == nil && len(spans) == 0 {
		return
	}
	t.openBarred().reserved = new(bitmap.Set)
	for _, span := range spans {
		t.barred.reserved.Add(span)
	}
}

// FirstReserved returns the lowest reserved port of an entry, if it has one.
func (t *Table) FirstReserved(p *api.Port) (port uint16, reserved bool) {
	if t.barred == nil {
		return 0, false
	}
	return t.barred.reserved.First(SpanOf(p))
}

// Bar keeps picks off a span until Lift.
func (t *Table) Bar(bar Bar, span bitmap.Span) { t.openBarred().passing[bar].Add(span) }

// Lift undoes Bar.
func (t *Table) Lift(bar Bar, span bitmap.Span) { t.openBarred().passing[bar].Release(span) }

// FitsOnceLifted reports whether a pick would succeed without the bars.
func (t *Table) FitsOnceLifted(p *api.Port, spans []bitmap.Span) bool {
	if t.barred == nil {
		return false
	}
	var room [8]*bitmap.Set
	spans, held := t.excludeHeld(p.HostIP, spans, room[:0])
	_, fits := bitmap.Find(bitmap.Search{Spans: spans, Count: p.Count, Align: p.Align, Avoid: t.barred.appendReserved(held)})
	return fits
}

// Status counts the numbers in spans by what stands on them.
func (t *Table) Status(spans []bitmap.Span) api.RangeStatus { return t.StatusUnder(t, spans) }

// StatusUnder is Status with the bars of another table. Like Used, it needs no lock on t.
func (t *Table) StatusUnder(bars *Table, spans []bitmap.Span) api.RangeStatus {
	var room [10]*bitmap.Set
	held := t.appendHeld(room[:0])
	status := api.RangeStatus{Size: Size(spans), Used: count(spans, held)}
	if bars.barred != nil {
		// Ports may be held or released between the counts.
		status.Reserved = max(0, count(spans, bars.barred.appendReserved(held))-status.Used)
		status.Cooling = max(0, count(spans, bars.barred.appendAll(held))-status.Used-status.Reserved)
	}
	status.Free = status.Size - status.Used - status.Reserved - status.Cooling
	return status
}

// Barred returns the numbers in spans that are reserved, cooling or busy.
func (t *Table) Barred(spans []bitmap.Span) []bitmap.Span {
	return appendFilled(nil, spans, t.barred.appendAll(nil))
}

// Unheld yields the parts of an entry that no holding conflicts with, and that are not in skip.
func (t *Table) Unheld(p *api.Port, skip *bitmap.Set) iter.Seq[bitmap.Span] {
	return func(yield func(bitmap.Span) bool) {
		if p.PortPolicy == api.None {
			return
		}
		first, end := layersOf(p.Protocol)
		shared := t.appendShared([]*bitmap.Set{skip}, p.HostIP, first, end)
		spans, held := t.addressed.Load().find(p.HostIP).exclude(first, end, []bitmap.Span{SpanOf(p)}, shared)
		for _, span := range spans {
			for gap := range bitmap.Gaps(span, held...) {
				if !yield(gap) {
					return
				}
			}
		}
	}
}

// CountUnheld counts the numbers of a span that are in one of two sets, and that no lease holds.
// Like Used, it needs no lock.
func (t *Table) CountUnheld(span bitmap.Span, a, b *bitmap.Set) int {
	var room [8]*bitmap.Set
	held := t.appendOwn(room[:0])
	return bitmap.Count(span, append(held, a, b)...) - bitmap.Count(span, held...)
}
