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
	case sectionRecord:
		s.census.Records[readRecord(&r).Kind]++
	default:
		// The other sections depend on none before them.
		return new(viewBuilder).add(kind, body)
	}
	return r.Close()
}

func (s *surveyor) addLease(lease packed.Lease, hasDeadline bool) error {
	if s.node == nil || s.node.gone || lease.Check() != nil {
		return wire.ErrMalformed
	}
	var header packed.Header
	header, s.entries = lease.HeaderAndPorts(s.entries)
	inOrder := s.lastID == "" || s.lastID < header.ID
	if !inOrder || hasDeadline != (header.TTL != 0) {
		return wire.ErrMalformed
	}
	for i := range s.entries {
		if !s.held.Claim(&s.entries[i]) {
			return fmt.Errorf("node %s: lease %q conflicts with another at port %d", s.node.name, header.ID, s.entries[i].HostPort)
		}
	}
	s.lastID = header.ID
	s.census.Leases++
	return nil
}
