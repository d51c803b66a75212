// Package event is the stored form of the changes that a shard has applied.
//
// The state machine writes the events of leases and nodes. It does not know what a record is, so whoever writes
// one adds an [Announcement], which apply copies. An event has all that a filter asks for in front of its object, and
// so is matched without being decoded.
package event

import (
	"iter"
	"slices"
	"strings"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm/internal/packed"
	"github.com/portd/portd/raftfsm/internal/wire"
)

// An event is a wire string of: its time (Unix milliseconds), the version of its record or 0, and its body.
// A body is the kind, the action, by and the node. That of a lease goes on with the reason and the packed lease.
// Any other goes on with the name, set, claim, labels and port spans, and then the object as JSON.

// The stored number of a kind, action or reason is its place in these lists: add to their ends.
var (
	kinds   = api.Kinds()
	actions = api.Actions()
	reasons = append([]api.LeaseReason{""}, api.LeaseReasons()...)
)

// Raw is one event, without its length.
type Raw string

// Time returns the event's, in Unix milliseconds.
func (raw Raw) Time() int64 {
	r := wire.NewReader(raw)
	return int64(r.Uint())
}

// AppendTo appends the event to a [Run].
func (raw Raw) AppendTo(run []byte) []byte { return wire.AppendString(run, raw) }

// Run is events that follow each other.
type Run string

// All yields the events of a run, which share its memory.
func (run Run) All() iter.Seq[Raw] {
	return func(yield func(Raw) bool) {
		for r := wire.NewReader(run); r.More(); {
			if !yield(Raw(r.Text())) {
				return
			}
		}
	}
}

// Position is how far the events of a shard have come. Times are Unix milliseconds.
type Position struct {
	// Count is the number of events so far, which is also the sequence number of the last.
	Count uint64
	// Time is that of the last event or, before the first, when the history began. It is 0 until then.
	Time int64
}

// Batch is the events of one log entry.
type Batch struct {
	// Before is the position before the first of them, and After that of the last.
	Before, After Position
	// Data is a [Run]. It is reused for the next entry.
	Data []byte
}

// AppendLease appends the event of a packed lease. Without a reason it is a grant.
func AppendLease(dst []byte, at int64, reason api.LeaseReason, by, node, lease string) []byte {
	const kindLease, actionGranted, actionEnded = 0, 0, 1
	start := len(dst)
	// Most events need one byte for their length, and those are spared a move.
	dst = append(wire.AppendUint(append(dst, 0), uint64(at)), 0, kindLease, actionGranted)
	if reason != "" {
		dst[len(dst)-1] = actionEnded
	}
	dst = wire.AppendString(wire.AppendString(dst, by), node)
	dst = append(wire.AppendInt(dst, slices.Index(reasons, reason)), lease...)
	if length := len(dst) - start - 1; length < 0x80 {
		dst[start] = byte(length)
		return dst
	}
	return wire.Enclose(slices.Delete(dst, start, start+1), start)
}

// Event is a [Raw] that has been read as far as filters need. Its strings share the memory of that.
type Event struct {
	// Time is in Unix milliseconds.
	Time   int64
	Kind   api.Kind
	Action api.Action
	Reason api.LeaseReason
	By     string
	// These are empty where the object has none.
	Node, Name, ID, Set, Claim string
	// Ports are the numbers that the object holds. The next Read reuses them.
	Ports []api.Span
	// GrantedAt and Serial are those of a lease.
	GrantedAt int64
	Serial    uint64

	labels  packed.Labels
	version uint64
	// object is a packed lease, or JSON.
	object  string
	entries []api.Port
}

// Read replaces e by an event. One that is malformed, or of a later version's kind, has no Kind.
func (e *Event) Read(raw Raw) {
	r := wire.NewReader(raw)
	*e = Event{Time: int64(r.Uint()), version: r.Uint(), Ports: e.Ports[:0], entries: e.entries}
	kind := kinds[r.Int(len(kinds)-1)]
	e.Action, e.By, e.Node = actions[r.Int(len(actions)-1)], r.Text(), r.Text()
	if kind == api.KindLease {
		e.Reason = reasons[r.Int(len(reasons)-1)]
		if !e.readLease(packed.Lease(r.Rest())) {
			return
		}
	} else {
		e.Name, e.Set, e.Claim, e.labels = r.Text(), r.Text(), r.Text(), packed.Labels(r.Text())
		for spans := wire.NewReader(r.Text()); spans.More(); {
			e.Ports = append(e.Ports, api.Span{First: uint16(spans.Int(api.MaxPort)), Last: uint16(spans.Int(api.MaxPort))})
		}
	}
	if e.object = r.Rest(); e.object != "" {
		e.Kind = kind
	}
}

func (e *Event) readLease(lease packed.Lease) bool {
	header, entries, err := lease.Parse(e.entries)
	e.ID, e.Serial, e.GrantedAt, e.labels, e.entries = header.ID, header.Serial, header.CreatedMillis(), header.Labels, entries
	e.Ports = appendSpans(e.Ports, entries)
	if server, isServer := strings.CutPrefix(e.ID, api.SetPrefix); isServer {
		e.Set, _, _ = strings.Cut(server, "/")
	}
	return err == nil
}

func appendSpans(spans []api.Span, entries []api.Port) []api.Span {
	for i := range entries {
		if p := &entries[i]; p.PortPolicy != api.None && p.HostPort != 0 {
			spans = append(spans, api.Span{First: uint16(p.HostPort), Last: uint16(p.LastPort())})
		}
	}
	return spans
}

// Labels yields the object's labels.
func (e *Event) Labels() iter.Seq2[string, string] { return e.labels.All() }

// Matches reports whether the event passes a normalized filter.
func (e *Event) Matches(f *api.EventFilter) bool {
	holds := func(span api.Span) bool { return span.First <= f.Port && f.Port <= span.Last }
	return e.Kind != "" &&
		passes(f.Node, e.Node) && passes(f.Kind, e.Kind) && passes(f.Action, e.Action) &&
		passes(f.Name, e.Name) && passes(f.ID, e.ID) && passes(f.Set, e.Set) && passes(f.Claim, e.Claim) &&
		(f.Port == 0 || slices.ContainsFunc(e.Ports, holds)) && e.labels.Match(f.Labels) &&
		(f.Since.IsZero() || e.Time >= f.Since.UnixMilli()) && (f.Until.IsZero() || e.Time <= f.Until.UnixMilli())
}

func passes[S ~string](wanted, value S) bool { return wanted == "" || wanted == value }
