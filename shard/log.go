package shard

import (
	"cmp"
	"encoding/binary"
	"errors"
	"hash/crc32"

	"github.com/hashicorp/raft"
)

// compactionStep is the most entries that one transaction deletes, since the
// append that starts the journal over waits for it.
const compactionStep = 1024

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// checksum goes in the Extensions of an entry in the bolt file, as bolt checks
// only its own two meta pages. Raft never sees it.
func checksum(log *raft.Log) []byte {
	header := binary.BigEndian.AppendUint64(make([]byte, 0, 17), log.Index)
	header = binary.BigEndian.AppendUint64(header, log.Term)
	header = append(header, byte(log.Type))
	sum := crc32.Update(crc32.Checksum(header, castagnoli), castagnoli, log.Data)
	return binary.BigEndian.AppendUint32(header[:0], sum)
}

func (s *store) StoreLog(log *raft.Log) error { return s.StoreLogs([]*raft.Log{log}) }

// StoreLogs writes to the journal. A bolt transaction would take two syncs and
// several times the processor, so only the append that starts the journal over pays for one.
func (s *store) StoreLogs(logs []*raft.Log) error {
	defer s.appends.note(logs)
	s.appending.Lock()
	defer s.appending.Unlock()
	if s.copy.hasEnded() {
		return s.flush(logs...)
	}
	s.record = appendRecord(s.record[:0], logs)
	var fits bool
	if err := s.disk.writeJournal(func() (err error) {
		fits, err = s.journal.Append(s.record)
		return err
	}); err != nil {
		return err
	}
	if !fits {
		s.record = nil // it may be huge
		return s.flush(logs...)
	}
	s.recent.add(logs)
	if s.copy == nil && s.journal.Used() >= copyAt {
		s.copy = s.startCopy()
	}
	return nil
}

// The readers ask recent first: an entry leaves it only once the bolt file has it.

func (s *store) GetLog(index uint64, log *raft.Log) error {
	if found := s.recent.get(index); found != nil {
		*log = *found
		return nil
	}
	if err := s.BoltStore.GetLog(index, log); err != nil {
		return err
	}
	if log.Index != index || string(log.Extensions) != string(checksum(log)) {
		return errors.New("it does not match its checksum")
	}
	log.Extensions = nil
	return nil
}

func (s *store) FirstIndex() (uint64, error) {
	recent, _ := s.recent.bounds()
	stored, err := s.BoltStore.FirstIndex()
	return cmp.Or(stored, recent), err
}

func (s *store) LastIndex() (uint64, error) {
	_, recent := s.recent.bounds()
	stored, err := s.BoltStore.LastIndex()
	return max(stored, recent), err
}

// DeleteRange removes the head of the log in steps, oldest first. A tail, which
// Raft removes on a conflict, goes in one step: a crash must not leave a hole.
func (s *store) DeleteRange(first, last uint64) error {
	end, err := s.LastIndex()
	if err != nil {
		return err
	}
	for ; last < end && first+compactionStep <= last; first += compactionStep {
		if err := s.deleteRange(first, first+compactionStep-1); err != nil {
			return err
		}
	}
	return s.deleteRange(first, last)
}

func (s *store) deleteRange(first, last uint64) error {
	// Left in the journal, the entries would come back after a crash.
	if err := s.flushUpTo(last); err != nil {
		return err
	}
	return s.disk.writeBolt(func() error { return s.BoltStore.DeleteRange(first, last) })
}
