package load

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"testing"

	"github.com/portd/portd/api"
)

// A mock is a correct allocator unless a hook says otherwise. It grants the
// lowest free port, so a freed one is reissued at once.
type mock struct {
	// misgrant, if it returns a port, overrides the nth grant.
	misgrant func(nth int) uint16
	// afterFree runs between applying a free and answering it.
	afterFree func()

	mu            sync.Mutex
	ports         map[mockLease]uint16
	held          map[mockPort]bool
	grants, frees int
	mostLeases    int
}

type mockLease struct {
	Node string `json:"node"`
	ID   string `json:"id"`
}

type mockPort struct {
	node string
	port uint16
}

const firstMockPort = 7000

func newMock() *mock {
	return &mock{
		misgrant:  func(int) uint16 { return 0 },
		afterFree: func() {},
		ports:     map[mockLease]uint16{},
		held:      map[mockPort]bool{},
	}
}

func (m *mock) allocate(lease mockLease) uint16 {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.grants++
	port := m.misgrant(m.grants)
	if port == 0 {
		port = firstMockPort
		for m.held[mockPort{lease.Node, port}] {
			port++
		}
	}
	m.ports[lease] = port
	m.held[mockPort{lease.Node, port}] = true
	m.mostLeases = max(m.mostLeases, len(m.ports))
	return port
}

func (m *mock) free(lease mockLease) bool {
	defer m.afterFree()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.frees++
	port, ok := m.ports[lease]
	delete(m.ports, lease)
	delete(m.held, mockPort{lease.Node, port})
	return ok
}

type mockRequest struct {
	mockLease
	Ports []api.Port `json:"ports"`
	Ops   []struct {
		Allocate *mockRequest `json:"allocate"`
		Free     *mockLease   `json:"free"`
	} `json:"ops"`
}

type mockAnswer struct {
	Ports   []mockGrant  `json:"ports,omitempty"`
	Freed   *bool        `json:"freed,omitempty"`
	Lease   *mockAnswer  `json:"lease,omitempty"`
	Results []mockAnswer `json:"results,omitempty"`
}

type mockGrant struct {
	HostPort uint16 `json:"hostPort"`
}

func (m *mock) answer(path string, req *mockRequest) (answer mockAnswer) {
	switch path {
	case "/v1/allocate":
		for range req.Ports {
			answer.Ports = append(answer.Ports, mockGrant{m.allocate(req.mockLease)})
		}
	case "/v1/free":
		answer.Freed = new(m.free(req.mockLease))
	case "/v1/batch":
		for _, op := range req.Ops {
			var result mockAnswer
			if op.Allocate != nil {
				result.Lease = new(m.answer("/v1/allocate", op.Allocate))
			} else {
				result.Freed = new(m.free(*op.Free))
			}
			answer.Results = append(answer.Results, result)
		}
	}
	return answer
}

// serve offers m through portd's API, and returns the address.
func (m *mock) serve(t *testing.T) string {
	t.Helper()
	return serve(t, func(w http.ResponseWriter, r *http.Request) {
		var req mockRequest
		decoder := json.NewDecoder(r.Body)
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&req); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		body, err := json.Marshal(m.answer(r.URL.Path, &req))
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		w.Header().Set("Content-Length", strconv.Itoa(len(body)))
		_, _ = w.Write(body) // a run that fails hangs up mid-request
	})
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

// config is a short run against m. One node makes every lease contend.
func (m *mock) config(t *testing.T, conns int) Config {
	t.Helper()
	return Config{Dial: DialPortd, Addrs: []string{m.serve(t)}, Conns: conns, Nodes: 1, Ops: 1000}
}

func mustRun(t *testing.T, cfg Config) Result {
	t.Helper()
	result, err := Run(t.Context(), cfg)
	if err != nil {
		t.Fatal(err)
	}
	return result
}
