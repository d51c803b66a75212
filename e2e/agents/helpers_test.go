package agents

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

const (
	second = api.Duration(time.Second)
	// forever outlasts any test.
	forever = api.Duration(time.Hour)

	onePort     = `{"ports":[{}]}`
	overflowing = `{"ports":[{}],"overflow":true}`
	distributed = `{"ports":[{}],"scheduling":"Distributed"}`
)

func must[A any](answer A, err error) func(testing.TB) A { return portdtest.Must(answer, err) }

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	portdtest.Equal(t, what, got, want)
}

// serve makes the test parallel, and gives it a cluster of one.
func serve(t *testing.T, flags ...string) member {
	t.Helper()
	t.Parallel()
	return member{portdtest.Serve(t, flags...), t}
}

type cluster []member

// serveThree makes the test parallel, and gives it a cluster of three.
func serveThree(t *testing.T, flags ...string) (c cluster) {
	t.Helper()
	t.Parallel()
	for _, m := range portdtest.ServeCluster(t, 3, flags...) {
		c = append(c, member{m, t})
	}
	return c
}

// The gauges that name a leader.
const leadsShardZero, leadsMeta = `portd_shard_leader{shard="0"}`, "portd_meta_leader"

// split returns the member whose gauge says that it leads, and the others.
func (c cluster) split(gauge string) (leader member, others cluster) {
	c[0].t.Helper()
	index := -1
	portdtest.Eventually(c[0].t, func() error {
		if index = slices.IndexFunc(c, func(m member) bool { return must(m.Metrics())(m.t)[gauge] == 1 }); index < 0 {
			return fmt.Errorf("no member has %s", gauge)
		}
		return nil
	})
	return c[index], slices.Delete(slices.Clone(c), index, index+1)
}

// awaitGauge waits until a gauge adds up to want over the members that run.
func (c cluster) awaitGauge(name string, want int) {
	c[0].t.Helper()
	awaitEqual(c[0].t, name, want, func() (sum int) {
		for _, m := range c {
			if !m.Exited() {
				sum += int(must(m.Metrics())(m.t).Sum(name))
			}
		}
		return sum
	})
}

func awaitEqual[T comparable](t *testing.T, what string, want T, read func() T) {
	t.Helper()
	portdtest.Eventually(t, func() error {
		if got := read(); got != want {
			return fmt.Errorf("%s is %v, want %v", what, got, want)
		}
		return nil
	})
}

// future waits for the answer of a call that runs in the background.
type future[A any] func() (A, error)

func inBackground[A any](call func() (A, error)) future[A] {
	var answer A
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		answer, err = call()
	}()
	return func() (A, error) {
		<-done
		return answer, err
	}
}

// atOnce makes count calls side by side, and wants each to succeed.
func atOnce[A any](t *testing.T, count int, call func(i int) (A, error)) (answers []A) {
	t.Helper()
	var futures []future[A]
	for i := range count {
		futures = append(futures, inBackground(func() (A, error) { return call(i) }))
	}
	for _, answer := range futures {
		answers = append(answers, must(answer())(t))
	}
	return answers
}

// ask is a request of node n1 for the given entries, or else for one dynamic port.
func ask(id string, ports ...api.Port) api.AllocateRequest {
	if len(ports) == 0 {
		ports = []api.Port{{}}
	}
	return api.AllocateRequest{Node: "n1", ID: id, Ports: ports}
}

func on(node string, request api.AllocateRequest) api.AllocateRequest {
	request.Node = node
	return request
}

func lasting(ttl api.Duration, request api.AllocateRequest) api.AllocateRequest {
	request.TTL = ttl
	return request
}

func static(port int) api.Port { return api.Port{HostPort: port} }

func portOf(lease api.Lease) int { return lease.Ports[0].HostPort }

func idsOf(leases []api.Lease) (ids []string) {
	for _, lease := range leases {
		ids = append(ids, lease.ID)
	}
	return ids
}

func numbered(prefix string, i int) string { return fmt.Sprintf("%s%02d", prefix, i) }

// refusal checks the code of an error and parts of its message, and returns it.
func refusal(t *testing.T, err error, code api.Code, parts ...string) api.Error {
	t.Helper()
	portdtest.Fails(t, err, code, parts...)
	if err == nil || !errors.Is(err, code) {
		t.FailNow()
	}
	return *api.AsError(err)
}

func errorOf[A any](_ A, err error) error { return err }

// tookAtLeast checks that what has just happened did not come early.
func tookAtLeast(t *testing.T, what string, since time.Time, least api.Duration) {
	t.Helper()
	if took := time.Since(since); took < time.Duration(least) {
		t.Errorf("%s came after %v, want at least %v", what, took, least)
	}
}

// awaitEnd waits until no node has a lease with the id.
func (m member) awaitEnd(id string) {
	m.t.Helper()
	awaitEqual(m.t, "the number of leases named "+id, 0, func() int { return len(m.leases("id=" + id)) })
}
