// Package nftables is the balancer provider that has the kernel translate addresses. It runs
// inside portd balancer, on a user's Linux machine, and writes one table with the program nft.
//
// Rules see only the first packet of a flow. Connection tracking then keeps the flow on its
// backend, so to end a flow the provider deletes its entry there. The table records which server
// or node each flow's target belongs to, and is all that the next provider needs to know.
//
// One goroutine takes all the changes that are waiting, and serves them together. A script
// holds only numbers, parsed addresses and the results of [plainText], so no user's text can
// become a rule.
package nftables

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/node/balancer/resolve"
)

// Workers is the recommended number of concurrent calls. Calls only wait for a transaction, so
// more of them at once means fewer transactions.
const Workers = 1024

// Config describes a provider.
type Config struct {
	Class string
	// Bind is where a service without a loadBalancerIP is reached.
	Bind netip.Addr
	// Resync is how often the table is written anew, if another program has changed any table.
	Resync time.Duration
	Log    *slog.Logger
}

// Provider serves services by address translation.
type Provider struct {
	Config
	lock      net.PacketConn
	inherited []api.Service
	resolver  *resolve.Resolver

	changes         chan *change
	closing, closed chan struct{}

	// sets has the answers of SetsWithFlows, by [shortName].
	sets   map[string][]string
	setsMu sync.Mutex

	// These belong to the goroutine that takes the changes.
	table *table
	// blocked has the last change of each service that wants a listener of another.
	blocked map[string]*change
}

// Open takes over the table of the class, or creates it.
func Open(config Config) (_ *Provider, err error) {
	p := &Provider{
		Config: config, resolver: resolve.New(), sets: map[string][]string{}, blocked: map[string]*change{},
		changes: make(chan *change, Workers), closing: make(chan struct{}), closed: make(chan struct{}),
	}
	kernel, err := openKernel()
	if err != nil {
		return nil, errors.Join(err, checkForwarding(p.Bind))
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, kernel.close())
		}
	}()
	if err := checkForwarding(p.Bind); err != nil {
		return nil, err
	}
	if err := checkAddress(p.Bind); err != nil {
		return nil, fmt.Errorf("cannot serve at %v: %w; give --bind an address of this machine", p.Bind, err)
	}
	name := tableName(p.Class)
	// An abstract socket has the same scope as the table: one network namespace.
	p.lock, err = net.ListenPacket("unixgram", fmt.Sprintf("@portd-balancer/%x", sha256.Sum256([]byte(name))))
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("another balancer uses the table %s; stop it, or give this one another --class", name)
	} else if err != nil {
		return nil, err
	}
	if p.table, err = openTable(name, kernel); err != nil {
		return nil, errors.Join(err, p.lock.Close())
	}
	for name, routes := range p.table.services {
		p.noteSets(name)
		for _, r := range routes {
			p.inherited = append(p.inherited, api.Service{Name: name, UID: r.uid})
			break
		}
	}
	go p.work()
	return p, nil
}

// Inherited returns the UID and name of each service that the table had. A long name is shortened.
func (p *Provider) Inherited() []api.Service { return p.inherited }

// Close leaves the table as it is, so that traffic goes on.
func (p *Provider) Close() error {
	close(p.closing)
	<-p.closed
	return errors.Join(p.table.kernel.close(), p.lock.Close())
}

// Ensure serves as much of a service as can be, and fails for the rest. The flows of a backend
// that has left go on, unless another server now has its port.
func (p *Provider) Ensure(ctx context.Context, service api.Service) ([]api.Ingress, error) {
	ip, wanted, leftOut := p.routesOf(ctx, service)
	if wanted == nil {
		// A failure that may pass must not end the service's flows.
		return nil, leftOut
	}
	result := p.submit(ctx, &change{service: shortName(service.Name), wanted: wanted})
	err := errors.Join(result.err, leftOut)
	switch {
	case !result.applied:
		return nil, err
	case !result.listening:
		return []api.Ingress{}, err
	case ip.IsUnspecified():
		host, hostErr := os.Hostname()
		return []api.Ingress{{Hostname: host}}, errors.Join(err, hostErr)
	default:
		return []api.Ingress{{IP: ip.String()}}, err
	}
}

// Update is Ensure, which writes only what differs.
func (p *Provider) Update(ctx context.Context, service api.Service) error {
	_, err := p.Ensure(ctx, service)
	return err
}

// EndFlows ends the flows of a service that go to anything but the running nodes and servers.
func (p *Provider) EndFlows(ctx context.Context, service api.Service, running []api.Backend) error {
	holders := make(map[holder]bool, len(running))
	for _, backend := range running {
		if backend.Server != "" {
			holders[serverHolder(backend.Node, backend.Server)] = true
			continue
		}
		for _, port := range service.Ports {
			holders[nodeHolder(backend.Node, port.NodePort)] = true
		}
	}
	return p.submit(ctx, &change{service: shortName(service.Name), running: holders}).err
}

// SetsWithFlows returns, in order, the sets on whose servers a service may have flows.
func (p *Provider) SetsWithFlows(service string) []string {
	name := shortName(service)
	p.setsMu.Lock()
	defer p.setsMu.Unlock()
	return p.sets[name]
}

// Delete removes a service's rules, and ends its flows.
func (p *Provider) Delete(ctx context.Context, service api.Service) error {
	return p.submit(ctx, &change{service: shortName(service.Name)}).err
}

func (p *Provider) submit(ctx context.Context, c *change) outcome {
	// Routes that were made while the context ended may lack addresses.
	if err := ctx.Err(); err != nil {
		return outcome{err: err}
	}
	c.done = make(chan outcome, 1)
	select {
	case p.changes <- c:
	case <-ctx.Done():
	}
	select {
	case result := <-c.done:
		return result
	case <-ctx.Done():
		return outcome{err: ctx.Err()}
	}
}
