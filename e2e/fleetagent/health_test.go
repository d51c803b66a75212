package fleetagent

import (
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

// stallSeconds is longer than a busy machine keeps a healthy server from answering.
const stallSeconds = 4

func checkedEvery(seconds, threshold int) *api.Health {
	return &api.Health{InitialDelaySeconds: new(0), PeriodSeconds: seconds, FailureThreshold: threshold}
}

// awaitServer waits until a server, which may have been removed, meets a condition.
func (f *fleet) awaitServer(s api.Server, what string, holds func(api.Server) bool) (now api.Server) {
	f.t.Helper()
	portdtest.Eventually(f.t, func() (err error) {
		if now, err = f.Server(f.t.Context(), s.Set, s.Name); err != nil || !holds(now) {
			return fmt.Errorf("the server is not %s: %+v: %w", what, now, err)
		}
		return nil
	})
	return now
}

// ended returns what portd keeps of a server, once it has gone.
func (f *fleet) ended(s api.Server) api.Server {
	f.t.Helper()
	f.awaitGone(s)
	return must(f.Server(f.t.Context(), s.Set, s.Name))(f.t)
}

func TestClaimedServerThatHangsIsUnhealthy(t *testing.T) {
	f := newFleet(t)
	set := withGrace(gameSet(lobby, 1), 2*time.Second)
	set.Template.Health = checkedEvery(1, stallSeconds)
	set.Template.Health.UDP = &api.UDPProbe{Port: "game", Send: "ping"}
	f.put(set)
	first := f.agent(play)
	f.await(lobby, 1, api.ServerReady)
	s := f.claim()
	first.Kill()
	f.agent(play)

	portdtest.NoError(t, syscall.Kill(f.pidOf(s), syscall.SIGSTOP))
	s = f.ended(s)
	portdtest.Equal(t, "the reason", s.Reason, api.ReasonHealthCheckFailed)
	portdtest.Contains(t, s.Message, fmt.Sprint(stallSeconds, " health checks in a row"))
	portdtest.Contains(t, s.Output, "listens on")
	portdtest.Equal(t, "it is alive", isAlive(f.pidOf(s)), false)
}

// endpoint is the health page of a server whose process only sleeps.
type endpoint struct {
	t      *testing.T
	checks atomic.Int64
	answer atomic.Pointer[http.HandlerFunc]
}

func (f *fleet) serverWithEndpoint(status int, flags ...string) (api.Server, *endpoint, *portdtest.Process) {
	set := gameSet(lobby, 1)
	set.Template.Ports = []api.Port{{Name: "admin"}}
	set.Template.Health = checkedEvery(stallSeconds, 1)
	set.Template.Health.HTTP = &api.HTTPProbe{Port: "admin", Path: "/health"}
	f.put(set)
	agent := f.agent("exec sleep 600", flags...)
	s := f.await(lobby, 1, api.ServerStarting)[0]
	f.pidOf(s)

	e := &endpoint{t: f.t}
	e.answerWith(status)
	server := &http.Server{ReadHeaderTimeout: portdtest.Patience, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer := *e.answer.Load()
		e.checks.Add(1)
		answer(w, r)
	})}
	listener := must(net.Listen("tcp", portdtest.Loopback(s.Ports[0].HostPort)))(f.t)
	go func() { _ = server.Serve(listener) }()
	f.t.Cleanup(func() { _ = server.Close() })
	return s, e, agent
}

func (e *endpoint) answerWith(status int) {
	e.answer.Store(new(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) })))
}

// awaitTwoChecks returns once the agent has judged a check that came after the call.
func (e *endpoint) awaitTwoChecks() {
	e.t.Helper()
	want := e.checks.Load() + 2
	portdtest.Eventually(e.t, func() error {
		if got := e.checks.Load(); got < want {
			return fmt.Errorf("%d checks have come, want %d", got, want)
		}
		return nil
	})
}

func TestServerWithAProbeIsReadyAtItsFirstSuccess(t *testing.T) {
	f := newFleet(t)
	s, e, _ := f.serverWithEndpoint(http.StatusServiceUnavailable)
	e.awaitTwoChecks()
	portdtest.Equal(t, "the state while it is only bound", f.stateOf(s), api.ServerStarting)
	e.answerWith(http.StatusOK)
	f.await(lobby, 1, api.ServerReady)
	e.answerWith(http.StatusInternalServerError)
	s = f.ended(s)
	portdtest.Contains(t, s.Message, "status 500")
	portdtest.Equal(t, "the status", s.ExitCode, new(128+int(syscall.SIGTERM)))
}

func TestProbeDoesNotReportReadyForAServerThatDoesSoItself(t *testing.T) {
	f := newFleet(t)
	s, e, _ := f.serverWithEndpoint(http.StatusOK, "--ready=self")
	e.awaitTwoChecks()
	portdtest.Equal(t, "the state", f.stateOf(s), api.ServerStarting)
}

func TestChecksDoNotFailWhilePortdIsAway(t *testing.T) {
	f := newFleet(t)
	s, e, _ := f.serverWithEndpoint(http.StatusOK)
	f.await(lobby, 1, api.ServerReady)
	f.member.Kill()
	e.answerWith(http.StatusServiceUnavailable)
	e.awaitTwoChecks()
	e.answerWith(http.StatusOK)
	f.member.Restart()
	e.awaitTwoChecks()
	portdtest.Equal(t, "the state", f.stateOf(s), api.ServerReady)
}

func TestCheckDoesNotFailWhileTheAgentStandsStill(t *testing.T) {
	f := newFleet(t)
	s, e, agent := f.serverWithEndpoint(http.StatusOK)
	f.await(lobby, 1, api.ServerReady)
	// The server drops a client that stands still for longer than the period.
	dropped := make(chan struct{})
	e.answer.Store(new(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		agent.Signal(syscall.SIGSTOP)
		e.answerWith(http.StatusOK)
		time.Sleep(stallSeconds*time.Second + 500*time.Millisecond)
		close(dropped)
		panic(http.ErrAbortHandler)
	})))
	<-dropped
	agent.Signal(syscall.SIGCONT)
	e.awaitTwoChecks()
	portdtest.Equal(t, "the state", f.stateOf(s), api.ServerReady)
}
