package shard

import "github.com/hashicorp/raft"

// copyAt is how full the journal gets before its entries are copied to the bolt file.
const copyAt = 0.75

// boltCopy is a copy of the journal's first entries to the bolt file, which runs beside
// further appends. It takes as long as dozens of those, and would otherwise be the
// tail of the latency. The flush that follows it has only the last few entries to move.
type boltCopy struct {
	entries int
	// err is set before done is closed.
	err  error
	done chan struct{}
}

func (s *store) startCopy() *boltCopy {
	entries := s.recent.all()
	c := &boltCopy{entries: len(entries), done: make(chan struct{})}
	go func() {
		defer close(c.done)
		c.err = s.storeInBolt(entries)
	}()
	return c
}

// hasEnded is false for a nil c.
func (c *boltCopy) hasEnded() bool {
	if c == nil {
		return false
	}
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

// await returns how many entries were copied. c may be nil.
func (c *boltCopy) await() (entries int, _ error) {
	if c == nil {
		return 0, nil
	}
	<-c.done
	return c.entries, c.err
}

// flush moves the journal's entries, and any more, to the bolt file. A crash between
// its steps leaves them in both, which does no harm. The caller holds s.appending.
func (s *store) flush(more ...*raft.Log) error {
	copied, err := s.copy.await()
	if err != nil {
		return err
	}
	s.copy = nil
	if err := s.storeInBolt(append(s.recent.all()[copied:], more...)); err != nil {
		return err
	}
	s.generation++
	if err := s.Set(generationKey, encodeGeneration(s.generation)); err != nil {
		return err
	}
	s.journal.Begin(s.generation)
	s.recent.clear()
	return nil
}

// flushUpTo flushes the journal if it has an entry at or before an index.
func (s *store) flushUpTo(index uint64) error {
	s.appending.Lock()
	defer s.appending.Unlock()
	if first, _ := s.recent.bounds(); first == 0 || first > index {
		return nil
	}
	return s.flush()
}

// storeInBolt overwrites the slice that it is given.
func (s *store) storeInBolt(entries []*raft.Log) error {
	if len(entries) == 0 {
		return nil
	}
	for i, log := range entries {
		summed := *log
		summed.Extensions = checksum(log)
		entries[i] = &summed
	}
	return s.disk.writeBolt(func() error { return s.BoltStore.StoreLogs(entries) })
}
