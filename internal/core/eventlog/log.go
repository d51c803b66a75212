// Package eventlog keeps the events of one replica on disk, and finds them again. It runs in every member.
//
// Apply appends events to a block in memory. A goroutine compresses full blocks, and appends them to segment files,
// with no sync. That is safe because Raft's log has the same changes: the files are synced before a snapshot
// lets go of that log, and a restart derives the rest again.
//
// Each event has the same sequence number on every replica. So a log knows exactly which events it lacks, whether
// a snapshot passed over them, the disk was full or a file is damaged, and can copy them from another replica.
// No failure here is ever returned to apply.
package eventlog

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/portd/portd/internal/wakeup"
	"github.com/portd/portd/raftfsm/event"
)

const (
	// maxUnwritten bounds the blocks that wait for the writer, at 8 MiB of full ones.
	maxUnwritten = 64
	// maxWriterWait is how long apply waits for a writer that is that far behind, before it lets events go.
	maxWriterWait = time.Second
)

// Log is the events of one replica. It is safe for concurrent use.
type Log struct {
	store *Store
	name  string
	dir   string

	mu sync.Mutex
	// head is the position of the replica's state. tail has the events from tailStart to there.
	head, tailStart event.Position
	tail            *strings.Builder
	index           index
	// unwritten are the blocks of the index that are still in memory, oldest first.
	unwritten []*block
	// stuck says that the writer has kept apply waiting, and has written nothing since.
	stuck    bool
	restored bool
	mending  mending

	// writing is held while blocks are encoded and written, which keeps them in order.
	writing sync.Mutex
	files   files
	// failing says that the last write has failed.
	failing atomic.Bool

	followers followers

	sealed, written chan struct{}
	closing         chan struct{}
	workers         sync.WaitGroup
}

// Restore tells the log that the replica's state was loaded from a snapshot.
func (l *Log) Restore(at event.Position) {
	if !l.restored {
		l.restored = true
		l.checkUnsynced(at.Count)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.seal()
	l.head, l.tailStart = at, at
	l.findGaps()
	l.seekGaps()
}

// Append takes the events of the entry that was applied last.
func (l *Log) Append(batch event.Batch) {
	l.mu.Lock()
	if len(batch.Data) == 0 || l.index.hasAll(batch.Before.Count, batch.After.Count) { // as when a restart applies it again
		l.seal()
		l.tailStart = batch.After
	} else {
		l.tail.Write(batch.Data)
	}
	l.head = batch.After
	if l.tail.Len() >= l.store.blockBytes {
		l.seal()
		l.tail.Grow(l.store.blockBytes + l.store.blockBytes/8) // it is busy, and will fill this one too
	}
	isBehind := len(l.unwritten) > maxUnwritten
	l.mu.Unlock()

	l.followers.noteEvents()
	if isBehind {
		l.awaitWriter()
	}
}

// seal turns the tail into a block. The caller holds l.mu.
func (l *Log) seal() {
	if l.tail.Len() == 0 {
		return
	}
	b := &block{header: header{Before: l.tailStart, After: l.head}, memory: event.Run(l.tail.String())}
	l.tail, l.tailStart = new(strings.Builder), l.head
	l.index.add(b)
	l.unwritten = append(l.unwritten, b)
	wakeup.Send(l.sealed)
}

// awaitWriter slows down an apply that outruns the writer, as a replay can. If the writer is stuck, the newest block is lost instead.
func (l *Log) awaitWriter() {
	timeout := time.After(l.store.writerWait)
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(l.unwritten) > maxUnwritten && !l.stuck {
		l.mu.Unlock()
		var stuck bool
		select {
		case <-l.written:
		case <-timeout:
			stuck = true
			l.noteWrite(errStuck)
		}
		l.mu.Lock()
		l.stuck = stuck
	}
	if len(l.unwritten) > maxUnwritten {
		l.lose(l.unwritten[len(l.unwritten)-1])
	}
}

// lose forgets a block that cannot be written. The caller holds l.mu.
func (l *Log) lose(b *block) {
	l.unwritten = slices.DeleteFunc(l.unwritten, func(other *block) bool { return other == b })
	l.index.remove(b)
	l.findGaps()
	l.seekGaps()
}

func (l *Log) writeLoop() {
	for {
		select {
		case <-l.sealed:
			l.writeSealed()
		case <-l.closing:
			return
		}
	}
}

// writeSealed writes the blocks that are sealed by now.
func (l *Log) writeSealed() {
	l.writing.Lock()
	defer l.writing.Unlock()
	l.mu.Lock()
	sealed := slices.Clone(l.unwritten)
	l.mu.Unlock()
	for _, b := range sealed {
		h, encoded := encodeBlock(b)
		stored, err := l.files.append(h, encoded)
		l.noteWrite(err)
		l.noteWritten(b, stored)
		wakeup.Send(l.written)
	}
}

// noteWrite takes the outcome of a write, and logs it if it differs from the last.
func (l *Log) noteWrite(err error) {
	switch wasFailing := l.failing.Swap(err != nil); {
	case err != nil && !wasFailing:
		l.store.config.Log.Error("cannot write the history, which will lack events; leases are not affected", "group", l.name, "error", err)
	case err == nil && wasFailing:
		l.store.config.Log.Info("the history is being written again", "group", l.name)
	}
}

// retryWriting finds out whether a failure has passed, as an idle group may have no block to write for hours.
func (l *Log) retryWriting() {
	l.writing.Lock()
	defer l.writing.Unlock()
	select {
	case <-l.closing: // its directory may be removed at any moment
	default:
		l.noteWrite(l.files.probe())
	}
}

// noteWritten replaces a block in memory by the one on disk, or if that is nil by a gap.
func (l *Log) noteWritten(b, stored *block) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stuck = false
	if stored == nil {
		l.lose(b)
		return
	}
	l.unwritten = slices.DeleteFunc(l.unwritten, func(other *block) bool { return other == b })
	l.index.add(stored)
	if len(l.mending.gaps) > 0 { // apply may have given the block up
		l.findGaps()
	}
}

func (l *Log) writeAll() {
	l.mu.Lock()
	l.seal()
	l.mu.Unlock()
	l.writeSealed()
}

// Sync puts all events so far on disk, as far as that can be done.
func (l *Log) Sync() {
	l.writeAll()
	if err := l.files.sync(); err != nil {
		l.noteWrite(err)
	}
}

// Head returns the position of the last event.
func (l *Log) Head() event.Position {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.head
}

// Close writes what is in memory. Call it once, after the last Append.
func (l *Log) Close() {
	close(l.closing)
	l.workers.Wait()
	l.Sync()
	l.store.forget(l)
	l.followers.dropIf(func(*subscription) bool { return true })
}

// tailSince returns the time of the first event that is in no block yet, if there is one.
func (l *Log) tailSince() (since time.Time, exists bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for raw := range event.Run(l.tail.String()).All() {
		return time.UnixMilli(raw.Time()), true
	}
	return since, false
}
