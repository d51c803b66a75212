package load

import (
	"errors"
	"fmt"
	"slices"
	"sync"
)

// ErrDoubleGrant means that two leases held one port of a node at once.
var ErrDoubleGrant = errors.New("port held twice")

func doubleGrant(holder, grant Lease) error {
	return fmt.Errorf("%w: %s was granted port %d while lease %d held it",
		ErrDoubleGrant, grant, grant.Port, holder.ID)
}

// A ledger lists, by node, the leases that are certainly held: their grant has
// been answered and their free has not been sent. A server may reissue a port
// as soon as it applies the free, and that grant's answer can overtake the
// free's, so waiting for the free's answer would accuse a correct server.
type ledger struct {
	accounts []account
	lenient  bool // track the leases, but let double grants pass
}

// An account holds a handful of leases, so a scan beats a map.
type account struct {
	mu       sync.Mutex
	holdings []holding
}

type holding struct {
	Lease
	since instant
}

func newLedger(nodes int, lenient bool) *ledger {
	const usualHoldings = 16
	accounts := make([]account, nodes)
	for i := range accounts {
		accounts[i].holdings = make([]holding, 0, usualHoldings)
	}
	return &ledger{accounts: accounts, lenient: lenient}
}

func (l *ledger) clash(a, b Lease) bool {
	return a.Port == b.Port && a.Node == b.Node && !l.lenient
}

// enter records a lease whose grant has been answered, and fails if another
// has its port.
func (l *ledger) enter(grant Lease, answered instant) error {
	a := &l.accounts[grant.Node]
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, h := range a.holdings {
		if l.clash(h.Lease, grant) {
			return doubleGrant(h.Lease, grant)
		}
	}
	a.holdings = append(a.holdings, holding{grant, answered})
	return nil
}

// checkTransient vets a lease that one request both granted and freed. When in
// that request it lived is unknown, so only a lease that has been held since
// before the request was sent is sure to have overlapped it.
func (l *ledger) checkTransient(grant Lease, sent instant) error {
	a := &l.accounts[grant.Node]
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, h := range a.holdings {
		if l.clash(h.Lease, grant) && h.since < sent {
			return doubleGrant(h.Lease, grant)
		}
	}
	return nil
}

// remove forgets a lease whose free is about to be sent.
func (l *ledger) remove(lease Lease) {
	a := &l.accounts[lease.Node]
	a.mu.Lock()
	defer a.mu.Unlock()
	a.holdings = slices.DeleteFunc(a.holdings, func(h holding) bool { return h.ID == lease.ID })
}
