package client_test

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/client"
	"github.com/portd/portd/internal/portdtest"
)

// fakeMember answers every request in one way, and counts them.
type fakeMember struct {
	addr     string
	requests atomic.Int64
}

func serve(t *testing.T, answer http.HandlerFunc) *fakeMember {
	m := new(fakeMember)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		m.requests.Add(1)
		answer(w, r)
	}))
	t.Cleanup(server.Close)
	m.addr = server.Listener.Addr().String()
	return m
}

func answering[T any](status int, body T) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_ = json.NewEncoder(w).Encode(body) // the client reports what it misses
	}
}

func refusing(code api.Code) http.HandlerFunc {
	return answering(code.Status(), api.ErrorResponse{Error: &api.Error{Code: code, Message: "no", Field: "name"}})
}

var healthy = answering(http.StatusOK, api.Cluster{ID: "c1"})

func connect(t *testing.T, addrs ...string) *client.Client {
	t.Helper()
	return portdtest.Must(client.New(client.Config{Addrs: addrs}))(t)
}

func TestClientMovesOnFromAMemberThatCannotServeAndStaysThere(t *testing.T) {
	for name, fault := range map[string]http.HandlerFunc{
		"unavailable":     refusing(api.ErrUnavailable),
		"outcome unknown": refusing(api.ErrOutcomeUnknown),
		"a proxy's error": answering(http.StatusBadGateway, "no upstream"),
		"hangs up":        func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
	} {
		t.Run(name, func(t *testing.T) {
			down, faulty := portdtest.Loopback(portdtest.ReservePort(t)), serve(t, fault)
			c := connect(t, down, faulty.addr, "http://"+serve(t, healthy).addr+"/")
			for range 3 {
				portdtest.Equal(t, "the cluster", portdtest.Must(c.Cluster(t.Context()))(t).ID, "c1")
			}
			portdtest.Equal(t, "the requests to the faulty member", faulty.requests.Load(), 1)
		})
	}
}

func TestRefusalIsFinalAndTyped(t *testing.T) {
	next := serve(t, healthy)
	_, err := connect(t, serve(t, refusing(api.ErrConflict)).addr, next.addr).RemoveMember(t.Context(), "a")
	portdtest.Fails(t, err, api.ErrConflict)
	refusal, _ := errors.AsType[*api.Error](err)
	portdtest.Equal(t, "the refusal", refusal, &api.Error{Code: api.ErrConflict, Message: "no", Field: "name"})
	portdtest.Equal(t, "the requests to the next member", next.requests.Load(), 0)
}

func TestEachMemberIsTriedOnce(t *testing.T) {
	a, b := serve(t, refusing(api.ErrUnavailable)), serve(t, refusing(api.ErrUnavailable))
	portdtest.Fails(t, portdtest.ErrorOf(connect(t, a.addr, b.addr).Verify(t.Context())), api.ErrUnavailable)
	portdtest.Equal(t, "the requests", []int64{a.requests.Load(), b.requests.Load()}, []int64{1, 1})
}

// Unavailable promises that nothing was applied, which an earlier try may belie.
func TestUnknownOutcomeIsNotHiddenByALaterMember(t *testing.T) {
	c := connect(t, serve(t, refusing(api.ErrOutcomeUnknown)).addr, serve(t, refusing(api.ErrUnavailable)).addr)
	portdtest.Fails(t, portdtest.ErrorOf(c.Resume(t.Context())), api.ErrOutcomeUnknown)
}

func TestContextEndsACall(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	hung := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		cancel()
		<-r.Context().Done()
	})
	portdtest.Fails(t, portdtest.ErrorOf(connect(t, hung.addr, serve(t, healthy).addr).Cluster(ctx)), context.Canceled)
}

func TestAnswerOfAnotherServiceIsCalledSo(t *testing.T) {
	for _, status := range []int{http.StatusOK, http.StatusNotFound} {
		_, err := connect(t, serve(t, answering(status, "hello")).addr).Cluster(t.Context())
		portdtest.Fails(t, err, nil, "portd")
	}
}

func TestBadInputIsRefusedBeforeAnyRequest(t *testing.T) {
	for _, addr := range []string{"", ":4770", "ftp://127.0.0.1", "127.0.0.1:port"} {
		portdtest.Fails(t, portdtest.ErrorOf(client.New(client.Config{Addrs: []string{addr}})), nil, "neither a HOST:PORT")
	}
	m := serve(t, healthy)
	portdtest.Fails(t, portdtest.ErrorOf(connect(t, m.addr).RemoveMember(t.Context(), "../a")), api.ErrInvalid)
	portdtest.Equal(t, "the requests", m.requests.Load(), 0)
}
