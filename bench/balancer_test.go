package bench

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/client"
	"github.com/portd/portd/internal/node/balancer"
	"github.com/portd/portd/internal/portdtest"
)

// countingProvider only counts its calls.
type countingProvider struct{ ensures, others atomic.Int64 }

func (p *countingProvider) Ensure(context.Context, api.Service) ([]api.Ingress, error) {
	p.ensures.Add(1)
	return []api.Ingress{{IP: "192.0.2.1"}}, nil
}

func (p *countingProvider) Update(context.Context, api.Service) error {
	p.others.Add(1)
	return nil
}

func (p *countingProvider) Delete(ctx context.Context, service api.Service) error {
	return p.Update(ctx, service)
}

func awaitCount(b *testing.B, count *atomic.Int64, want int64) {
	portdtest.Eventually(b, func() error {
		if got := count.Load(); got < want {
			return fmt.Errorf("%d calls, want %d", got, want)
		}
		return nil
	})
}

// 1,000 services, half of them Local, on 1,000 nodes. An op is a change to one
// node, until the last service that it affects has been called.
func BenchmarkBalancer(b *testing.B) {
	size, addr := scaled(1000), portdtest.Serve(b).Addr
	c := newCaller(addr)
	putService := func(i int, mark int64) error {
		policy := []api.TrafficPolicy{api.TrafficCluster, api.TrafficLocal}[i%2]
		return portdtest.ErrorOf(c.call("PUT", fmt.Sprint("/v1/services/s", i),
			fmt.Sprintf(`{"type":"LoadBalancer","ports":[{"port":80}],"externalTrafficPolicy":%q,"annotations":{"mark":"%d"}}`, policy, mark)))
	}
	together(b, 32, size, func(i int) error {
		return portdtest.ErrorOf(c.call("PUT", fmt.Sprint("/v1/nodes/n", i), fmt.Sprintf(`{"address":"10.0.%d.%d","heartbeatTTL":"1h"}`, i/256, i%256)))
	})
	together(b, 8, size, func(i int) error { return putService(i, 0) })

	var provider countingProvider
	config := balancer.Config{Provider: &provider, Resync: time.Hour, Log: slog.New(slog.DiscardHandler)}
	config.Client = portdtest.Must(client.New(client.Config{Addrs: []string{addr}, RetryFor: -1}))(b)
	var running sync.WaitGroup
	running.Go(func() { balancer.Run(b.Context(), config) })
	b.Cleanup(running.Wait)
	awaitCount(b, &provider.ensures, int64(size))

	// A changed service is ensured only after the nodes have been read again, so a stray call has its chance.
	ensures := int64(size)
	catchUp := func(b *testing.B) {
		ensures++
		portdtest.NoError(b, putService(0, ensures))
		awaitCount(b, &provider.ensures, ensures)
	}
	// flip returns the patch of a field's other value.
	flip := func(format string, value bool) func() string {
		return func() string { value = !value; return fmt.Sprintf(format, value) }
	}
	for _, change := range []struct {
		name, method, path string
		body               func() string
		affected           int
	}{
		{"draining", "PATCH", "/v1/nodes/n0", flip(`{"draining":%t}`, false), size},
		{"ready", "PATCH", "/v1/nodes/n1", flip(`{"ready":%t}`, true), size / 2},
		{"cordoned", "PATCH", "/v1/nodes/n2", flip(`{"cordoned":%t}`, false), 0},
		{"heartbeat", "POST", "/v1/nodes/n3/heartbeat", func() string { return "" }, 0},
	} {
		b.Run(change.name, func(b *testing.B) {
			before := provider.others.Load()
			want := before
			for b.Loop() {
				c.must(b, change.method, change.path, change.body())
				want += int64(change.affected)
				awaitCount(b, &provider.others, want)
			}
			catchUp(b)
			portdtest.Equal(b, "the ensures and other calls", []int64{provider.ensures.Load(), provider.others.Load()}, []int64{ensures, want})
			b.ReportMetric(float64(provider.others.Load()-before)/float64(b.N), "calls/op")
		})
	}
}
