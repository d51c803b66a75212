package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

// A recorder is a proxy that notes requests as text, without the version that a watch waits on.
type recorder struct {
	addr string

	mu sync.Mutex
	// seen has the requests that were in flight at the last reset, or have come since.
	seen, inFlight map[string]int
}

func newRecorder(t *testing.T, target string) *recorder {
	r := &recorder{seen: map[string]int{}, inFlight: map[string]int{}}
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: target})
	proxy.ErrorLog = log.New(io.Discard, "", 0) // an agent that ends hangs up on its watches
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body) // a short one shows in the text
		request.Body = io.NopCloser(bytes.NewReader(body))
		query := request.URL.Query()
		if query.Has("after") {
			wait, _ := time.ParseDuration(query.Get("wait")) // a bad one shows as 0s
			query.Set("wait", wait.Round(5*time.Second).String())
			query.Del("after")
		}
		text := fmt.Sprintf("%s %s?%s %s", request.Method, request.URL.Path, query.Encode(), bytes.TrimSpace(body))
		r.count(text, 1)
		defer r.count(text, -1)
		proxy.ServeHTTP(w, request)
	}))
	t.Cleanup(server.Close)
	r.addr = server.Listener.Addr().String()
	return r
}

func (r *recorder) count(text string, change int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.inFlight[text] += change
	r.seen[text]++
	if r.inFlight[text] == 0 {
		delete(r.inFlight, text)
	}
}

// untilHeartbeat returns the requests that are in flight or come, until a heartbeat has.
func (r *recorder) untilHeartbeat(ctx context.Context) (texts []string, err error) {
	isHeartbeat := func(text string) bool { return strings.Contains(text, "/heartbeat") }
	r.mu.Lock()
	r.seen = maps.Clone(r.inFlight)
	r.mu.Unlock()
	err = poll(ctx, func() error {
		r.mu.Lock()
		defer r.mu.Unlock()
		texts = slices.Sorted(maps.Keys(r.seen))
		if !slices.ContainsFunc(texts, isHeartbeat) || slices.ContainsFunc(slices.Collect(maps.Keys(r.inFlight)), isHeartbeat) {
			return fmt.Errorf("no answered heartbeat among %q", texts)
		}
		return nil
	})
	return texts, err
}

// If this fails, startIdleAgent must follow the real agent.
func TestARealAgentSendsWhatAnIdleAgentDoes(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	l, err := openLab(diskDir(t), portdtest.Binary(t))
	portdtest.NoError(t, err)
	t.Cleanup(func() { portdtest.NoError(t, l.close()) })
	member, err := startPortd(ctx, l)
	portdtest.NoError(t, err)
	d, proxy := newDriver(member, l, options{}), newRecorder(t, member.addr())
	startedDir := t.TempDir()
	stop, err := d.runRealAgent(ctx, proxy.addr, 2, "--ready=self", "--", "sh", "-c", `touch "$0/$PORTD_SERVER"; exec sleep 600`, startedDir)
	portdtest.NoError(t, err)
	defer func() { portdtest.NoError(t, stop()) }()
	// The agent would take a server that is Ready before its start for one whose process is missing.
	portdtest.NoError(t, poll(ctx, func() error {
		_, err := startedServers(startedDir, 2)
		return err
	}))
	portdtest.NoError(t, d.reportUntilReady(ctx, 2))

	want := []string{
		"GET /v1/leases?node=node-0&wait=" + agentWatch.String() + " ",
		"GET /v1/sets/lobby/servers?node=node-0&wait=" + agentWatch.String() + " ",
		`POST /v1/nodes/node-0/heartbeat? {"sets":["lobby"]}`,
	}
	// The first heartbeats have the agent's start beside them.
	for got := []string(nil); !slices.Equal(got, want); t.Logf("the agent sent %q", got) {
		got, err = proxy.untilHeartbeat(ctx)
		portdtest.NoError(t, err)
	}
	node, err := d.Node(ctx, "node-0")
	if err != nil || node.HeartbeatTTL != api.Duration(heartbeatTTL) {
		t.Errorf("got the heartbeatTTL %v and %v, want %v", node.HeartbeatTTL, err, heartbeatTTL)
	}
}
