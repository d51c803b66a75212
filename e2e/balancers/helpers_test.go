package balancers

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/portd/portd/api"
	"github.com/portd/portd/client"
	"github.com/portd/portd/internal/portdtest"
)

const (
	ensured = "EnsuredLoadBalancer"
	updated = "UpdatedLoadBalancer"
	deleted = "DeletedLoadBalancer"
	failed  = "SyncLoadBalancerFailed"
)

func must[A any](answer A, err error) func(testing.TB) A { return portdtest.Must(answer, err) }

// fleet is a cluster and a client of it.
type fleet struct {
	*client.Client
	t       *testing.T
	members portdtest.Cluster
	addrs   []string
}

// serve makes the test parallel, and gives it a cluster of one.
func serve(t *testing.T) fleet {
	t.Helper()
	t.Parallel()
	return fleetOf(t, portdtest.Cluster{portdtest.Serve(t, "--shards", "2")})
}

func fleetOf(t *testing.T, members portdtest.Cluster) fleet {
	f := fleet{t: t, members: members}
	for _, m := range members {
		f.addrs = append(f.addrs, m.Addr)
	}
	f.Client = must(client.New(client.Config{Addrs: f.addrs, RetryFor: portdtest.Patience}))(t)
	return f
}

func (f fleet) node(name, patch string) {
	f.t.Helper()
	must(f.PatchNode(f.t.Context(), name, []byte(patch)))(f.t)
}

// put makes a LoadBalancer service with one port, unless it says otherwise.
func (f fleet) put(service api.Service) api.Service {
	f.t.Helper()
	if service.Type == "" {
		service.Type = api.LoadBalancer
	}
	if service.Ports == nil {
		service.Ports = []api.ServicePort{{Port: 80}}
	}
	return must(f.PutService(f.t.Context(), service))(f.t)
}

func (f fleet) patch(name, patch string) {
	f.t.Helper()
	must(f.PatchService(f.t.Context(), name, []byte(patch)))(f.t)
}

func (f fleet) get(name string) api.Service {
	f.t.Helper()
	return must(f.Service(f.t.Context(), name))(f.t)
}

func (f fleet) remove(name string) {
	f.t.Helper()
	must(f.DeleteService(f.t.Context(), name))(f.t)
}

// awaitEvent returns a service once its last event has a reason.
func (f fleet) awaitEvent(name, reason string) (service api.Service) {
	f.t.Helper()
	portdtest.Eventually(f.t, func() error {
		if service = f.get(name); lastEvent(service).Reason != reason {
			return fmt.Errorf("%s has the events %v, want %s last", name, service.Events, reason)
		}
		return nil
	})
	return service
}

func lastEvent(service api.Service) api.Event {
	if len(service.Events) == 0 {
		return api.Event{}
	}
	return service.Events[len(service.Events)-1]
}

func (f fleet) awaitGone(name string) {
	f.t.Helper()
	portdtest.Eventually(f.t, func() error {
		if service, err := f.Service(f.t.Context(), name); !errors.Is(err, api.ErrNotFound) {
			return errors.Join(fmt.Errorf("%s is still %+v", name, service), err)
		}
		return nil
	})
}

// awaitServers returns a set's servers once so many of them are in a state.
func (f fleet) awaitServers(set string, state api.ServerState, count int) (servers []api.Server) {
	f.t.Helper()
	awaitEqual(f.t, "the number of "+string(state)+" servers", count, func() int {
		servers = must(f.ServerPage(f.t.Context(), set, api.ServerFilter{State: state}, api.Page{}))(f.t).Items
		return len(servers)
	})
	return servers
}

func (f fleet) setState(server api.Server, state api.ServerState) {
	f.t.Helper()
	must(f.ChangeServer(f.t.Context(), server.Set, server.Name, api.ServerChange{State: state}))(f.t)
}

// command starts portd balancer.
func (f fleet) command(args ...string) *portdtest.Process {
	f.t.Helper()
	return portdtest.Command{Args: slices.Concat([]string{"balancer", "--addr", f.addrs[0]}, args)}.Start(f.t)
}

func awaitEqual[T any](t *testing.T, what string, want T, read func() T) {
	t.Helper()
	portdtest.Eventually(t, func() error {
		if got := read(); !cmp.Equal(got, want, cmpopts.EquateEmpty()) {
			return fmt.Errorf("%s: got %v, want %v", what, got, want)
		}
		return nil
	})
}
