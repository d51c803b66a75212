package access

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

// Not parallel: it takes all the cores that it can get.
func TestOverloadIsRefusedAndEndsNoRenewedLease(t *testing.T) {
	m := portdtest.Serve(t)
	kept := must(m.AllocateWith(api.AllocateRequest{Node: "kept", ID: "a", Ports: []api.Port{{}}, TTL: api.Duration(portdtest.Patience / 4)}))(t)
	op := `{"free":{"node":"n1","id":"` + strings.Repeat("x", 250) + `"}}`
	batch := `{"ops":[` + strings.Repeat(op+",", 199) + op + `]}`

	flooding, stop := context.WithCancel(t.Context())
	var flood sync.WaitGroup
	defer flood.Wait()
	defer stop()
	const senders = 600 // twice what a member works on at once
	var refused, ended atomic.Int64
	for range senders {
		flood.Go(func() {
			defer ended.Add(1)
			for flooding.Err() == nil {
				response, err := m.Send("POST", "/v1/batch", batch)
				if err == nil && response.Status == http.StatusTooManyRequests && response.Header.Get("Retry-After") != "" {
					refused.Add(1)
				}
			}
		})
	}
	renew := func() (api.RenewResponse, error) {
		return portdtest.CallJSON[api.RenewResponse](m.Client, "POST", "/v1/renew", api.RenewRequest{Node: kept.Node, IDs: []string{kept.ID}})
	}
	renewUntil := func(what string, holds func() bool) {
		portdtest.Eventually(t, func() error {
			if answer, err := renew(); errors.Is(err, api.ErrOverloaded) || len(answer.Missing) > 0 {
				t.Fatalf("a renewal got %+v, %v", answer, err)
			}
			if !holds() {
				return errors.New("waiting until " + what)
			}
			return nil
		})
	}
	amidRefusals := 0
	renewUntil("many batches have been refused, with renewals among them", func() bool {
		if refused.Load() > 0 {
			amidRefusals++
		}
		return refused.Load() >= senders && amidRefusals >= 5
	})
	stop()
	// The batches that were admitted can take longer than the TTL.
	renewUntil("the flood has ended", func() bool { return ended.Load() == senders })

	portdtest.Equal(t, "the leases renewed", must(renew())(t).Renewed, 1)
	must(m.Allocate("n1", "after", api.Port{}))(t)
}

func TestLargeRequestsThatStallHoldBoundedMemory(t *testing.T) {
	t.Parallel()
	m := portdtest.ServeWithoutRace(t)
	large := `{"node":"n1","id":"a","ports":[]}` + strings.Repeat(" ", api.MaxBodyBytes-100)
	var stalled []net.Conn
	for range 70 { // more than the 256 MiB that may be arriving
		conn := must(net.Dial("tcp", m.Addr))(t)
		stalled = append(stalled, conn)
		must(fmt.Fprintf(conn, "POST /v1/allocate HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n", api.MaxBodyBytes))(t)
	}
	portdtest.Eventually(t, func() error {
		if refused := must(m.Metrics())(t)[`portd_requests_total{code="overloaded",op="unknown"}`]; refused == 0 {
			return errors.New("none has been refused")
		}
		return nil
	})
	portdtest.Fails(t, must(m.Send("POST", "/v1/allocate", large))(t).Err(), api.ErrOverloaded)
	small := io.MultiReader(strings.NewReader(`{"node":"n1","id":"chunked","ports":[]}`)) // of a length that is not announced
	portdtest.NoError(t, must(m.Do(must(http.NewRequest("POST", "http://"+m.Addr+"/v1/allocate", small))(t)))(t).Err())

	for _, conn := range stalled {
		portdtest.NoError(t, conn.Close())
	}
	for range 70 { // each gives its room back
		portdtest.Eventually(t, func() error { return must(m.Send("POST", "/v1/allocate", large))(t).Err() })
	}

	for range 20 { // and a connection that stays open keeps none
		portdtest.NoError(t, must(portdtest.NewClient(t, m.Addr).Send("POST", "/v1/allocate", large))(t).Err())
	}
	portdtest.Eventually(t, func() error {
		must(m.Send("GET", "/debug/pprof/heap?gc=1", ""))(t)
		if heap := must(m.Metrics())(t)["go_memstats_heap_alloc_bytes"]; heap > 40<<20 {
			return fmt.Errorf("the heap has %.0f bytes", heap)
		}
		return nil
	})
}
