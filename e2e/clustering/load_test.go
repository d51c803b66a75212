package clustering

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

const (
	clients = 4
	// loadNodes is enough to reach every shard, and never to fill a range.
	loadNodes = 64
	// keepEvery is how many leases are granted for each one that is not freed.
	// It shares no factor with loadNodes, so that every node keeps some.
	keepEvery = 3
	// pause follows each lease and each failure, so that the clients leave the cores to the cluster.
	pause = 10 * time.Millisecond
)

// ledger puts load on a cluster, and records what that has promised. Its
// clients repeat each request until it is answered, so none stays in doubt.
type ledger struct {
	t             *testing.T
	started, done atomic.Int64

	mu       sync.Mutex
	kept     map[string]api.Lease // by id
	setbacks []error
}

func newLedger(t *testing.T) *ledger { return &ledger{t: t, kept: map[string]api.Lease{}} }

// during runs action under a load that goes through the given members, and
// reaches every node before and after. It returns why requests had to be repeated.
func (l *ledger) during(through portdtest.Cluster, action func()) (setbacks []error) {
	l.t.Helper()
	l.setbacks = nil
	ctx, abandon := context.WithTimeout(l.t.Context(), 5*portdtest.Patience)
	var finishing atomic.Bool
	var running sync.WaitGroup
	defer running.Wait()
	defer abandon()
	for range clients {
		running.Go(func() {
			for !finishing.Load() && ctx.Err() == nil {
				n := l.started.Add(1)
				if err := l.cycle(ctx, through[int(n)%len(through)].Client, n); err != nil {
					l.t.Errorf("lease %d: %v", n, err)
					abandon()
				}
				l.done.Add(1)
				time.Sleep(pause)
			}
		})
	}
	l.awaitRound(ctx)
	action()
	l.awaitRound(ctx)
	finishing.Store(true)
	running.Wait()
	return l.setbacks
}

// fill grants some leases on every shard.
func (l *ledger) fill(through ...*portdtest.Member) {
	l.t.Helper()
	l.during(through, func() {})
}

func (l *ledger) awaitRound(ctx context.Context) {
	l.t.Helper()
	goal := l.started.Load() + loadNodes
	portdtest.Eventually(l.t, func() error {
		portdtest.NoError(l.t, ctx.Err())
		if l.done.Load() < goal {
			return errors.New("the load is not being answered")
		}
		return nil
	})
}

// cycle allocates a lease, and keeps or frees it.
func (l *ledger) cycle(ctx context.Context, client *portdtest.Client, n int64) error {
	node, id := fmt.Sprint("node-", n%loadNodes), fmt.Sprint("lease-", n)
	var lease api.Lease
	_, err := l.repeat(ctx, func() (err error) {
		lease, err = client.Allocate(node, id, api.Port{})
		return err
	})
	if err != nil {
		return err
	}
	if n%keepEvery == 0 {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.kept[id] = lease
		return nil
	}

	var freed bool
	repeated, err := l.repeat(ctx, func() (err error) {
		freed, err = client.FreeWith(api.FreeRequest{Node: node, ID: id, Serial: &lease.Serial})
		return err
	})
	if err == nil && !freed && !repeated {
		return errors.New("it was granted, and gone before it was freed")
	}
	return err
}

func (l *ledger) repeat(ctx context.Context, request func() error) (repeated bool, _ error) {
	for ; ; repeated = true {
		err := request()
		if _, refused := errors.AsType[*api.Error](err); err == nil || refused && !portdtest.Unanswered(err) || ctx.Err() != nil {
			return repeated, err
		}
		l.mu.Lock()
		l.setbacks = append(l.setbacks, err)
		l.mu.Unlock()
		time.Sleep(pause)
	}
}

// promised returns the leases that have been granted for good so far.
func (l *ledger) promised() map[string]api.Lease {
	l.mu.Lock()
	defer l.mu.Unlock()
	return maps.Clone(l.kept)
}

// audit wants each member to list exactly what was promised, and the replicas to agree.
func (l *ledger) audit(members ...*portdtest.Member) {
	l.t.Helper()
	for _, m := range members {
		portdtest.Equal(l.t, "the leases at "+m.Addr, leasesAt(l.t, m, ""), l.promised())
	}
	verify(l.t, members[0])
}
