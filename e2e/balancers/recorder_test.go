package balancers

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/client"
	"github.com/portd/portd/internal/node/balancer"
	"github.com/portd/portd/internal/portdtest"
)

var recordedIngress = []api.Ingress{{IP: "192.0.2.1"}}

// recorder is a provider that records its calls, each as "ensure web".
type recorder struct {
	fleet
	stop func()

	mu    sync.Mutex
	calls []string
	// made has the service that each balancer was last given.
	made  map[string]api.Service
	busy  map[string]bool
	hooks map[string]func(api.Service) error
}

// record runs a balancer in this process. It retries quickly.
func (f fleet) record(config balancer.Config) *recorder {
	r := &recorder{fleet: f, made: map[string]api.Service{}, busy: map[string]bool{}, hooks: map[string]func(api.Service) error{}}
	if config.Client == nil {
		config.Client = must(client.New(client.Config{Addrs: f.addrs, RetryFor: -1}))(f.t)
	}
	config.Provider, config.Retry, config.Log = r, 10*time.Millisecond, slog.New(slog.NewTextHandler(f.t.Output(), nil))
	ctx, cancel := context.WithCancel(f.t.Context())
	var running sync.WaitGroup
	running.Go(func() { balancer.Run(ctx, config) })
	r.stop = func() { cancel(); running.Wait() }
	f.t.Cleanup(r.stop)
	return r
}

func (r *recorder) Ensure(_ context.Context, service api.Service) ([]api.Ingress, error) {
	if err := r.call("ensure", service); err != nil {
		return nil, err
	}
	return recordedIngress, nil
}

func (r *recorder) Update(_ context.Context, service api.Service) error {
	return r.call("update", service)
}

func (r *recorder) Delete(_ context.Context, service api.Service) error {
	return r.call("delete", service)
}

func (r *recorder) call(kind string, service api.Service) (err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	call := kind + " " + service.Name
	if r.busy[service.Name] {
		r.t.Errorf("%s came during another call", call)
	}
	if old, ok := r.made[service.Name]; ok && old.UID != service.UID {
		r.t.Errorf("%s came for a new uid before the old one's delete", call)
	}
	if hook := r.hooks[call]; hook != nil {
		r.busy[service.Name] = true
		r.mu.Unlock()
		err = hook(service)
		r.mu.Lock()
		r.busy[service.Name] = false
	}
	if r.calls = append(r.calls, call); err == nil {
		if r.made[service.Name] = service; kind == "delete" {
			delete(r.made, service.Name)
		}
	}
	return err
}

// on runs hook in each such call, and makes its error the call's.
func (r *recorder) on(call string, hook func(api.Service) error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.hooks[call] = hook
}

// during causes a call, and does something while that is under way.
func (r *recorder) during(call string, cause, meanwhile func()) {
	r.t.Helper()
	begun, done := make(chan struct{}), make(chan struct{})
	defer close(done)
	r.on(call, func(api.Service) error {
		r.on(call, nil)
		close(begun)
		<-done
		return nil
	})
	cause()
	select {
	case <-begun:
	case <-time.After(portdtest.Patience):
		r.t.Fatalf("%s never came", call)
	}
	meanwhile()
}

func (r *recorder) count(call string) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(slices.DeleteFunc(slices.Clone(r.calls), func(c string) bool { return c != call }))
}

// nodesOf returns the nodes of a balancer's backends, or "none" if there is no balancer.
func (r *recorder) nodesOf(name string) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	service, ok := r.made[name]
	if !ok {
		return "none"
	}
	var nodes []string
	for _, backend := range service.Status.Backends {
		nodes = append(nodes, backend.Node)
	}
	return strings.Join(nodes, " ")
}

// expect checks the calls since the last check, in any order.
func (r *recorder) expect(after string, want ...string) {
	r.t.Helper()
	portdtest.Eventually(r.t, func() error {
		if i := slices.IndexFunc(want, func(call string) bool { return r.count(call) == 0 }); i >= 0 {
			return fmt.Errorf("after %s there was no %s", after, want[i])
		}
		return nil
	})
	r.catchUp()
	r.mu.Lock()
	got := slices.DeleteFunc(r.calls, func(call string) bool { return strings.HasSuffix(call, " marker") })
	r.calls = nil
	r.mu.Unlock()
	portdtest.Equal(r.t, "the calls after "+after, slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)))
}

// catchUp returns once the balancer has read the services and nodes as they are
// now, which it shows by ensuring a service that has just changed.
func (r *recorder) catchUp() {
	r.t.Helper()
	mark := time.Now().String()
	r.put(api.Service{Name: "marker", ExternalTrafficPolicy: api.TrafficLocal, Annotations: map[string]string{"mark": mark}})
	awaitEqual(r.t, "the mark", mark, func() string {
		r.mu.Lock()
		defer r.mu.Unlock()
		return r.made["marker"].Annotations["mark"]
	})
}
