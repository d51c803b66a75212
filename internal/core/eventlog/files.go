package eventlog

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/portd/portd/internal/durable"
	"github.com/portd/portd/raftfsm/event"
)

const (
	segmentSuffix = ".events"
	probeName     = "probe"
	// droppedName is that of an empty file, which has the position of the last event that was dropped.
	droppedName = "dropped-%d-%d"
)

// segment is one file of blocks. The oldest events are dropped a segment at a time. All but path is guarded by the store's lock.
type segment struct {
	path string
	size int64
	last event.Position
	// earliest and latest bound the times of its events.
	earliest, latest int64
	unsynced         bool
}

func (s *segment) extend(h *header) *block {
	if s.size == 0 {
		s.earliest = h.Earliest
	}
	b := &block{header: *h, segment: s, offset: s.size}
	s.size, s.last, s.latest = s.size+h.size(), h.After, max(s.latest, h.Latest)
	return b
}

// files are the segments of a log. They are guarded by the store's lock, as a write to one log may drop from another.
type files struct {
	log *Log
	// segments are in the order of their last events. active is the one that new blocks are appended to, or nil.
	segments []*segment
	active   *segment
	// marker is the path of the file that droppedName names, if there is one.
	marker string
}

// load reads the headers of the blocks. It deletes nothing that it cannot read: that goes with its age.
func (f *files) load() error {
	entries, err := os.ReadDir(f.log.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		path := filepath.Join(f.log.dir, entry.Name())
		var dropped event.Position
		if _, notMarker := fmt.Sscanf(entry.Name(), droppedName, &dropped.Count, &dropped.Time); notMarker == nil {
			f.marker = path
			f.log.index.dropThrough(dropped)
		} else if strings.HasSuffix(path, segmentSuffix) {
			if err := f.loadSegment(path); err != nil {
				f.log.store.noteDamage(path, err)
			}
		}
	}
	f.sort()
	return err
}

func (f *files) loadSegment(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	// A crash may have come before its sync.
	s := &segment{path: path, unsynced: true}
	f.segments = append(f.segments, s)
	defer func() {
		s.size = info.Size()
		f.log.store.used += s.size
	}()
	for data := make([]byte, headerBytes); s.size < info.Size(); {
		if _, err := file.ReadAt(data, s.size); err != nil {
			return err
		}
		h, err := decodeHeader(data)
		if err == nil && s.size+h.size() > info.Size() {
			err = io.ErrUnexpectedEOF
		}
		if err != nil {
			return err
		}
		if b := s.extend(&h); !h.Void {
			f.log.index.add(b)
		}
	}
	return nil
}

// void marks a damaged block in its file, if that can be done. Otherwise the next start finds the damage again.
func (b *block) void() {
	file, err := os.OpenFile(b.segment.path, os.O_WRONLY, 0)
	if err != nil {
		return
	}
	defer file.Close()
	h := b.header
	h.Void = true
	if info, err := file.Stat(); err == nil && info.Size() >= b.offset+b.size() {
		_, _ = file.WriteAt(h.encode(), b.offset)
		_ = file.Sync()
	}
}

func (f *files) sort() {
	slices.SortFunc(f.segments, func(a, b *segment) int { return cmp.Compare(a.last.Count, b.last.Count) })
}

// append writes a block to the active segment.
func (f *files) append(h header, encoded []byte) (*block, error) {
	store := f.log.store
	store.mu.Lock()
	defer store.mu.Unlock()
	if err := store.makeRoom(int64(len(encoded))); err != nil {
		return nil, err
	}
	if s := f.active; s != nil && s.size < store.segmentBytes && h.Latest-s.earliest < store.segmentSpan.Milliseconds() {
		if blocks, err := f.write(s, []header{h}, encoded); err == nil {
			return blocks[0], nil
		}
	}
	f.active = nil
	blocks, err := f.create([]header{h}, encoded)
	if err != nil {
		return nil, err
	}
	f.active = blocks[0].segment
	return blocks[0], nil
}

// probe writes and syncs a file as large as a block can be, and removes it again.
func (f *files) probe() error {
	store := f.log.store
	store.mu.Lock()
	err := store.makeRoom(int64(store.blockBytes))
	store.mu.Unlock()
	if err := errors.Join(err, f.makeDir()); err != nil {
		return err
	}
	path := filepath.Join(f.log.dir, probeName)
	return cmp.Or(os.WriteFile(path, make([]byte, store.blockBytes), 0o600), durable.Sync(path), os.Remove(path))
}

// makeDir makes no parent, as that is gone only if the replica has been deleted.
func (f *files) makeDir() error {
	if err := os.Mkdir(f.log.dir, 0o700); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// create writes blocks to a new segment.
func (f *files) create(headers []header, encoded []byte) ([]*block, error) {
	if err := f.makeDir(); err != nil {
		return nil, err
	}
	file, err := os.CreateTemp(f.log.dir, fmt.Sprintf("%020d-*%s", headers[0].Before.Count+1, segmentSuffix))
	if err != nil {
		return nil, err
	}
	s := &segment{path: file.Name()}
	blocks, err := f.write(s, headers, encoded)
	if err := errors.Join(err, file.Close()); err != nil {
		f.log.store.used -= s.size
		return nil, errors.Join(err, os.Remove(s.path))
	}
	f.segments = append(f.segments, s)
	f.sort()
	return blocks, nil
}

// write appends blocks to a segment. After a failure the segment has none of them.
func (f *files) write(s *segment, headers []header, encoded []byte) (blocks []*block, _ error) {
	file, err := os.OpenFile(s.path, os.O_WRONLY, 0)
	if err != nil {
		return nil, err
	}
	_, err = file.WriteAt(encoded, s.size)
	if err := errors.Join(err, file.Close()); err != nil {
		return nil, errors.Join(err, os.Truncate(s.path, s.size))
	}
	for i := range headers {
		blocks = append(blocks, s.extend(&headers[i]))
	}
	s.unsynced = true
	f.log.store.used += int64(len(encoded))
	return blocks, nil
}

func (f *files) sync() (err error) {
	var paths []string
	f.log.store.mu.Lock()
	for _, s := range f.segments {
		if s.unsynced {
			paths, s.unsynced = append(paths, s.path), false
		}
	}
	f.log.store.mu.Unlock()
	if len(paths) == 0 {
		return nil
	}
	for _, path := range append(paths, f.log.dir, filepath.Dir(f.log.dir)) {
		if failure := durable.Sync(path); !errors.Is(failure, fs.ErrNotExist) { // it may have been dropped since
			err = errors.Join(err, failure)
		}
	}
	return err
}

// dropOldest deletes the first segment. The caller holds the store's lock.
func (f *files) dropOldest() error {
	s, l := f.segments[0], f.log
	f.segments = slices.Delete(f.segments, 0, 1)
	if f.active == s {
		f.active = nil
	}
	l.store.used -= s.size

	l.mu.Lock()
	l.index.dropThrough(s.last)
	l.findGaps()
	dropped := l.index.dropped
	l.mu.Unlock()

	err := os.Remove(s.path)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	// Without the marker, a restart would take what was dropped for a gap, and ask the other replicas for it.
	marker := filepath.Join(l.dir, fmt.Sprintf(droppedName, dropped.Count, dropped.Time))
	if os.Rename(f.marker, marker) != nil {
		err = errors.Join(err, os.WriteFile(marker, nil, 0o600))
	}
	f.marker = marker
	return err
}
