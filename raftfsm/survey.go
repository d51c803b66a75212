package raftfsm

import (
	"fmt"
	"io"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm/internal/packed"
	"github.com/portd/portd/raftfsm/internal/ports"
	"github.com/portd/portd/raftfsm/internal/wire"
)

// Census counts what a snapshot holds.
type Census struct {
	Nodes, Leases int
	// Records has the number of each kind.
	Records map[string]int
}

// Survey checks a snapshot as [FSM.Restore] does, and counts what it holds. It builds no state:
// it keeps one section, and the bitsets of one node.
func Survey(snapshot io.Reader) (Census, error) {
	s := surveyor{census: Census{Records: map[string]int{}}}
	err := readSections(snapshot, s.add)
	return s.census, explainUnreadable(err)
}

// surveyor relies on the order in which [View.Save] writes nodes and leases. So it finds one that
// is repeated without remembering them all.
type surveyor struct {
	census Census
	// node owns the leases that follow. held has their ports so far, and lastID is that of the latest.
	node    *node
	held    *ports.Table
	lastID  string
	entries []api.Port // scratch
}

func (s *surveyor) add(kind sectionKind, body string) error {
	r := wire.NewReader(body)
	switch kind {
	case sectionLease:
		hasDeadline := r.Duration() != 0
		return s.addLease(packed.Lease(r.Rest()), hasDeadline)
	case sectionNode:
		next := readNode(&r)
		if s.node != nil && next.name <= s.node.name {
			r.Fail()
		}
		s.node, s.held, s.lastID = next, new(ports.Table), ""
		if !next.gone {
			s.census.Nodes++
		}
	case sectionTeamMark:
		readTeamMark(&r, s.node)
	case sectionRecord:
		s.census.Records[readRecord(&r).Kind]++
	default:
		// The other sections depend on none before them.
		return new(viewBuilder).add(kind, body)
	}
	return r.Close()
}

func (s *surveyor) addLease(lease packed.Lease, hasDeadline bool) error {
	header, entries, err := lease.Parse(s.entries)
	if err != nil || s.node == nil || s.node.gone {
		return wire.ErrMalformed
	}
	inOrder := s.lastID == "" || s.lastID < header.ID
	if !inOrder || hasDeadline != (header.TTL != 0) {
		return wire.ErrMalformed
	}
	if err := claimLease(s.held, header.ID, entries); err != nil {
		return fmt.Errorf("node %s: %w", s.node.name, err)
	}
	s.lastID, s.entries = header.ID, entries
	s.census.Leases++
	return nil
}
