// Package balancer implements portd balancer, the controller that keeps a load balancer up to
// date for each service of one class. It runs on a user's machine, and talks to the cluster
// through the client.
//
// Feeds watch the services, the nodes' standings and the servers of sets. Each service has a
// worker, which compares those with its record of what it has done, and takes the one step that
// [decide] returns. The finalizer is set before the provider creates anything, and cleared
// after the provider has removed it, so a balancer can be killed between any two steps.
package balancer

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/portd/portd/api"
	"github.com/portd/portd/client"
	"github.com/portd/portd/internal/wakeup"
)

// Provider makes load balancers. It is called for several services at once, but
// never twice at once for one name. Any call may be a repeat of an earlier one.
type Provider interface {
	// Ensure creates or corrects the balancer of a service, whose status has the backends. A
	// non-nil ingress is used even with an error, for a balancer that works in part.
	Ensure(ctx context.Context, service api.Service) ([]api.Ingress, error)
	// Update is called instead if only the backends have changed.
	Update(ctx context.Context, service api.Service) error
	// Delete removes the balancer, if there is one.
	Delete(ctx context.Context, service api.Service) error
}

// FlowKeeper is a Provider that keeps a flow on its backend after that has left the service.
type FlowKeeper interface {
	// EndFlows ends the flows of a service that go to anything but the running nodes and servers,
	// of which only the names are given. It follows each Ensure and Update, and Update is also
	// called if only those have changed.
	EndFlows(ctx context.Context, service api.Service, running []api.Backend) error
	// SetsWithFlows returns, in order, the sets on whose servers a service may have flows. It may be called at any time.
	SetsWithFlows(service string) []string
}

// The defaults of a Config.
const (
	DefaultWorkers = 16
	DefaultResync  = 10 * time.Minute
	DefaultRetry   = 5 * time.Second
)

// reporters bounds the concurrent reports to portd. It is separate from Workers, so that
// reports never wait for the provider.
const reporters = 32

// Config describes a balancer.
type Config struct {
	// Client need not retry, as the balancer does.
	Client   *client.Client
	Class    string
	Provider Provider
	// Inherited has the names and UIDs of the services that the provider already serves. The
	// balancers of those that no longer exist are deleted. The UID decides, so a name may be shortened.
	Inherited []api.Service
	// Workers bounds the concurrent calls of the provider.
	Workers int
	// Resync is how long after one ensure the next comes, even if nothing has changed.
	Resync time.Duration
	// Retry is the pause after a first failure. It doubles with each further one.
	Retry time.Duration
	Log   *slog.Logger
}

type balancer struct {
	Config
	// flows is the provider if that is a FlowKeeper, or else nil.
	flows          FlowKeeper
	calls, reports *semaphore.Weighted
	running        sync.WaitGroup
	// lastWarning is when a failed request to portd was last logged, in Unix seconds.
	lastWarning atomic.Int64

	services *feed[api.Service]
	nodes    *feed[api.Standing]

	mu      sync.Mutex
	sets    map[string]*setFeed
	workers map[string]*worker
}

// Run works until the context ends, and leaves the balancers as they are. It
// waits for a cluster that is down.
func Run(ctx context.Context, config Config) {
	b := &balancer{Config: config, sets: map[string]*setFeed{}, workers: map[string]*worker{}}
	b.flows, _ = b.Provider.(FlowKeeper)
	b.Resync, b.Retry = cmp.Or(b.Resync, DefaultResync), cmp.Or(b.Retry, DefaultRetry)
	b.calls, b.reports = semaphore.NewWeighted(int64(cmp.Or(b.Workers, DefaultWorkers))), semaphore.NewWeighted(reporters)
	b.nodes = newFeed("the nodes", b.Client.StandingPage, slices.Equal)
	b.services = newFeed("the services", b.Client.ServicePage, nil)

	b.running.Go(func() { b.nodes.watch(ctx, b.warn, b.wake) })
	b.services.watch(ctx, b.warn, func() { b.assign(ctx) })
	b.running.Wait()
}

// assign gives a worker to each service that concerns this class.
func (b *balancer) assign(ctx context.Context) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.Inherited != nil {
		names := map[string]string{}
		for _, service := range b.services.latest().items {
			names[service.UID] = service.Name
		}
		for _, service := range b.Inherited {
			service.Name = cmp.Or(names[service.UID], service.Name)
			b.startWorker(ctx, service.Name, record{given: &service})
		}
		b.Inherited = nil
	}
	for _, service := range b.services.latest().items {
		if b.concerns(&service) && b.workers[service.Name] == nil {
			var known record
			if b.holds(&service) {
				// An earlier run may have made its balancer, which a forced deletion must not leave behind.
				known.given = new(service)
			}
			b.startWorker(ctx, service.Name, known)
		}
	}
	for _, w := range b.workers {
		wakeup.Send(w.woken)
	}
}

func (b *balancer) startWorker(ctx context.Context, name string, known record) {
	w := &worker{balancer: b, name: name, record: known, woken: make(chan struct{}, 1), deriver: deriver{withRunning: b.flows != nil}}
	b.workers[name] = w
	b.running.Go(func() { w.run(ctx) })
}

// retire removes a worker and returns true, unless it has been woken for a list that it has not seen.
func (b *balancer) retire(w *worker) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(w.woken) > 0 {
		return false
	}
	delete(b.workers, w.name)
	return true
}

// wake wakes all workers.
func (b *balancer) wake() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, w := range b.workers {
		wakeup.Send(w.woken)
	}
}

func (b *balancer) concerns(service *api.Service) bool {
	return service.WantsBalancer(b.Class) || b.holds(service)
}

func (b *balancer) holds(service *api.Service) bool {
	return slices.Contains(service.FinalizerClasses, b.Class)
}

// warningSeconds is the least time between two warnings, so that an outage does not log a line
// for every service and try.
const warningSeconds = 10

func (b *balancer) warn(what string, err error) {
	now := time.Now().Unix()
	last := b.lastWarning.Load()
	if now-last >= warningSeconds && b.lastWarning.CompareAndSwap(last, now) {
		b.Log.Warn("cannot "+what+", and will try again", "error", err)
	}
}

// named finds a service in a list, or returns nil.
func named(services []api.Service, name string) *api.Service {
	if i, found := slices.BinarySearchFunc(services, name, func(s api.Service, name string) int { return cmp.Compare(s.Name, name) }); found {
		return &services[i]
	}
	return nil
}
