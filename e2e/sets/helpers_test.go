package sets

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"golang.org/x/sync/errgroup"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func TestMain(m *testing.M) { portdtest.RunCrowded(m, 3) }

// fleet is a cluster as its users see it. Methods that return an error are safe
// on any goroutine; the others fail the test, and belong on its own.
type fleet struct {
	t       *testing.T
	members portdtest.Cluster
}

// serve makes the test parallel, and gives it a cluster of one with the given nodes.
func serve(t *testing.T, nodes ...string) fleet {
	t.Helper()
	t.Parallel()
	f := fleet{t, portdtest.Cluster{portdtest.Serve(t)}}
	for _, node := range nodes {
		f.patchNode(node, fmt.Sprintf(`{"address":"%s.example"}`, node))
	}
	return f
}

// call tries any member until one answers, one way or the other.
func call[A any](f fleet, method, path, body string) (A, error) {
	for deadline := time.Now().Add(portdtest.Patience); ; time.Sleep(20 * time.Millisecond) {
		answer, err := portdtest.Call[A](f.members[rand.N(len(f.members))].Client, method, path, body)
		_, refused := errors.AsType[*api.Error](err)
		if err == nil || refused && !portdtest.Unanswered(err) || time.Now().After(deadline) {
			return answer, err
		}
	}
}

func must[A any](f fleet, method, path, body string) A {
	f.t.Helper()
	return portdtest.Must(call[A](f, method, path, body))(f.t)
}

func (f fleet) try(method, path, body string) error {
	return portdtest.ErrorOf(call[struct{}](f, method, path, body))
}

// text returns an answer as it was spelled.
func (f fleet) text(method, path, body string) string {
	f.t.Helper()
	return string(must[json.RawMessage](f, method, path, body))
}

// refuses wants a request to fail with a code, for the given field or for none.
func (f fleet) refuses(code api.Code, field, method, path, body string) {
	f.t.Helper()
	if err := f.try(method, path, body); !errors.Is(err, code) || api.AsError(err).Field != field {
		f.t.Errorf("%s %s %.200s: got %#v, want %s for the field %q", method, path, body, err, code, field)
	}
}

func (f fleet) patchNode(name, patch string) {
	f.t.Helper()
	f.text("PATCH", "/v1/nodes/"+name, patch)
}

func (f fleet) virtualNodes() int {
	f.t.Helper()
	nodes := must[api.List[api.Node]](f, "GET", "/v1/nodes", "").Items
	return len(slices.DeleteFunc(nodes, func(node api.Node) bool { return !node.Status.Virtual }))
}

// put creates or replaces a set, whose servers have one port unless the fields have a template.
func (f fleet) put(set string, replicas int, fields ...string) api.Set {
	f.t.Helper()
	if !strings.Contains(strings.Join(fields, ""), `"template"`) {
		fields = append(fields, `"template":{"ports":[{}]}`)
	}
	return must[api.Set](f, "PUT", "/v1/sets/"+set, fmt.Sprintf(`{"replicas":%d,%s}`, replicas, strings.Join(fields, ",")))
}

// warm puts a new set, reports its servers Ready, and returns them.
func (f fleet) warm(set string, replicas int, fields ...string) []api.Server {
	f.t.Helper()
	f.put(set, replicas, fields...)
	servers := f.await(set, tally{"Starting": replicas})
	f.reportAll(servers, `{"state":"Ready"}`)
	return f.servers(set, "")
}

func (f fleet) set(name string) api.Set {
	f.t.Helper()
	return must[api.Set](f, "GET", "/v1/sets/"+name, "")
}

func (f fleet) scale(set string, replicas int) {
	f.t.Helper()
	f.text("PATCH", "/v1/sets/"+set, fmt.Sprintf(`{"replicas":%d}`, replicas))
}

func (f fleet) servers(set, query string) []api.Server {
	f.t.Helper()
	return must[api.List[api.Server]](f, "GET", "/v1/sets/"+set+"/servers?"+query, "").Items
}

func pathOf(s api.Server) string { return "/v1/sets/" + s.Set + "/servers/" + s.Name }

func leaseIDOf(s api.Server) string { return "set/" + s.Set + "/" + s.Name }

func (f fleet) reread(s api.Server) api.Server {
	f.t.Helper()
	return must[api.Server](f, "GET", pathOf(s), "")
}

func (f fleet) report(s api.Server, change string) api.Server {
	f.t.Helper()
	return must[api.Server](f, "POST", pathOf(s), change)
}

