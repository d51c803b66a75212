package raftfsm

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/portd/portd/api"
	"github.com/portd/portd/bitmap"
	"github.com/portd/portd/raftfsm/internal/wire"
)

// SetRanges replaces the shard's copy of the ranges, unless it has that
// version or a later one. Held ports stay held.
type SetRanges struct {
	Version uint64 // from 1
	Ranges  map[string]api.PortList
}

func (SetRanges) kind() commandKind { return kindSetRanges }

func (c SetRanges) appendBody(dst []byte) []byte {
	table := rangeTable{version: c.Version}
	for _, name := range slices.Sorted(maps.Keys(c.Ranges)) {
		r := portRange{name: name}
		for _, span := range c.Ranges[name] {
			r.spans = append(r.spans, bitmap.Span(span))
		}
		table.ranges = append(table.ranges, r)
	}
	return table.appendTo(dst)
}

func (f *FSM) setRanges(body *wire.Reader) Result {
	table := readRangeTable(body)
	if body.Close() != nil {
		return refuseMalformed()
	}
	if table.version <= f.live.ranges.version {
		return Result{}
	}
	f.live.ranges = table
	return Result{Changed: true}
}

// rangeTable is replaced whole and never changed, so Views share it.
type rangeTable struct {
	version uint64
	ranges  []portRange // in name order
}

type portRange struct {
	name  string
	spans []bitmap.Span
}

func (t rangeTable) find(name string) *portRange {
	i, ok := slices.BinarySearchFunc(t.ranges, name, func(r portRange, name string) int { return cmp.Compare(r.name, name) })
	if !ok {
		return nil
	}
	return &t.ranges[i]
}

// checkNames refuses a request that names a range which does not exist.
func (t rangeTable) checkNames(entries []api.Port) *api.Error {
	for i := range entries {
		if name := entries[i].Range; name != "" && t.find(name) == nil {
			return api.Invalidf(portField(i, "range"), "%q is not a range; create it with PUT /v1/ranges/%s", name, name)
		}
	}
	return nil
}

func (t rangeTable) appendTo(dst []byte) []byte {
	dst = wire.AppendUint(dst, t.version)
	for _, r := range t.ranges {
		dst = wire.AppendString(dst, r.name)
		dst = wire.AppendInt(dst, len(r.spans))
		for _, span := range r.spans {
			dst = wire.AppendInt(dst, int(span.First))
			dst = wire.AppendInt(dst, int(span.Last))
		}
	}
	return dst
}

func readRangeTable(r *wire.Reader) rangeTable {
	table := rangeTable{version: r.Uint()}
	for r.More() {
		next := portRange{name: strings.Clone(r.Text())}
		if n := len(table.ranges); n > 0 && next.name <= table.ranges[n-1].name {
			r.Fail()
		}
		var previous uint16
		for range r.Int(api.MaxSpans) {
			span := bitmap.Span{First: uint16(r.Int(api.MaxPort)), Last: uint16(r.Int(api.MaxPort))}
			if span.First <= previous || span.Last < span.First {
				r.Fail()
			}
			next.spans, previous = append(next.spans, span), span.Last
		}
		table.ranges = append(table.ranges, next)
	}
	return table
}
