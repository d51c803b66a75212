package balancers

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/client"
	"github.com/portd/portd/internal/node/balancer"
	"github.com/portd/portd/internal/portdtest"
)

func TestOnlyLoadBalancersOfTheClassAreServed(t *testing.T) {
	r := serve(t).record(balancer.Config{})
	others := []api.Service{{Name: "ports", Type: api.NodePort}, {Name: "inner", Type: api.ClusterIP}, {Name: "cloud", LoadBalancerClass: "cloud"}}
	for _, service := range others {
		r.put(service)
	}
	r.put(api.Service{Name: "web"})
	r.expect("their creation", "ensure web")
	web := r.awaitEvent("web", ensured)
	portdtest.Equal(t, "the ingress", web.Status.Ingress, recordedIngress)
	portdtest.Equal(t, "the finalizer", web.Finalizer, true)

	r.node("n1", `{"address":"10.0.0.1"}`)
	r.expect("a new node", "update web")
	r.awaitEvent("web", updated)
	for _, service := range others {
		if got := r.get(service.Name); got.Finalizer || len(got.Events) > 0 {
			t.Errorf("the balancer touched %+v", got)
		}
		r.remove(service.Name)
	}
	r.expect("their deletion")
}

func TestANodeCallsTheServicesWhoseBackendsItAlters(t *testing.T) {
	r := serve(t).record(balancer.Config{})
	r.node("n1", `{"address":"10.0.0.1"}`)
	r.put(api.Service{Name: "cluster"})
	r.put(api.Service{Name: "local", ExternalTrafficPolicy: api.TrafficLocal})
	r.expect("their creation", "ensure cluster", "ensure local")

	both, cluster, local := []string{"update cluster", "update local"}, []string{"update cluster"}, []string{"update local"}
	for _, c := range []struct {
		patch          string
		calls          []string
		cluster, local string
	}{
		{`{}`, nil, "n1", "n1"},
		{`{"address":"10.0.0.2"}`, both, "n1 n2", "n1 n2"},
		{`{"address":"10.0.0.3"}`, both, "n1 n2", "n1 n2"},
		{`{"cordoned":true}`, nil, "n1 n2", "n1 n2"},
		{`{"labels":{"zone":"eu"}}`, nil, "n1 n2", "n1 n2"},
		{`{"ready":false}`, cluster, "n1", "n1 n2"},
		{`{"address":"10.0.0.2"}`, local, "n1", "n1 n2"},
		{`{"draining":true}`, local, "n1", "n1"},
		{`{"ready":true}`, nil, "n1", "n1"},
		{`{"draining":false}`, both, "n1 n2", "n1 n2"},
		{`{"excludeFromBalancers":true}`, both, "n1", "n1"},
		{`{"address":"10.0.0.4"}`, nil, "n1", "n1"},
		{`{"excludeFromBalancers":false}`, both, "n1 n2", "n1 n2"},
		{`{"heartbeatTTL":"1h"}`, nil, "n1 n2", "n1 n2"},
	} {
		r.node("n2", c.patch)
		r.expect(c.patch, c.calls...)
		portdtest.Equal(t, "the backends after "+c.patch, []string{r.nodesOf("cluster"), r.nodesOf("local")}, []string{c.cluster, c.local})
	}
	must(r.Heartbeat(t.Context(), "n2"))(t)
	must(r.members[0].Allocate("n2", "game", api.Port{}))(t)
	r.expect("a heartbeat and a lease")
	r.node("n2", `{"heartbeatTTL":"1s"}`)
	r.expect("a missed heartbeat", cluster...)
	must(r.ForceDeleteNode(t.Context(), "n2"))(t)
	r.expect("the deletion of a node that is not ready", local...)
	must(r.DeleteNode(t.Context(), "n1"))(t)
	r.expect("the deletion of a node", both...)
	r.node("n3", `{"address":"10.0.0.3"}`)
	r.expect("a new node", both...)
}

func TestWhichFieldsCauseAnEnsure(t *testing.T) {
	r := serve(t).record(balancer.Config{})
	r.node("n1", `{"address":"10.0.0.1"}`)
	r.put(api.Service{Name: "web"})
	r.expect("its creation", "ensure web")
	for _, patch := range []string{
		`{"ports":[{"port":81}]}`,
		`{"ports":[{"port":81,"protocol":"UDP"}]}`,
		`{"ports":[{"port":81,"protocol":"UDP","name":"game"}]}`,
		`{"ports":[{"port":81,"protocol":"UDP","name":"game","nodePort":4000}]}`,
		`{"loadBalancerSourceRanges":["10.0.0.0/8"]}`,
		`{"sessionAffinity":"ClientIP"}`,
		`{"loadBalancerIP":"192.0.2.9"}`,
		`{"externalIPs":["192.0.2.10"]}`,
		`{"annotations":{"tier":"gold"}}`,
		`{"externalTrafficPolicy":"Local"}`,
		`{"healthCheckNodePort":4001}`,
	} {
		r.patch("web", patch)
		r.expect(patch, "ensure web")
	}
	for _, patch := range []string{`{"labels":{"team":"a"}}`, `{"sessionAffinity":"ClientIP"}`} {
		r.patch("web", patch)
		r.expect(patch)
	}
}

