package client

import (
	"context"
	"sync"

	"github.com/portd/portd/api"
)

// leaseKey names a lease. Its node is normalized.
type leaseKey struct{ node, id string }

// lateWrites keeps the calls for one lease in order.
//
// A lone call that gives up closes its connection, and its member then drops the write. A batch
// stays open for its other calls, so such a write may yet be applied. If it were an allocate, a
// free that was meant to undo it could overtake it, and the lease would leak.
type lateWrites struct {
	// batches has a *lateWrite by leaseKey. It is nearly always empty.
	batches sync.Map
}

// lateWrite is a call that has given up, in a batch that is still open.
type lateWrite struct{ ended chan struct{} }

// add notes that a write to a lease may be applied until batchEnded is closed.
func (l *lateWrites) add(key leaseKey, batchEnded <-chan struct{}) {
	write := &lateWrite{ended: make(chan struct{})}
	earlier, hasEarlier := l.batches.Swap(key, write)
	go func() {
		if hasEarlier {
			<-earlier.(*lateWrite).ended
		}
		<-batchEnded
		l.batches.CompareAndDelete(key, write)
		close(write.ended)
	}()
}

// await returns once no earlier write to a lease is in an open batch.
func (l *lateWrites) await(ctx context.Context, key leaseKey) error {
	write, found := l.batches.Load(key)
	if !found {
		return nil
	}
	select {
	case <-write.(*lateWrite).ended:
		return nil
	case <-ctx.Done():
		return &unanswered{api.ErrUnavailable, ctx.Err()}
	}
}
