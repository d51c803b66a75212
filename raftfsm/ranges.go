package raftfsm

import (
	"maps"
	"slices"
	"sort"
	"strings"
	"sync/atomic"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/bitmap"
	"github.com/portd/portd/raftfsm/internal/wire"
)

// SetRanges replaces the shard's copy of the ranges, unless it has that
// version or a later one. Held ports stay held. No port goes on cooling for
// longer than it would if its lease ended now.
type SetRanges struct {
	Version uint64 // from 1
	Ranges  map[string]api.PortList
	// Cooldowns has an entry for each range that has one.
	Cooldowns map[string]time.Duration
}

func (SetRanges) kind() commandKind { return kindSetRanges }

func (c SetRanges) appendBody(dst []byte) []byte {
	table := rangeTable{version: c.Version}
	for _, name := range slices.Sorted(maps.Keys(c.Ranges)) {
		table.ranges = append(table.ranges, portRange{name, spansOf(c.Ranges[name]), c.Cooldowns[name]})
	}
	return table.appendTo(dst)
}

func (f *FSM) setRanges(body *wire.Reader) Result {
	table := readRangeTable(body, len(f.live.ranges.ranges)+1)
	if body.Close() != nil {
		return refuseMalformed()
	}
	if table.version <= f.live.ranges.version {
		return Result{}
	}
	f.live.ranges = table
	if f.rules >= Rules2 {
		f.shortenCooldowns()
	}
	f.madeRoomEverywhere()
	return Result{Changed: true}
}

// rangeTable is replaced whole and never changed, so Views share it.
type rangeTable struct {
	version uint64
	ranges  []portRange  // in name order
	cooling []*portRange // those with a cooldown
	// idle is a cache that any reader of a View may fill. It is nil in the zero table.
	idle *atomic.Pointer[idleStatus]
}

type portRange struct {
	name     string
	spans    []bitmap.Span
	cooldown time.Duration
}

func (t rangeTable) find(name string) *portRange {
	i := sort.Search(len(t.ranges), func(i int) bool { return t.ranges[i].name >= name })
	if i == len(t.ranges) || t.ranges[i].name != name {
		return nil
	}
	return &t.ranges[i]
}

// checkNames refuses a request that names a range which does not exist.
func (t rangeTable) checkNames(entries []api.Port) *api.Error {
	for i := range entries {
		if name := entries[i].Range; name != "" && t.find(name) == nil {
			return unknownRange(portField(i, "range"), name)
		}
	}
	return nil
}

func (t rangeTable) appendTo(dst []byte) []byte {
	dst = wire.AppendUint(dst, t.version)
	for _, r := range t.ranges {
		dst = wire.AppendDuration(appendSpans(wire.AppendString(dst, r.name), r.spans), r.cooldown)
	}
	return dst
}

// readRangeTable allocates little, as every change to one range makes each shard read them all.
// expected is about how many there are.
func readRangeTable(r *wire.Reader, expected int) rangeTable {
	table := rangeTable{version: r.Uint(), ranges: make([]portRange, 0, expected), idle: new(atomic.Pointer[idleStatus])}
	spans := make([]bitmap.Span, 0, expected)
	var names strings.Builder
	names.Grow(len(r.Rest()))
	for r.More() {
		nameStart, spansStart := names.Len(), len(spans)
		names.WriteString(r.Text())
		spans = appendReadSpans(spans, r)
		next := portRange{names.String()[nameStart:], slices.Clip(spans[spansStart:]), r.Duration()}
		if n := len(table.ranges); n > 0 && next.name <= table.ranges[n-1].name {
			r.Fail()
		}
		table.ranges = append(table.ranges, next)
	}
	for i := range table.ranges {
		if table.ranges[i].cooldown != 0 {
			table.cooling = append(table.cooling, &table.ranges[i])
		}
	}
	return table
}

func appendSpans(dst []byte, spans []bitmap.Span) []byte {
	dst = wire.AppendInt(dst, len(spans))
	for _, span := range spans {
		dst = wire.AppendInt(wire.AppendInt(dst, int(span.First)), int(span.Last))
	}
	return dst
}

// readSpans accepts only spans that ascend.
func readSpans(r *wire.Reader) []bitmap.Span { return appendReadSpans(nil, r) }

func appendReadSpans(spans []bitmap.Span, r *wire.Reader) []bitmap.Span {
	var previous uint16
	for range r.Int(api.MaxSpans) {
		span := bitmap.Span{First: uint16(r.Int(api.MaxPort)), Last: uint16(r.Int(api.MaxPort))}
		if span.First <= previous || span.Last < span.First {
			r.Fail()
		}
		spans, previous = append(spans, span), span.Last
	}
	return spans
}

func spansOf(list api.PortList) (spans []bitmap.Span) {
	for _, span := range list {
		spans = append(spans, bitmap.Span(span))
	}
	return spans
}

func portListOf(spans []bitmap.Span) (list api.PortList) {
	for _, span := range spans {
		list = append(list, api.Span(span))
	}
	return list
}
