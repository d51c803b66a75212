package shard

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/portd/portd/internal/tick"
)

const (
	// stallLimit is how long a write may take before the replica steps aside.
	stallLimit = 2 * time.Second
	// hangLimit is how long it may take before the replica gives up.
	hangLimit = 30 * time.Second
)

var errStalled = errors.New("the disk has stalled")

// disk watches the writes to the log of one replica.
//
// The first failure is final. After a failed fsync the kernel may have dropped
// the pages, and a later one that succeeds proves nothing about them.
type disk struct {
	dir string
	// onFailure is called once. It must not block.
	onFailure func(error)

	// The two files are written side by side, so that appends go on during a bolt transaction.
	journal, bolt fileWrites
	failure       atomic.Pointer[error]
}

// fileWrites makes the writes to one file take turns.
type fileWrites struct {
	mu sync.Mutex
	// busySince is when the write in progress began, or nil.
	busySince atomic.Pointer[time.Time]
}

func (d *disk) writeJournal(transaction func() error) error { return d.write(&d.journal, transaction) }

func (d *disk) writeBolt(transaction func() error) error { return d.write(&d.bolt, transaction) }

func (d *disk) write(file *fileWrites, transaction func() error) error {
	file.mu.Lock()
	defer file.mu.Unlock()
	if failure := d.failure.Load(); failure != nil {
		return *failure
	}
	file.busySince.Store(new(time.Now()))
	defer file.busySince.Store(nil)
	if err := transaction(); err != nil {
		return d.fail(err)
	}
	return nil
}

func (d *disk) fail(cause error) error {
	failure := fmt.Errorf("the disk is full or failing: write in %s: %w", d.dir, cause)
	if d.failure.CompareAndSwap(nil, &failure) && d.onFailure != nil {
		d.onFailure(failure)
	}
	return failure
}

func (d *disk) busyFor() time.Duration { return max(d.journal.busyFor(), d.bolt.busyFor()) }

func (f *fileWrites) busyFor() time.Duration {
	if since := f.busySince.Load(); since != nil {
		return time.Since(*since)
	}
	return 0
}

// trouble returns an error while the disk has failed or stalled.
func (d *disk) trouble() error {
	if failure := d.failure.Load(); failure != nil {
		return *failure
	}
	if d.busyFor() > stallLimit {
		return errStalled
	}
	return nil
}

// watchdogLoop turns a write that never returns into a failure.
func (s *Shard) watchdogLoop() {
	for s.pause(tick.Until(time.Second)) {
		if s.store.disk.busyFor() > hangLimit {
			_ = s.store.disk.fail(fmt.Errorf("no answer for %v", hangLimit))
		}
	}
}