func TestTheBalancerGoesBeforeTheFinalizer(t *testing.T) {
	r := serve(t).record(balancer.Config{})
	for name, patch := range map[string]string{"retyped": `{"type":"NodePort"}`, "reclassed": `{"loadBalancerClass":"cloud"}`, "deleted": ""} {
		r.during("ensure "+name, func() { r.put(api.Service{Name: name}) }, func() {
			portdtest.Equal(t, "the finalizer during the ensure", r.get(name).Finalizer, true)
		})
		r.awaitEvent(name, ensured)
		r.during("delete "+name, func() {
			if patch == "" {
				r.remove(name)
			} else {
				r.patch(name, patch)
			}
		}, func() {
			r.catchUp()
			portdtest.Equal(t, "the finalizer during the delete", r.get(name).Finalizer, true)
		})
		if patch == "" {
			r.awaitGone(name)
		} else if left := r.awaitEvent(name, deleted); left.Finalizer || len(left.Status.Ingress) > 0 {
			t.Errorf("the balancer left %+v", left)
		}
		r.expect("being "+name, "ensure "+name, "delete "+name)
	}
}

func TestAServiceMovesBetweenClasses(t *testing.T) {
	f := serve(t)
	first, second := f.record(balancer.Config{}), f.record(balancer.Config{Class: "cloud"})
	f.put(api.Service{Name: "web"})
	f.awaitEvent("web", ensured)
	first.during("delete web", func() { f.patch("web", `{"loadBalancerClass":"cloud"}`) }, func() {
		awaitEqual(t, "the ensures", 2, func() int { return lastEvent(f.get("web")).Count })
	})
	web := f.awaitEvent("web", deleted)
	portdtest.Equal(t, "the finalizers", web.FinalizerClasses, []string{"cloud"})
	portdtest.Equal(t, "the ingress", web.Status.Ingress, recordedIngress)
	portdtest.Equal(t, "the backends", []string{first.nodesOf("web"), second.nodesOf("web")}, []string{"none", ""})
}

func TestAServiceThatVanishesLosesItsBalancer(t *testing.T) {
	r := serve(t).record(balancer.Config{})
	// The worker is kept busy, so that it sees only the new uid. The recorder checks the order.
	r.during("ensure web", func() { r.put(api.Service{Name: "web"}) }, func() {
		must(r.ForceDeleteService(t.Context(), "web"))(t)
		r.put(api.Service{Name: "web"})
		r.catchUp()
	})
	portdtest.Equal(t, "the events", len(r.awaitEvent("web", ensured).Events), 1)
	r.expect("a new uid", "ensure web", "delete web", "ensure web")

	must(r.ForceDeleteService(t.Context(), "web"))(t)
	r.expect("a forced deletion", "delete web")
}

func TestAChangeDuringASlowEnsureIsNotLost(t *testing.T) {
	r := serve(t).record(balancer.Config{})
	r.during("ensure web", func() { r.put(api.Service{Name: "web"}) }, func() {
		r.node("n1", `{"address":"10.0.0.1"}`)
		r.node("n2", `{"address":"10.0.0.2"}`)
		r.catchUp()
	})
	r.expect("two new nodes", "ensure web", "update web")
	portdtest.Equal(t, "the backends", r.nodesOf("web"), "n1 n2")
}

func TestCallsAreBounded(t *testing.T) {
	r := serve(t).record(balancer.Config{Workers: 2})
	r.during("ensure a", func() { r.put(api.Service{Name: "a"}) }, func() {
		r.during("ensure b", func() { r.put(api.Service{Name: "b"}) }, func() {
			for _, name := range []string{"c", "d"} {
				r.put(api.Service{Name: name})
				awaitEqual(t, "the finalizer", true, func() bool { return r.get(name).Finalizer })
			}
			portdtest.Equal(t, "the calls beyond the bound", r.count("ensure c"), 0)
		})
	})
	r.expect("the slow calls", "ensure a", "ensure b", "ensure c", "ensure d")
}

