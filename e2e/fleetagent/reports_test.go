package fleetagent

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

// reports is a proxy to portd that notes the states which an agent reports. A
// server passes through the last ones too quickly to be seen in them.
type reports struct {
	t    *testing.T
	addr string
	// open counts the requests that have no answer yet.
	open atomic.Int64

	mu       sync.Mutex
	byServer map[string][]api.ServerState
	// timed has the states of the reports that had an uptime.
	timed map[string][]api.ServerState
}

func (f *fleet) overhear() *reports {
	r := &reports{t: f.t, byServer: map[string][]api.ServerState{}, timed: map[string][]api.ServerState{}}
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: f.member.Addr})
	proxy.ErrorLog = log.New(io.Discard, "", 0) // every agent that ends leaves watches
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		r.open.Add(1)
		defer r.open.Add(-1)
		body, _ := io.ReadAll(request.Body)
		request.Body = io.NopCloser(bytes.NewReader(body))
		var change api.ServerChange
		if json.Unmarshal(body, &change) == nil {
			r.note(path.Base(request.URL.Path), change)
		}
		proxy.ServeHTTP(w, request)
	}))
	f.t.Cleanup(server.Close)
	r.addr = server.URL
	return r
}

func (r *reports) note(server string, change api.ServerChange) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if change.State != "" {
		r.byServer[server] = slices.Compact(append(r.byServer[server], change.State))
	}
	if change.Uptime > 0 {
		r.timed[server] = slices.Compact(append(r.timed[server], change.State))
	}
}

// withUptime counts a server's reports that had an uptime, retries aside.
func (r *reports) withUptime(s api.Server) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.timed[s.Name])
}

// await waits until exactly these states have been reported of a server, retries aside.
func (r *reports) await(s api.Server, want ...api.ServerState) {
	r.t.Helper()
	portdtest.Eventually(r.t, func() error {
		r.mu.Lock()
		defer r.mu.Unlock()
		if got := r.byServer[s.Name]; !slices.Equal(got, want) {
			return fmt.Errorf("%s was reported %v, want %v", s.Name, got, want)
		}
		return nil
	})
}
