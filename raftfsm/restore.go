package raftfsm

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"strings"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/bitmap"
	"github.com/portd/portd/raftfsm/event"
	"github.com/portd/portd/raftfsm/internal/leases"
	"github.com/portd/portd/raftfsm/internal/packed"
	"github.com/portd/portd/raftfsm/internal/ports"
	"github.com/portd/portd/raftfsm/internal/wire"
)

// Restore replaces the state with a snapshot's, and rebuilds the bitsets from
// its leases. If it fails, the state is as it was.
func (f *FSM) Restore(snapshot io.ReadCloser) error {
	return f.restore(snapshot, func(sectionKind, string) bool { return true })
}

// restore is Restore with only the sections that keep accepts.
func (f *FSM) restore(snapshot io.Reader, keep func(kind sectionKind, body string) bool) error {
	var b viewBuilder
	err := readSections(snapshot, func(kind sectionKind, body string) error {
		if !keep(kind, body) {
			return nil
		}
		return b.add(kind, body)
	})
	if err == nil {
		b.finishNode()
		f.adopt(&b.view)
	}
	return explainUnreadable(err)
}

func explainUnreadable(err error) error {
	if err == nil {
		return nil
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("it is cut short")
	}
	return fmt.Errorf("cannot read the snapshot: %w", err)
}

// adopt makes a view that nobody shares the live state, having derived from it
// all that is not stored. Its nodes must have their bitsets.
func (f *FSM) adopt(view *View) {
	derived := FSM{live: *view, timers: newTimers(), index: newIndex(), everywhere: view.buildEverywhere()}
	view.everywhere = view.buildEverywhere()
	derived.byName = make(map[string]*node, view.nodes.Len())
	for name, n := range view.nodes.Scan {
		derived.byName[name] = n
		n.ports.Everywhere = derived.everywhere
		view.eligible.Toggle(view.standingOf(n))
		view.countShares(n)
		view.leaseCount += n.leases.Len()
		derived.armAll(n)
		derived.reindex(n)
		view.setStanding(n, view.standingOf(n), n.standingVersion)
	}
	view.countNodePorts()
	for key, at := range view.alarms.Scan {
		derived.timers.Set(timer{at: at, alarm: key})
	}
	f.lock()
	defer f.mu.Unlock()
	f.live, f.frozen, f.epoch, f.timers, f.index, f.everywhere = *view, nil, 0, derived.timers, derived.index, derived.everywhere
	f.byName, f.nodeTimers = derived.byName, derived.nodeTimers
	f.roomEverywhere, f.teamRoom = view.roomChanges, nil
	f.noteReserved()
	f.logRoomOnAllNodes()
	f.reserves = nil
	f.watchers.wakeWhere(func(topic Topic) bool { return topic.Of != ofMisses })
}

// readSections passes each section of a snapshot to visit, and then verifies the checksum.
func readSections(r io.Reader, visit func(kind sectionKind, body string) error) error {
	in := sectionReader{r: bufio.NewReaderSize(r, 64<<10)}
	header, err := in.read(uint64(len(snapshotMagic) + 1))
	if err != nil {
		return err
	}
	if !bytes.HasPrefix(header, []byte(snapshotMagic)) {
		return errors.New("it is not portd's")
	}
	if format := header[len(snapshotMagic)]; format != snapshotFormat {
		return fmt.Errorf("format %d: %w", format, ErrNewerFormat)
	}

	for {
		kind, body, err := in.next()
		if err != nil {
			return err
		}
		if kind == sectionEnd {
			return in.verify()
		}
		if err := visit(kind, body); err != nil {
			return err
		}
	}
}

// viewBuilder builds a View from the sections of a snapshot.
type viewBuilder struct {
	view View
	node *node // the owner of the leases that follow
	// leases has those of node so far, so that its pages can be made at their final size.
	leases []leases.Entry
	ports  []api.Port // scratch space
}

func (b *viewBuilder) add(kind sectionKind, body string) error {
	r := wire.NewReader(body)
	switch kind {
	case sectionLease:
		deadline := r.Duration()
		return b.addLease(packed.Lease(r.Rest()), deadline)
	case sectionCounters:
		b.view.clock = r.Duration()
		for _, counter := range b.view.counters() {
			*counter = r.Uint()
		}
	case sectionSynced:
		b.view.synced.Load(body, struct{}{})
		return nil
	case sectionEvents:
		b.view.events = event.Position{Count: r.Uint(), Time: int64(r.Uint())}
	case sectionNeedsSync:
		b.view.needsSync = true
	case sectionRanges:
		b.view.ranges = readRangeTable(&r, 0)
	case sectionTeams:
		b.view.teams = readTeamTable(&r)
	case sectionTeamMark:
		readTeamMark(&r, b.node)
	case sectionKindVersion:
		b.view.kindVersions.Set(r.Text(), r.Uint())
	case sectionRecord:
		record := readRecord(&r)
		b.view.records.Load(recordKey(record.Kind, record.Name), record)
	case sectionAlarm:
		b.view.alarms.Load(r.Text(), r.Duration())
	case sectionReservation:
		b.view.reservations.Load(uint16(r.Int(api.MaxPort)), r.Text())
	case sectionNode:
		b.finishNode()
		b.node = readNode(&r)
		if _, repeated := b.view.nodes.Load(b.node.name, b.node); repeated {
			r.Fail()
		}
	default:
		return fmt.Errorf("it has a section of the unknown kind %d", kind)
	}
	return r.Close()
}