func (f fleet) reportAll(servers []api.Server, change string) {
	f.t.Helper()
	var reports errgroup.Group
	reports.SetLimit(32)
	for _, s := range servers {
		reports.Go(func() error { return f.try("POST", pathOf(s), change) })
	}
	portdtest.NoError(f.t, reports.Wait())
}

// release makes an Allocated server Ready again.
func (f fleet) release(s api.Server) {
	f.t.Helper()
	f.report(s, fmt.Sprintf(`{"state":"Ready","ifVersion":%q}`, f.reread(s).Version))
}

func (f fleet) claim(body string) api.Server {
	f.t.Helper()
	return must[api.Server](f, "POST", "/v1/claim", body)
}

func (f fleet) findsNone(claim string) {
	f.t.Helper()
	f.refuses(api.ErrNoServerReady, "", "POST", "/v1/claim", claim)
}

func (f fleet) leases(query string) []api.Lease {
	f.t.Helper()
	return must[api.List[api.Lease]](f, "GET", "/v1/leases?"+query, "").Items
}

func (f fleet) free(s api.Server) {
	f.t.Helper()
	f.text("POST", "/v1/free", fmt.Sprintf(`{"node":%q,"id":%q}`, s.Node, leaseIDOf(s)))
}

// tally counts servers by state, or by node.
type tally map[string]int

func tallyOf(servers []api.Server, key func(api.Server) string) tally {
	counts := tally{}
	for _, s := range servers {
		counts[key(s)]++
	}
	return counts
}

func byState(s api.Server) string { return string(s.State) }
func byNode(s api.Server) string  { return s.Node }
func byName(s api.Server) string  { return s.Name }

// await returns the servers of a set, once their states are as wanted.
func (f fleet) await(set string, want tally) (servers []api.Server) {
	f.t.Helper()
	eventually(f.t, "the states in "+set, want, func() tally {
		servers = f.servers(set, "")
		return tallyOf(servers, byState)
	})
	return servers
}

func (f fleet) awaitState(s api.Server, want api.ServerState) {
	f.t.Helper()
	eventually(f.t, "the state of "+s.Name, want, func() api.ServerState { return f.reread(s).State })
}

func (f fleet) awaitGone(path string) {
	f.t.Helper()
	eventually(f.t, "the absence of "+path, true, func() bool { return errors.Is(f.try("GET", path, ""), api.ErrNotFound) })
}

// awaitRemoved returns a server as it stays readable once it has been removed.
func (f fleet) awaitRemoved(s api.Server) api.Server {
	f.t.Helper()
	eventually(f.t, "that "+s.Name+" has been removed", true, func() bool { return !f.reread(s).RemovedAt.IsZero() })
	return f.reread(s)
}

// awaitOneToOne waits until each server of the sets has a lease that agrees with it, and there is no other.
func (f fleet) awaitOneToOne(sets ...string) {
	f.t.Helper()
	type holding struct {
		Node     string
		Ports    []api.Port
		Stopping bool
	}
	eventually(f.t, "the difference of servers and leases", "", func() string {
		servers, leases := map[string][]holding{}, map[string][]holding{}
		for _, set := range sets {
			for _, s := range f.servers(set, "") {
				servers[leaseIDOf(s)] = []holding{{s.Node, s.Ports, s.State == api.ServerShutdown}}
			}
		}
		for _, lease := range f.leases("") {
			if strings.HasPrefix(lease.Node, "virtual-") {
				lease.Node = ""
			}
			leases[lease.ID] = append(leases[lease.ID], holding{lease.Node, lease.Ports, lease.Stopping})
		}
		return cmp.Diff(servers, leases)
	})
}

func eventually[T any](t *testing.T, what string, want T, read func() T) {
	t.Helper()
	portdtest.Eventually(t, func() error {
		if got := read(); !cmp.Equal(got, want, cmpopts.EquateEmpty()) {
			return fmt.Errorf("%s is %+v, want %+v", what, got, want)
		}
		return nil
	})
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	portdtest.Equal(t, what, got, want)
}

func notBefore(t *testing.T, what string, since time.Time, least time.Duration) {
	t.Helper()
	if took := time.Since(since); took < least {
		t.Errorf("%s came after %v, want at least %v", what, took, least)
	}
}

func namesOf(servers ...api.Server) []string {
	return slices.Sorted(maps.Keys(tallyOf(servers, byName)))
}

func eventsOf(set api.Set) (events []string) {
	for _, e := range set.Events {
		events = append(events, fmt.Sprintf("%s %s x%d: %s", e.Type, e.Reason, e.Count, e.Message))
	}
	return events
}
