package raftfsm

import (
	"io"

	"github.com/portd/portd/raftfsm/internal/wire"
)

// Extract reads from a snapshot only what [Rebuild] takes from it with the same belongs: the
// nodes and records that it selects, and what the shard has as a whole, such as its counters and
// reservations. It calls belongs for each of [View.Keys].
func Extract(snapshot io.Reader, belongs func(key string) bool) (*View, error) {
	e := extraction{belongs: belongs, records: map[string]bool{}}
	var f FSM
	if err := f.restore(snapshot, e.keeps); err != nil {
		return nil, err
	}
	return f.View(), nil
}

// extraction selects the sections of a snapshot, in their order.
type extraction struct {
	belongs func(key string) bool
	// records has those that were kept, by [recordKey], for the alarms that follow them.
	records map[string]bool
	// nodeKept says whether the owner of the leases that follow was kept.
	nodeKept bool
}

func (e *extraction) keeps(kind sectionKind, body string) bool {
	r := wire.NewReader(body)
	switch kind {
	case sectionNode:
		e.nodeKept = e.belongs(r.Text())
		return e.nodeKept
	case sectionLease, sectionTeamMark:
		return e.nodeKept
	case sectionRecord:
		record := readRecord(&r)
		if record.Key == "" || !e.belongs(record.Key) {
			return false
		}
		e.records[recordKey(record.Kind, record.Name)] = true
		return true
	case sectionAlarm:
		return e.records[r.Text()]
	case sectionSynced:
		return false // every node must sync again
	default:
		return true
	}
}
