package services

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
	"github.com/portd/portd/shard"
)

// shards is the default number.
const shards = 4

// site is a cluster as seen through one member. Its methods fail the test, but for try.
type site struct {
	t *testing.T
	*portdtest.Member
}

// serve makes the test parallel, and gives it a cluster of one. Without flags, its range
// services is small enough for picks to begin at the lowest number.
func serve(t *testing.T, flags ...string) site {
	t.Helper()
	t.Parallel()
	if len(flags) == 0 {
		flags = []string{"--range", "services=30000-30998"}
	}
	return site{t, portdtest.Serve(t, flags...)}
}

// nameOn returns a name that belongs on a shard, out of so many.
func nameOn(prefix string, id, count int) string {
	for i := 0; ; i++ {
		if name := prefix + strconv.Itoa(i); shard.Of(name, count) == id {
			return name
		}
	}
}

// call repeats a request that gets 503 or 504, as a busy machine may depose a leader at any moment.
// It sends a POST or a DELETE once, as a repeat may count twice or have another answer.
func call[A any](s site, method, path, body string) (answer A, err error) {
	s.t.Helper()
	portdtest.Eventually(s.t, func() error {
		if answer, err = portdtest.Call[A](s.Client, method, path, body); portdtest.Unanswered(err) && method != "POST" && method != "DELETE" {
			return err
		}
		return nil
	})
	return answer, err
}

func must[A any](s site, method, path, body string) A {
	s.t.Helper()
	return portdtest.Must(call[A](s, method, path, body))(s.t)
}

func (s site) try(method, path, body string) error {
	return portdtest.ErrorOf(portdtest.Call[struct{}](s.Client, method, path, body))
}

// text returns an answer as it was spelled.
func (s site) text(method, path, body string) string {
	s.t.Helper()
	return string(must[json.RawMessage](s, method, path, body))
}

func (s site) put(name, body string) api.Service {
	s.t.Helper()
	return must[api.Service](s, "PUT", "/v1/services/"+name, body)
}

func (s site) patch(name, body string) api.Service {
	s.t.Helper()
	return must[api.Service](s, "PATCH", "/v1/services/"+name, body)
}

func (s site) get(name string) api.Service {
	s.t.Helper()
	return must[api.Service](s, "GET", "/v1/services/"+name, "")
}

func (s site) list() []api.Service {
	s.t.Helper()
	return must[api.List[api.Service]](s, "GET", "/v1/services", "").Items
}

func (s site) delete(nameAndQuery string) bool {
	s.t.Helper()
	return must[api.DeleteResponse](s, "DELETE", "/v1/services/"+nameAndQuery, "").Deleted
}

func (s site) report(service api.Service, fields string) api.Service {
	s.t.Helper()
	return must[api.Service](s, "POST", "/v1/services/"+service.Name+"/report", fmt.Sprintf(`{"uid":%q,%s}`, service.UID, fields))
}

func (s site) patchNode(name, patch string) {
	s.t.Helper()
	s.text("PATCH", "/v1/nodes/"+name, patch)
}

// refuses wants a request to fail with a code, for the given field or for none.
func (s site) refuses(code api.Code, field, method, path, body string) api.Error {
	s.t.Helper()
	_, err := call[struct{}](s, method, path, body)
	if !errors.Is(err, code) || api.AsError(err).Field != field {
		s.t.Fatalf("%s %s %.200s: got %#v, want %s for the field %q", method, path, body, err, code, field)
	}
	return *api.AsError(err)
}

// giving returns the body of a service with one given node port.
func giving(number int) string { return fmt.Sprintf(`{"ports":[{"port":80,"nodePort":%d}]}`, number) }

const picking = `{"ports":[{"port":80}]}`

// holds wants every shard to have one holder for the numbers, or with "" none.
func (s site) holds(holder string, numbers ...int) {
	s.t.Helper()
	count := len(must[api.Cluster](s, "GET", "/v1/cluster", "").Shards)
	for _, number := range numbers {
		for id := range count {
			got := ""
			for _, h := range must[api.PortStatus](s, "GET", fmt.Sprintf("/v1/nodes/%s/ports/%d", nameOn("unknown", id, count), number), "").Holders {
				got += h.Holder
			}
			portdtest.Equal(s.t, fmt.Sprintf("the holder of %d on shard %d", number, id), got, holder)
		}
	}
}

// awaitRepair returns once the service controller serves, which it does only after its repair.
func (s site) awaitRepair() {
	s.t.Helper()
	portdtest.Eventually(s.t, func() error { return s.try("DELETE", "/v1/services/none", "") })
}

// agrees wants every shard to hold just the services' numbers, of those from first to last.
func (s site) agrees(first, last int) {
	s.t.Helper()
	s.awaitRepair()
	holders := map[int]string{}
	for _, service := range s.list() {
		portdtest.Equal(s.t, "whether "+service.Name+" has its ports", service.Ports[0].NodePort != 0, service.HoldsNodePorts())
		for _, number := range service.NodePorts() {
			portdtest.Equal(s.t, fmt.Sprint("another service with ", number), holders[int(number)], "")
			holders[int(number)] = "service/" + service.Name
		}
	}
	for number := first; number <= last; number++ {
		s.holds(holders[number], number)
	}
}

func (s site) portd(args ...string) string {
	s.t.Helper()
	exit := portdtest.Run(s.t, args...)
	if exit.Code != 0 {
		s.t.Fatalf("portd %v: %+v", args, exit)
	}
	return exit.Stdout
}

func (s site) commits() float64 {
	s.t.Helper()
	count := portdtest.Must(s.Metrics())(s.t)["portd_commit_batch_size_count"]
	portdtest.Equal(s.t, "whether commits are counted", count > 0, true)
	return count
}

// backendsOf returns each backend as ADDRESS:PORT, at its first port.
func backendsOf(service api.Service) (backends []string) {
	for _, b := range service.Status.Backends {
		backends = append(backends, fmt.Sprintf("%s:%d", b.Address, b.Ports[0].Port))
	}
	return backends
}
