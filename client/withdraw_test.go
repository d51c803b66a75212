package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"sync"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

// heldBatch holds a request until its client hangs up or closes its sending side, as
// a member does in an election.
type heldBatch struct{ arrived chan context.Context }

func holdBatch() heldBatch { return heldBatch{make(chan context.Context, 1)} }

func (h heldBatch) then(reply http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		h.arrived <- r.Context()
		hang(w, r)
		reply(w, r)
	}
}

// sendTwo sends two frees in one batch, and has the first give up once that is held.
func (h heldBatch) sendTwo(l busyLane) (other <-chan string) {
	impatient, giveUp := context.WithCancel(l.t.Context())
	gone, other := l.free(impatient, "gone"), l.free(l.t.Context(), "other")
	l.letGo()
	connection := <-h.arrived
	giveUp()
	portdtest.Equal(l.t, "the call that gave up", <-gone, "outcome_unknown")
	<-connection.Done()
	return other
}

func TestACallThatGivesUpWithdrawsItsBatchAndFailsNoOther(t *testing.T) {
	t.Parallel()
	batch, alone := batchOfFrees("gone", "other"), seenRequest{"POST", "/v1/free", `{"node":"n1","id":"other"}`}
	for name, test := range map[string]struct {
		reply http.HandlerFunc
		want  []seenRequest
	}{
		"it was applied":       {replyWith(`{"results":[{"freed":false},{"freed":true}]}`), []seenRequest{batch}},
		"it was dropped":       {refuseWith(api.ErrUnavailable, "0"), []seenRequest{batch, alone}},
		"its ops were dropped": {replyWith(`{"results":[{"error":{"code":"unavailable"}},{"error":{"code":"unavailable"}}]}`), []seenRequest{batch, alone}},
	} {
		t.Run(name, func(t *testing.T) {
			held := holdBatch()
			m := newMock(t, held.then(func(w http.ResponseWriter, r *http.Request) {
				// Otherwise the call that is sent alone could pick this connection just as it closes, and need a retry.
				w.Header().Set("Connection", "close")
				test.reply(w, r)
			}), replyWith(`{"freed":true}`))
			other := held.sendTwo(newBusyLane(t, Config{Addrs: []string{m.addr}, RetryFor: -1}))
			portdtest.Equal(t, "the other call", <-other, "true")
			portdtest.Equal(t, "the requests", m.requests(), test.want)
		})
	}
}

func TestABatchIsWithdrawnOverTLS(t *testing.T) {
	t.Parallel()
	for http2, want := range map[bool]string{false: "true", true: "outcome_unknown"} {
		t.Run(fmt.Sprint("HTTP/2 ", http2), func(t *testing.T) {
			held := holdBatch()
			server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if body, _ := io.ReadAll(r.Body); len(body) > 0 {
					held.then(replyWith(`{"results":[{"freed":true},{"freed":true}]}`))(w, r)
				}
			}))
			server.EnableHTTP2 = http2
			server.StartTLS()
			t.Cleanup(server.Close)
			other := held.sendTwo(newBusyLane(t, Config{Addrs: []string{server.URL}, HTTPClient: server.Client()}))
			portdtest.Equal(t, "the other call", <-other, want)

			trace := &httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) {
				if http2 && !info.Reused {
					t.Error("a connection that requests share was closed")
				}
			}}
			request := portdtest.Must(http.NewRequestWithContext(httptrace.WithClientTrace(t.Context(), trace), http.MethodGet, server.URL, nil))(t)
			response, err := server.Client().Do(request)
			portdtest.NoError(t, err)
			portdtest.NoError(t, response.Body.Close())
		})
	}
}

// hookedConn tells of each write before it is made, and of its closing.
type hookedConn struct {
	*net.TCPConn
	beforeWrite func([]byte)
	afterClose  func()
}

func (c hookedConn) Write(p []byte) (int, error) {
	c.beforeWrite(p)
	return c.TCPConn.Write(p)
}

// ReadFrom hides that of the socket, which would bypass Write.
func (c hookedConn) ReadFrom(r io.Reader) (int64, error) { return io.Copy(struct{ io.Writer }{c}, r) }

func (c hookedConn) Close() error {
	defer c.afterClose()
	return c.TCPConn.Close()
}

func hookedConfig(addr string, beforeWrite func([]byte), afterClose func()) Config {
	dial := func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		return hookedConn{conn.(*net.TCPConn), beforeWrite, afterClose}, nil
	}
	return Config{Addrs: []string{addr}, RetryFor: -1, HTTPClient: &http.Client{Transport: &http.Transport{DialContext: dial}}}
}

func TestABatchThatIsWithdrawnAsItIsWrittenFailsNoOtherCall(t *testing.T) {
	t.Parallel()
	writing, write := make(chan struct{}), make(chan struct{})
	m := newMock(t, replyWith(`{"freed":true}`))
	l := newBusyLane(t, hookedConfig(m.addr, func(p []byte) {
		if string(p) == batchOfFrees("gone", "other").Body {
			close(writing)
			<-write
		}
	}, func() {}))
	impatient, giveUp := context.WithCancel(t.Context())
	gone, other := l.free(impatient, "gone"), l.free(t.Context(), "other")
	l.letGo()
	<-writing
	giveUp()
	portdtest.Equal(t, "the call that gave up", <-gone, "outcome_unknown")
	close(write)
	portdtest.Equal(t, "the other call", <-other, "true")
	portdtest.Equal(t, "the requests", m.requests(), []seenRequest{{"POST", "/v1/free", `{"node":"n1","id":"other"}`}})
}

func TestARequestWhoseConnectionClosesBeforeItIsWrittenHasChangedNothing(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(replyWith(`{"freed":true}`))
	t.Cleanup(server.Close)
	closed := make(chan struct{})
	c := portdtest.Must(New(hookedConfig(server.URL, func([]byte) {}, sync.OnceFunc(func() { close(closed) }))))(t)
	portdtest.Must(c.Free(t.Context(), blindFree))(t)

	ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) {
		server.CloseClientConnections()
		<-closed
	}})
	portdtest.Fails(t, portdtest.ErrorOf(c.Free(ctx, blindFree)), api.ErrUnavailable)
}

// Otherwise the others would wait for a member that hangs.
func TestABatchIsAbandonedWithACallThatMovesOn(t *testing.T) {
	t.Parallel()
	held := holdBatch()
	l := busyLaneTo(t, newMock(t, held.then(func(http.ResponseWriter, *http.Request) { <-t.Context().Done() })))
	overtaken, overtake := context.WithCancelCause(t.Context())
	moved := l.free(overtaken, "a")
	other := gathered(t, l.batches, func() (any, error) {
		_, err := l.Free(t.Context(), blindFree)
		return errors.Is(err, api.ErrOutcomeUnknown) && errors.Is(err, errOvertaken), nil
	})
	l.letGo()
	connection := <-held.arrived
	overtake(errOvertaken)
	portdtest.Equal(t, "the call that moves on", <-moved, "outcome_unknown")
	portdtest.Equal(t, "whether the other was overtaken too", <-other, "true")
	<-connection.Done()
}