func readNode(r *wire.Reader) *node {
	n := &node{name: strings.Clone(r.Text()), ports: new(ports.Table)}
	for _, counter := range n.counters() {
		*counter = r.Uint()
	}
	if n.deadline, n.lapsed, n.gone = r.Duration(), r.Bool(), r.Bool(); r.Bool() {
		n.spec = readNodeSpec(r)
	}
	for bar := range ports.Bars {
		var previous uint16
		for range r.Int(api.MaxPort) {
			m := mark{span: bitmap.Span{First: uint16(r.Int(api.MaxPort)), Last: uint16(r.Int(api.MaxPort))}, until: r.Duration()}
			if m.span.First <= previous || m.span.Last < m.span.First {
				r.Fail()
			}
			n.setMark(bar, m)
			previous = m.span.Last
		}
	}
	for range r.Int(api.MaxPort) {
		n.cursors = append(n.cursors, cursor{strings.Clone(r.Text()), uint16(r.Int(api.MaxPort))})
	}
	if r.More() && n.spec != nil {
		n.writeDetails().agents.read(r, n.deadline)
	}
	return n
}

// readTeamMark gives a mark of a node, which may be nil, its team.
func readTeamMark(r *wire.Reader, n *node) {
	bar, first, team := ports.Bar(r.Int(int(ports.Bars)-1)), uint16(r.Int(api.MaxPort)), r.Text()
	if n == nil {
		r.Fail()
		return
	}
	m, found := n.marks.of(bar).Get(first)
	if !found || m.slot != 0 || team == "" {
		r.Fail()
		return
	}
	m.slot = n.slotOf(team)
	n.setMark(bar, m)
}

// addLease also claims the lease's ports, since to parse it again for that would slow a restart by half.
func (b *viewBuilder) addLease(lease packed.Lease, deadline time.Duration) error {
	header, entries, err := lease.Parse(b.ports)
	if err != nil || b.node == nil {
		return wire.ErrMalformed
	}
	inOrder := len(b.leases) == 0 || b.leases[len(b.leases)-1].ID() < header.ID
	if !inOrder || b.node.gone || (deadline == 0) != (header.TTL == 0) {
		return wire.ErrMalformed
	}
	if err := claimLease(b.node.ports, header.ID, entries); err != nil {
		return fmt.Errorf("node %s: %w", b.node.name, err)
	}
	b.node.addRequests(header.Requests, 1)
	b.node.countLease(header.Team, entries, 1)
	b.leases, b.ports = append(b.leases, leases.Entry{Lease: lease, Deadline: deadline}), entries
	return nil
}

func (b *viewBuilder) finishNode() {
	if b.node != nil {
		b.node.leases, b.leases = leases.Of(b.leases), b.leases[:0]
		b.node.addBars(b.node.ports)
	}
}

// sectionReader reads what sectionWriter wrote, and sums it as it goes.
type sectionReader struct {
	r        *bufio.Reader
	buf      []byte
	checksum uint32
}

// read returns the next n bytes, which are valid until the next call. Its
// buffer grows as bytes arrive, so a damaged length costs no memory.
func (s *sectionReader) read(n uint64) ([]byte, error) {
	s.buf = s.buf[:0]
	for n > 0 {
		chunk, err := s.r.Peek(int(min(n, uint64(s.r.Size()))))
		if err != nil {
			return nil, err
		}
		s.buf = append(s.buf, chunk...)
		n -= uint64(len(chunk))
		_, _ = s.r.Discard(len(chunk)) // cannot fail: the bytes are buffered
	}
	s.checksum = crc32.Update(s.checksum, castagnoli, s.buf)
	return s.buf, nil
}

func (s *sectionReader) next() (sectionKind, string, error) {
	head, err := s.r.Peek(1 + binary.MaxVarintLen32)
	if err != nil {
		return 0, "", err // even the last section and the checksum are that long
	}
	kind := sectionKind(head[0])
	length, n := binary.Uvarint(head[1:])
	if n <= 0 {
		return 0, "", wire.ErrMalformed
	}
	section, err := s.read(uint64(1+n) + length)
	if err != nil {
		return 0, "", err
	}
	return kind, string(section[1+n:]), nil
}

func (s *sectionReader) verify() error {
	var stored uint32
	if err := binary.Read(s.r, binary.LittleEndian, &stored); err != nil {
		return err
	}
	if stored != s.checksum {
		return errChecksum
	}
	if _, err := s.r.ReadByte(); !errors.Is(err, io.EOF) {
		return cmp.Or(err, errors.New("it goes on after its checksum"))
	}
	return nil
}
