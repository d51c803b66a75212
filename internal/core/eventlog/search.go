package eventlog

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm/event"
)

// ErrMissing means that a search needed an event that the log lacks. [Log.Start] is then past that event.
var ErrMissing = errors.New("the log lacks an event")

// Search says which events are wanted.
type Search struct {
	// Filter must be normalized.
	Filter api.EventFilter
	// GrantedBy, if given, leaves out the ended leases that were granted later.
	GrantedBy time.Time
	// The events are those after After, up to Through.
	After, Through uint64
}

// Visitor is passed an event and its number, and returns whether to go on. It must not keep e, and
// a raw event that it keeps holds on to a whole block.
type Visitor func(number uint64, raw event.Raw, e *event.Event) bool

// Scan passes the events of a search to visit, in order. It returns the number of the last event that it looked at,
// which is short of Through if visit or ctx stopped it.
func (l *Log) Scan(ctx context.Context, search Search, visit Visitor) (reached uint64, _ error) {
	r := reader{log: l, Search: search, needs: needsOf(&search.Filter)}
	defer r.close()
	for reached = search.After; reached < search.Through && ctx.Err() == nil; {
		b := l.following(reached)
		if b == nil {
			return reached, ErrMissing
		}
		next, goOn, err := r.scanBlock(b, reached, min(b.After.Count, search.Through), visit)
		if reached = next; !goOn {
			return reached, err
		}
	}
	return reached, nil
}

// ScanBack is like Scan, but starts with the newest event. It reports whether it came to an end before ctx did.
func (l *Log) ScanBack(ctx context.Context, search Search, visit func(number uint64, raw event.Raw) bool) (finished bool, _ error) {
	r := reader{log: l, Search: search, needs: needsOf(&search.Filter)}
	defer r.close()
	type match struct {
		number uint64
		raw    event.Raw
	}
	for through := search.Through; through > search.After; {
		if ctx.Err() != nil {
			return false, nil
		}
		b := l.following(through - 1)
		if b == nil {
			return false, ErrMissing
		}
		var matches []match
		after := max(b.Before.Count, search.After)
		if _, _, err := r.scanBlock(b, after, through, func(number uint64, raw event.Raw, _ *event.Event) bool {
			matches = append(matches, match{number, raw})
			return true
		}); err != nil {
			return false, err
		}
		for _, m := range slices.Backward(matches) {
			if !visit(m.number, m.raw) {
				return true, nil
			}
		}
		through = after
	}
	return true, nil
}

// following returns the block that has the event after the given one, or nil. The tail counts as a block.
func (l *Log) following(count uint64) *block {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.tailStart.Count <= count && count < l.head.Count {
		return &block{header: header{Before: l.tailStart, After: l.head}, memory: event.Run(l.tail.String())}
	}
	return l.index.following(count)
}

// reader is one search. It keeps the file of the last block open.
type reader struct {
	log *Log
	Search
	needs  []need
	file   *os.File
	buffer []byte
	event  event.Event
}

func (r *reader) close() {
	if r.file != nil {
		_ = r.file.Close() // it was only read
		r.file = nil
	}
}

func (r *reader) scanBlock(b *block, after, through uint64, visit Visitor) (reached uint64, goOn bool, _ error) {
	events, err := r.eventsOf(b)
	if err != nil {
		return after, false, r.log.explain(b, err)
	}
	number := b.Before.Count
	for raw := range events.All() {
		number++
		if number <= after {
			continue
		}
		if number > through {
			break
		}
		r.event.Read(raw)
		if r.event.Matches(&r.Filter) && r.isGrantedInTime(r.event.GrantedAt) && !visit(number, raw, &r.event) {
			return number, false, nil
		}
	}
	return through, true, nil
}

func (r *reader) isGrantedInTime(at int64) bool {
	return r.GrantedBy.IsZero() || at <= r.GrantedBy.UnixMilli()
}

// eventsOf returns no events for a block that has no match.
func (r *reader) eventsOf(b *block) (event.Run, error) {
	since, until := r.Filter.Since, r.Filter.Until
	switch {
	case b.segment == nil:
		return b.memory, nil
	case !since.IsZero() && b.Latest < since.UnixMilli(), !until.IsZero() && b.Earliest > until.UnixMilli(), !r.isGrantedInTime(b.EarliestGrant):
		return "", nil
	}
	filter, err := r.read(b, int64(headerBytes), b.FilterBytes, b.FilterSum)
	if err != nil || !mayMeet(filter, r.needs) {
		return "", err
	}
	compressed, err := r.read(b, int64(headerBytes)+int64(b.FilterBytes), b.EventBytes, b.EventSum)
	if err != nil {
		return "", err
	}
	events, err := decompressor().DecodeAll(compressed, nil)
	return event.Run(events), err
}

// read returns a part of a block, which the next read overwrites.
func (r *reader) read(b *block, offset int64, length, sum uint32) (_ []byte, err error) {
	if r.file == nil || r.file.Name() != b.segment.path {
		r.close()
		if r.file, err = os.Open(b.segment.path); err != nil {
			return nil, err
		}
	}
	r.buffer = slices.Grow(r.buffer[:0], int(length))[:length]
	if _, err := r.file.ReadAt(r.buffer, b.offset+offset); err != nil {
		return nil, err
	}
	if crc32.Checksum(r.buffer, castagnoli) != sum {
		return nil, errChecksum
	}
	return r.buffer, nil
}

// explain returns ErrMissing for a block that is damaged or has just been dropped, and makes a gap of the former.
// Any other failure, such as a lack of descriptors, may pass.
func (l *Log) explain(b *block, err error) error {
	if !errors.Is(err, errChecksum) && !errors.Is(err, io.EOF) && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.EIO) {
		return fmt.Errorf("read the history: %w", err)
	}
	l.discard(b, err)
	return ErrMissing
}

// discard makes a gap of a block that cannot be read, unless it has been dropped.
func (l *Log) discard(b *block, cause error) {
	l.mu.Lock()
	wasKept := l.index.remove(b)
	if wasKept {
		l.findGaps()
		l.seekGaps()
	}
	l.mu.Unlock()
	if wasKept {
		l.store.noteDamage(b.segment.path, cause)
		b.void()
	}
}

// checkUnsynced forgets the blocks after an event that a power cut has torn, so that the replay of Raft's log writes them again.
func (l *Log) checkUnsynced(count uint64) {
	l.mu.Lock()
	blocks := slices.Clone(l.index.blocks[l.index.firstAfter(count):])
	l.mu.Unlock()
	for _, b := range blocks {
		if _, _, err := readBlocks([]*block{b}); err != nil {
			l.discard(b, err)
		}
	}
}
