package client

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

// mockMember gives its replies in order, and the last one from then on.
type mockMember struct {
	addr string
	mu   sync.Mutex
	seen []seenRequest
}

type seenRequest struct{ Method, URI, Body string }

func newMock(t *testing.T, replies ...http.HandlerFunc) *mockMember {
	m := &mockMember{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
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