func TestAFailingServiceIsRetriedAlone(t *testing.T) {
	r := serve(t).record(balancer.Config{})
	r.put(api.Service{Name: "good"})
	r.expect("its creation", "ensure good")
	for _, c := range []struct {
		call, reason string
		cause        func()
		beside       []string
	}{
		{"ensure", ensured, func() { r.put(api.Service{Name: "bad"}) }, nil},
		{"update", updated, func() { r.node("n1", `{"address":"10.0.0.1"}`) }, []string{"update good"}},
		{"delete", deleted, func() { r.patch("bad", `{"type":"NodePort"}`) }, nil},
	} {
		call, tries := c.call+" bad", 0
		r.on(call, func(api.Service) error {
			if tries++; tries <= 3 {
				return errors.New("no \xff quota")
			}
			return nil
		})
		c.cause()
		events := r.awaitEvent("bad", c.reason).Events
		r.expect("three failures", append(c.beside, call, call, call, call)...)
		warning := events[len(events)-2]
		portdtest.Equal(t, "the warning", warning,
			api.Event{Type: api.Warning, Reason: failed, Message: "cannot " + c.call + " the balancer: no \uFFFD quota", Count: 3, LastAt: warning.LastAt})
	}
}

func TestAServiceFollowsItsSet(t *testing.T) {
	r := serve(t).record(balancer.Config{})
	r.node("n1", `{"address":"10.0.0.1"}`)
	r.put(api.Service{Name: "web", Set: "lobby"})
	r.expect("a service without its set", "ensure web")

	must(r.PutSet(t.Context(), api.Set{Name: "lobby", Replicas: new(2), Template: &api.Template{Ports: []api.Port{{}}}}))(t)
	servers := r.awaitServers("lobby", api.ServerStarting, 2)
	r.setState(servers[0], api.ServerReady)
	r.expect("a ready server", "update web")
	must(r.Claim(t.Context(), api.ClaimRequest{Sets: []string{"lobby"}}))(t)
	r.node("n2", `{"address":"10.0.0.2"}`)
	r.expect("a claim, and a node without servers")
	r.setState(servers[1], api.ServerReady)
	r.expect("another ready server", "update web")
	portdtest.Equal(t, "the backends", r.nodesOf("web"), "n1 n1")
	r.node("n1", `{"excludeFromBalancers":true}`)
	r.expect("the exclusion of their node", "update web")
}

// tap lets a test count and hold up a balancer's requests.
type tap struct {
	reports atomic.Int64
	// lists, if set, holds up each answer with the services until it is closed.
	lists atomic.Pointer[chan struct{}]
}

func (f fleet) tapped(tap *tap) *client.Client {
	return must(client.New(client.Config{Addrs: f.addrs, RetryFor: -1, HTTPClient: &http.Client{Transport: tap}}))(f.t)
}

func (t *tap) RoundTrip(request *http.Request) (*http.Response, error) {
	if strings.HasSuffix(request.URL.Path, "/web/report") {
		t.reports.Add(1)
	}
	response, err := http.DefaultTransport.RoundTrip(request)
	if gate := t.lists.Load(); gate != nil && request.URL.Path == "/v1/services" {
		select {
		case <-*gate:
		case <-request.Context().Done():
		}
	}
	return response, err
}

func TestAResyncAndARestartWriteNothing(t *testing.T) {
	f, tap := serve(t), &tap{}
	f.put(api.Service{Name: "web"})
	for range 2 {
		r := f.record(balancer.Config{Client: f.tapped(tap), Resync: 10 * time.Millisecond})
		portdtest.Eventually(t, func() error {
			if ensures := r.count("ensure web"); ensures < 5 {
				return fmt.Errorf("only %d ensures", ensures)
			}
			return nil
		})
		r.stop()
		portdtest.Equal(t, "the reports, of the finalizer and the first ensure", tap.reports.Load(), 2)
	}
}

func TestAStaleListRepeatsNothing(t *testing.T) {
	f, tap := serve(t), &tap{}
	r := f.record(balancer.Config{Client: f.tapped(tap)})
	// In each round the balancer gets no list after its call, while nodes keep waking it.
	for i, c := range []struct {
		call, reason string
		cause        func()
		reports      int64
	}{
		{"ensure web", ensured, func() { f.put(api.Service{Name: "web"}) }, 2},
		{"delete web", deleted, func() { f.patch("web", `{"type":"NodePort"}`) }, 3},
	} {
		r.catchUp()
		gate := make(chan struct{})
		r.during(c.call, c.cause, func() { tap.lists.Store(&gate) })
		f.awaitEvent("web", c.reason)
		// Only the marker has this node.
		f.node("n1", fmt.Sprintf(`{"address":"10.0.0.%d","ready":false}`, i+1))
		awaitEqual(t, "the updates of the marker", 1, func() int { return r.count("update marker") })
		close(gate)
		r.expect("a stale list", c.call)
		portdtest.Equal(t, "the reports", tap.reports.Load(), c.reports)
	}
}
