package eventlog

import (
	"os"
	"slices"

	"github.com/portd/portd/internal/wakeup"
	"github.com/portd/portd/raftfsm/event"
)

// mending is what a log knows of its gaps. It is guarded by the log's lock.
type mending struct {
	gaps []Gap
	// settled is not nil while the other replicas may still fill a gap. It is closed once they have all been asked.
	settled chan struct{}
	// round rises whenever there is a reason to ask them again.
	round int
}

// findGaps follows a change to the index. The caller holds l.mu.
func (l *Log) findGaps() { l.mending.gaps = l.index.gaps(l.tailStart) }

// seekGaps has the other replicas asked for the gaps, if there are any. The caller holds l.mu.
func (l *Log) seekGaps() {
	if len(l.mending.gaps) == 0 {
		return
	}
	l.mending.round++
	if l.mending.settled == nil {
		l.mending.settled = make(chan struct{})
	}
	wakeup.Send(l.store.gapped)
}

// Gapped is signalled when a log has begun to be [Log.Mending].
func (s *Store) Gapped() <-chan struct{} { return s.gapped }

// Mending reports whether the log lacks events that other replicas have yet to be asked for. A nil log does not.
func (l *Log) Mending() bool {
	if l == nil {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.mending.settled != nil
}

// Gaps returns the events that the log lacks, and the round to pass to Settle.
func (l *Log) Gaps() (_ []Gap, round int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.mending.gaps, l.mending.round
}

// Settle says that the gaps of a round have been sought. It returns false if there has been another since.
func (l *Log) Settle(round int) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if round == l.mending.round && l.mending.settled != nil {
		close(l.mending.settled)
		l.mending.settled = nil
	}
	return round == l.mending.round
}

// Start returns the position after which the log has every event. If other replicas may still
// have earlier ones, it also returns a channel that is closed once they have been asked.
func (l *Log) Start() (_ event.Position, settled <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch gaps, blocks := l.mending.gaps, l.index.blocks; {
	case len(gaps) > 0:
		return gaps[len(gaps)-1].Through, l.mending.settled
	case l.index.dropped.Count > 0:
		return l.index.dropped, nil
	case len(blocks) > 0:
		return blocks[0].Before, nil
	default:
		return l.tailStart, nil
	}
}

// Copy is blocks as they are stored, for another replica.
type Copy struct {
	Blocks []byte `json:"blocks,omitempty"`
	// Reached is the last event that they have. It is 0 if the log has none of those that were asked for.
	Reached uint64 `json:"reached,omitzero"`
	// Dropped is the last event that the log has let go for its age, or for room.
	Dropped uint64 `json:"dropped,omitzero"`
}

// CopyBytes returns how much to ask for at a time, as each copy becomes one segment.
func (l *Log) CopyBytes() int64 { return l.store.segmentBytes }

// Export returns the first of its blocks that have events after one and up to another: at least one, and no more once they have some bytes.
func (l *Log) Export(after, through uint64, bytes int64) (Copy, error) {
	l.writeAll()
	l.mu.Lock()
	copied := Copy{Dropped: l.index.dropped.Count}
	var blocks []*block
	for _, b := range l.index.blocks[l.index.firstAfter(after):] {
		// Blocks of one segment are close in time, and so can be dropped together.
		if b.segment == nil || b.Before.Count >= through || len(blocks) > 0 && (bytes <= 0 || b.segment != blocks[0].segment) {
			break
		}
		blocks, bytes = append(blocks, b), bytes-b.size()
	}
	l.mu.Unlock()
	if len(blocks) == 0 {
		return copied, nil
	}

	data, failed, err := readBlocks(blocks)
	if err != nil {
		return Copy{}, l.explain(failed, err)
	}
	copied.Blocks, copied.Reached = data, blocks[len(blocks)-1].After.Count
	return copied, nil
}

// readBlocks returns blocks of one segment as they are stored, or the first that cannot be read.
func readBlocks(blocks []*block) (data []byte, failed *block, _ error) {
	file, err := os.Open(blocks[0].segment.path)
	if err != nil {
		return nil, blocks[0], err
	}
	defer file.Close()
	for _, b := range blocks {
		next := make([]byte, b.size())
		if _, err = file.ReadAt(next, b.offset); err == nil {
			_, err = checkBlock(next)
		}
		if err != nil {
			return nil, b, err
		}
		data = append(data, next...)
	}
	return data, nil, nil
}

func headersOf(data []byte) (headers []header, _ error) {
	for len(data) > 0 {
		h, err := checkBlock(data)
		if err != nil {
			return nil, err
		}
		headers, data = append(headers, h), data[h.size():]
	}
	return headers, nil
}

// Import stores a copy that has blocks, and syncs it: the replica that it came from may be removed next.
func (l *Log) Import(copied Copy) error {
	headers, err := headersOf(copied.Blocks)
	if err == nil {
		err = l.storeCopy(headers, copied.Blocks)
	}
	if err == nil {
		err = l.files.sync()
	}
	l.noteWrite(err)
	return err
}

func (l *Log) storeCopy(headers []header, encoded []byte) error {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	if !slices.Contains(l.store.logs, l) {
		return nil // it has been closed
	}
	if err := l.store.makeRoom(int64(len(encoded))); err != nil {
		return err
	}
	blocks, err := l.files.create(headers, encoded)
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, b := range blocks {
		l.index.add(b)
	}
	l.findGaps()
	return err
}
