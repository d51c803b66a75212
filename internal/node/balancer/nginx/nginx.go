// Package nginx is the balancer provider that runs its own nginx. It runs inside portd
// balancer, on a user's machine.
//
// A service becomes a site, which holds only numbers and parsed addresses, so no
// user's text reaches a directive. One goroutine takes all the changes that are
// waiting, and serves them with one reload. What cannot be served is left out,
// and is an error of its own service alone.
package nginx

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/node/balancer/resolve"
)

// Workers is the recommended number of concurrent calls. Calls only wait for a reload, so more
// of them at once means fewer reloads.
const Workers = 1024

// The defaults of a Config.
const (
	DefaultDrain = time.Hour
	// defaultKeptWorkers leaves room for a reload's new workers, as nginx can have only 1,024 processes.
	defaultKeptWorkers = 512
)

// checkEvery is how soon an nginx that has died, or lacks workers, gets another try.
const checkEvery = time.Second

// Config describes a provider.
type Config struct {
	// Program is nginx. The default is the one on the PATH, or in /usr/sbin.
	Program string
	// Dir holds the configuration, the state and the logs.
	Dir string
	// Bind is where a service without a loadBalancerIP listens.
	Bind netip.Addr
	// Drain is how long after a reload the old workers keep their connections.
	Drain time.Duration
	// KeptWorkers is how many worker processes may outlast a reload. The oldest end first.
	KeptWorkers int
	Log         *slog.Logger
}

// Provider serves services with nginx.
type Provider struct {
	Config
	lock      *flock.Flock
	inherited []api.Service
	resolver  *resolve.Resolver

	changes         chan change
	closing, closed chan struct{}

	// These belong to the goroutine that takes the changes.
	process *process
	state   state
}

// change gives a name a site, or with nil takes it away.
type change struct {
	name string
	site *site
	done chan<- outcome
}

// outcome is the result of a change for its site.
type outcome struct {
	// applied is false if nginx goes on as before.
	applied bool
	// listening says that it has at least one of its ports.
	listening bool
	err       error
}

// Open serves what was last served from the directory, with the nginx that still runs there or a new one.
func Open(config Config) (_ *Provider, err error) {
	if config.Dir, err = filepath.Abs(config.Dir); err != nil {
		return nil, err
	}
	config.Drain = cmp.Or(config.Drain, DefaultDrain)
	config.KeptWorkers = cmp.Or(config.KeptWorkers, defaultKeptWorkers)
	if err := (listener{api.TCP, netip.AddrPortFrom(config.Bind, 0)}).probe(); err != nil {
		return nil, fmt.Errorf("cannot listen on %v: %w", config.Bind, err)
	}
	p := &Provider{
		Config: config, lock: flock.New(filepath.Join(config.Dir, "balancer.lock")), resolver: resolve.New(),
		changes: make(chan change, Workers), closing: make(chan struct{}), closed: make(chan struct{}),
	}
	if p.process, err = newProcess(p.Program, p.Dir); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(p.Dir, 0o750); err != nil {
		return nil, err
	}
	if locked, err := p.lock.TryLock(); err != nil {
		return nil, err
	} else if !locked {
		return nil, fmt.Errorf("another balancer uses %s", p.Dir)
	}
	if err := p.takeOver(); err != nil {
		return nil, errors.Join(err, p.lock.Unlock())
	}
	go p.work()
	return p, nil
}

func (p *Provider) takeOver() (err error) {
	if p.state, err = loadState(p.Dir); err != nil {
		p.Log.Warn("cannot read what was served before, and starts empty", "error", err)
	}
	for name, site := range p.state.Sites {
		p.inherited = append(p.inherited, api.Service{Name: name, UID: site.UID})
	}
	if _, err = p.serve(p.state.Sites); err != nil && p.process.alive() {
		p.Log.Warn("cannot take over the running nginx, and replaces it", "error", err)
		if err = p.process.stop(); err == nil {
			_, err = p.serve(p.state.Sites)
		}
	}
	return err
}

// Inherited returns the name and UID of each service that was served from the directory before.
func (p *Provider) Inherited() []api.Service { return p.inherited }

// Close stops nginx. The next provider in the directory serves the same again.
func (p *Provider) Close() error {
	close(p.closing)
	<-p.closed
	return errors.Join(p.process.stop(), p.lock.Unlock())
}

// Ensure serves as much of a service as can be, and fails for the rest.
func (p *Provider) Ensure(ctx context.Context, service api.Service) ([]api.Ingress, error) {
	site, leftOut := p.siteOf(ctx, service)
	result := p.submit(ctx, service.Name, &site)
	err := errors.Join(result.err, leftOut)
	switch {
	case !result.applied:
		return nil, err
	case !result.listening:
		return []api.Ingress{}, err
	case site.Ports[0].Listener.At.Addr().IsUnspecified():
		host, hostErr := os.Hostname()
		return []api.Ingress{{Hostname: host}}, errors.Join(err, hostErr)
	default:
		return []api.Ingress{{IP: site.Ports[0].Listener.At.Addr().String()}}, err
	}
}

// Update is Ensure, as nginx only takes whole configurations.
func (p *Provider) Update(ctx context.Context, service api.Service) error {
	_, err := p.Ensure(ctx, service)
	return err
}

// Delete closes a service's listeners. Its open TCP connections go on.
func (p *Provider) Delete(ctx context.Context, service api.Service) error {
	return p.submit(ctx, service.Name, nil).err
}

func (p *Provider) submit(ctx context.Context, name string, site *site) outcome {
	// A site that was made while the context ended may lack addresses.
	if err := ctx.Err(); err != nil {
		return outcome{err: err}
	}
	done := make(chan outcome, 1)
	select {
	case p.changes <- change{name, site, done}:
	case <-ctx.Done():
	}
	select {
	case result := <-done:
		return result
	case <-ctx.Done():
		return outcome{err: ctx.Err()}
	}
}
