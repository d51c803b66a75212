package raftfsm

import (
	"bufio"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"

	"github.com/hashicorp/raft"

	"github.com/portd/portd/raftfsm/internal/leases"
	"github.com/portd/portd/raftfsm/internal/ports"
	"github.com/portd/portd/raftfsm/internal/wire"
)

// A snapshot is snapshotMagic, its format (1 byte), its sections, and a CRC-32C
// of all that. A section is its kind (1 byte) and its body as a wire string.
const (
	snapshotMagic  = "portd state\n"
	snapshotFormat = 1
)

type sectionKind byte

// These numbers are stored: add to the end.
const (
	sectionEnd sectionKind = iota
	sectionCounters
	sectionRanges
	sectionKindVersion
	sectionRecord
	sectionNode
	sectionLease // of the node before it: its deadline, then itself
	sectionNeedsSync
	sectionSynced
	sectionAlarm
	sectionReservation
	sectionEvents // only once the history has begun
	sectionTeams
	sectionTeamMark // one of the node before it: its bar, its first port and its team
)

// Snapshot returns the present state. It takes constant time; the work is done
// by Persist, beside later commits.
func (f *FSM) Snapshot() (raft.FSMSnapshot, error) { return snapshot{f.View()}, nil }

type snapshot struct{ view *View }

func (s snapshot) Persist(sink raft.SnapshotSink) error {
	if err := s.view.Save(sink); err != nil {
		return errors.Join(err, sink.Cancel())
	}
	return sink.Close()
}

func (snapshot) Release() {}

// Save writes the state in the form that [FSM.Restore] reads. Equal states
// write equal bytes.
func (v *View) Save(w io.Writer) error {
	checksum := crc32.New(castagnoli)
	out := sectionWriter{w: bufio.NewWriterSize(io.MultiWriter(w, checksum), 64<<10)}
	out.write(append([]byte(snapshotMagic), snapshotFormat))

	section := wire.AppendDuration(out.begin(sectionCounters), v.clock)
	for _, counter := range v.counters() {
		section = wire.AppendUint(section, *counter)
	}
	out.end(section)
	out.end(v.ranges.appendTo(out.begin(sectionRanges)))
	if v.events.Time != 0 {
		out.end(wire.AppendUint(wire.AppendUint(out.begin(sectionEvents), v.events.Count), uint64(v.events.Time)))
	}
	if v.teams.version != 0 {
		out.end(append(out.begin(sectionTeams), v.teams.encoded...))
	}
	if v.needsSync {
		out.end(out.begin(sectionNeedsSync))
	}
	for name := range v.synced.Scan {
		out.end(append(out.begin(sectionSynced), name...))
	}
	for kind, version := range v.kindVersions.Scan {
		out.end(wire.AppendUint(wire.AppendString(out.begin(sectionKindVersion), kind), version))
	}
	for _, record := range v.records.Scan {
		out.end(record.appendTo(out.begin(sectionRecord)))
	}
	for key, at := range v.alarms.Scan {
		out.end(wire.AppendDuration(wire.AppendString(out.begin(sectionAlarm), key), at))
	}
	for port, holder := range v.reservations.Scan {
		out.end(wire.AppendString(wire.AppendInt(out.begin(sectionReservation), int(port)), holder))
	}
	for _, n := range v.nodes.Scan {
		out.end(n.appendTo(out.begin(sectionNode)))
		out.teamMarks(n)
		for held := range n.leases.All() {
			out.lease(held)
		}
	}
	out.end(out.begin(sectionEnd))

	if err := out.w.Flush(); err != nil {
		return err
	}
	return binary.Write(w, binary.LittleEndian, checksum.Sum32())
}

// counters lists the counters in the order in which they are stored.
func (v *View) counters() []*uint64 {
	return []*uint64{&v.lastSerial, &v.restoredSerial, &v.leaseChanges, &v.nodeChanges, &v.roomChanges, &v.standingChanges, &v.allNodesVersion}
}

func (n *node) counters() []*uint64 {
	return []*uint64{&n.leaseVersion, &n.version, &n.specVersion, &n.standingVersion, &n.misses}
}

func (n *node) appendTo(dst []byte) []byte {
	dst = wire.AppendString(dst, n.name)
	for _, counter := range n.counters() {
		dst = wire.AppendUint(dst, *counter)
	}
	dst = wire.AppendBool(wire.AppendBool(wire.AppendDuration(dst, n.deadline), n.lapsed), n.gone)
	if dst = wire.AppendBool(dst, n.spec != nil); n.spec != nil {
		dst = wire.AppendString(dst, n.spec.encoded)
	}
	for bar := range ports.Bars {
		dst = wire.AppendInt(dst, n.marks.of(bar).Len())
		for _, m := range n.marks.of(bar).Scan {
			dst = wire.AppendDuration(wire.AppendInt(wire.AppendInt(dst, int(m.span.First)), int(m.span.Last)), m.until)
		}
	}
	dst = wire.AppendInt(dst, len(n.cursors))
	for _, c := range n.cursors {
		dst = wire.AppendString(dst, c.rangeName)
		dst = wire.AppendInt(dst, int(c.next))
	}
	return n.readDetails().agents.appendTo(dst)
}

// sectionWriter frames sections in one buffer that it reuses.
type sectionWriter struct {
	w   *bufio.Writer
	buf []byte
}

// begin returns the buffer that the section's body is to be appended to.
func (s *sectionWriter) begin(kind sectionKind) []byte { return append(s.buf[:0], byte(kind)) }

func (s *sectionWriter) end(section []byte) {
	s.buf = wire.Enclose(section, 1)
	s.write(s.buf)
}

func (s *sectionWriter) teamMarks(n *node) {
	if n.shares() == nil {
		return
	}
	for bar := range ports.Bars {
		for first, m := range n.marks.of(bar).Scan {
			if m.slot != 0 {
				s.end(wire.AppendString(wire.AppendInt(append(s.begin(sectionTeamMark), byte(bar)), int(first)), n.teamAt(m.slot)))
			}
		}
	}
}

// lease writes the section of a lease. These are nearly all of a snapshot, so they go straight
// into the writer's buffer, with their length known beforehand.
func (s *sectionWriter) lease(held leases.Entry) {
	var room [binary.MaxVarintLen64]byte
	deadline := wire.AppendDuration(room[:0], held.Deadline)
	head := wire.AppendInt(append(s.w.AvailableBuffer(), byte(sectionLease)), len(deadline)+len(held.Lease))
	s.write(append(append(head, deadline...), held.Lease...))
}

func (s *sectionWriter) write(data []byte) {
	_, _ = s.w.Write(data) // a bufio.Writer keeps its first error for Flush
}
