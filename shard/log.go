package shard

import (
	"cmp"
	"encoding/binary"
	"errors"
	"hash/crc32"

	"github.com/hashicorp/raft"
)

// compactionStep is the most entries that one transaction deletes, since
// appends wait for it.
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
// several times the processor, so only the append that finds the journal full pays for one.
func (s *store) StoreLogs(logs []*raft.Log) error {
	defer s.appends.note(logs)
	return s.disk.write(func() error {
		s.record = appendRecord(s.record[:0], logs)
		fits, err := s.journal.Append(s.record)
		if !fits {
			s.record = nil // it may be huge
			return s.flush(logs...)
		}
		if err == nil {
			s.recent.add(logs)
		}
		return err
	})
}

// flush moves the journal's entries, and any more, to the bolt file. A crash
// between its steps leaves them in both, which does no harm.
func (s *store) flush(more ...*raft.Log) error {
	entries := append(s.recent.all(), more...)
	for i, log := range entries {
		summed := *log
		summed.Extensions = checksum(log)
		entries[i] = &summed
	}
	if len(entries) > 0 {
		if err := s.BoltStore.StoreLogs(entries); err != nil {
			return err
		}
	}
	s.generation++
	if err := s.BoltStore.Set(generationKey, encodeGeneration(s.generation)); err != nil {
		return err
	}
	s.journal.Begin(s.generation)
	s.recent.clear()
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
	return s.disk.write(func() error {
		// Left in the journal, the entries would come back after a crash.
		if recent, _ := s.recent.bounds(); recent != 0 && recent <= last {
			if err := s.flush(); err != nil {
				return err
			}
		}
		return s.BoltStore.DeleteRange(first, last)
	})
}
