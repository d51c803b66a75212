package client

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

// mockMember gives its replies in order, and the last one from then on. Probes are apart from that.
type mockMember struct {
	addr string
	// frozen makes it answer no probe.
	frozen atomic.Bool
	probes atomic.Int64
	// cluster, if set, answers GET /v1/cluster, which is then apart from the replies too.
	cluster atomic.Pointer[api.Cluster]

	mu   sync.Mutex
	seen []seenRequest
}

type seenRequest struct{ Method, URI, Body string }

func newMock(t *testing.T, replies ...http.HandlerFunc) *mockMember {
	m := &mockMember{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/livez" {
			if m.probes.Add(1); m.frozen.Load() {
				hang(w, r)
			}
			return
		}
		if cluster := m.cluster.Load(); cluster != nil && r.URL.Path == "/v1/cluster" {
			_ = json.NewEncoder(w).Encode(cluster)
			return
		}
		body, err := io.ReadAll(r.Body)
		if err != nil {
			dropConnection(w, r) // an answer could overtake the client's failed write
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		m.mu.Lock()
		m.seen = append(m.seen, seenRequest{r.Method, r.RequestURI, string(body)})
		reply := replies[min(len(m.seen), len(replies))-1]
		m.mu.Unlock()
		reply(w, r)
	}))
	t.Cleanup(server.Close)
	m.addr = server.URL
	return m
}

// newFrozenMock answers nothing.
func newFrozenMock(t *testing.T) *mockMember {
	m := newMock(t, hang)
	m.frozen.Store(true)
	return m
}

func (m *mockMember) requests() []seenRequest {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.seen)
}

func replyWith(body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) }
}

func refuseWith(code api.Code, retryAfter string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", retryAfter)
		w.WriteHeader(code.Status())
		_ = json.NewEncoder(w).Encode(api.ErrorResponse{Error: &api.Error{Code: code, Message: "from the mock"}})
	}
}

func dropConnection(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

func hang(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

func badGateway(w http.ResponseWriter, _ *http.Request) {
	http.Error(w, "<h1>Bad Gateway</h1>", http.StatusBadGateway)
}

// closedAddr returns an address on which nothing listens.
func closedAddr(t *testing.T) string { return portdtest.Loopback(portdtest.ReservePort(t)) }

// patientClient retries for so long that a slow machine does not use up its budget.
func patientClient(t *testing.T, addrs ...string) *Client {
	return portdtest.Must(New(Config{Addrs: addrs, RetryFor: portdtest.Patience}))(t)
}

// trusting has a client probe no member, so that none is passed over for being slow.
func trusting(c *Client) *Client {
	for _, m := range c.members {
		m.answeredAt = time.Now().Add(time.Hour)
	}
	return c
}
