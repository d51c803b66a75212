package e2e

import (
	"fmt"
	"maps"
	"sync"
	"testing"

	"github.com/portd/portd/api"
)

// ledger is what a cluster has promised its clients. Ids must never be reused.
// It is safe for concurrent use.
type ledger struct {
	t  *testing.T
	mu sync.Mutex
	// held has the answered allocates that no answered free has ended.
	held map[string]api.Lease
	// inDoubt has the ids whose last request is unanswered.
	inDoubt map[string]bool
	serials map[grant]string
	// highest is each node's top serial; floor is that as of the last audit.
	highest, floor map[string]uint64
	answers        int
}

type grant struct {
	node   string
	serial uint64
}

func newLedger(t *testing.T) *ledger {
	return &ledger{
		t:       t,
		held:    map[string]api.Lease{},
		inDoubt: map[string]bool{},
		serials: map[grant]string{},
		highest: map[string]uint64{},
	}
}

func (l *ledger) sending(id string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.inDoubt[id] = true
}

func (l *ledger) granted(lease api.Lease) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.hold(lease)
	delete(l.inDoubt, lease.ID)
	l.answers++
}

func (l *ledger) hold(lease api.Lease) {
	key := grant{lease.Node, lease.Serial}
	if other, taken := l.serials[key]; taken {
		l.t.Errorf("%s and %s both got serial %d on %s", other, lease.ID, lease.Serial, lease.Node)
	}
	if floor := l.floor[lease.Node]; lease.Serial <= floor {
		l.t.Errorf("%s got serial %d on %s, which had reached %d before the restart", lease.ID, lease.Serial, lease.Node, floor)
	}
	l.serials[key], l.held[lease.ID] = lease.ID, lease
	l.highest[lease.Node] = max(l.highest[lease.Node], lease.Serial)
}

func (l *ledger) freed(id string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.held, id)
	delete(l.inDoubt, id)
	l.answers++
}

func (l *ledger) answered() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.answers
}

// audit compares the cluster's leases with the promises, while no client runs.
// A request in doubt may have gone either way, and is settled as it did.
func (l *ledger) audit(leases []api.Lease) {
	l.t.Helper()
	listed, holders := map[string]api.Lease{}, map[string]string{}
	for _, lease := range leases {
		listed[lease.ID] = lease
		port := fmt.Sprint(lease.Node, ":", lease.Ports[0].HostPort)
		if other, taken := holders[port]; taken {
			l.t.Errorf("%s and %s both hold %s", other, lease.ID, port)
		}
		holders[port] = lease.ID
	}
	for id := range l.inDoubt {
		if lease, there := listed[id]; !there {
			delete(l.held, id)
		} else if _, known := l.held[id]; !known {
			l.hold(lease)
		}
	}
	clear(l.inDoubt)
	l.floor = maps.Clone(l.highest)
	equal(l.t, "the leases after the restart", listed, l.held)
}
