package bench

import (
	"fmt"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/client"
	"github.com/portd/portd/internal/cli/bench/load"
	"github.com/portd/portd/internal/portdtest"
)

// An op is an allocate or a free by one of 256 goroutines that share a Go client.
func BenchmarkClient(b *testing.B) {
	for _, batching := range []bool{false, true} {
		b.Run(fmt.Sprint("batching=", batching), func(b *testing.B) {
			c := portdtest.Must(client.New(client.Config{Addrs: []string{portdtest.Serve(b).Addr}, Batching: batching}))(b)
			b.ResetTimer()
			together(b, 256, (b.N+1)/2, func(i int) error {
				lease, err := c.Allocate(b.Context(), api.AllocateRequest{Node: load.Node(i % load.DefaultNodes).String(), ID: fmt.Sprint(i), Ports: []api.Port{{}}})
				if err == nil {
					_, err = c.Free(b.Context(), api.FreeRequest{Node: lease.Node, ID: lease.ID, Serial: &lease.Serial})
				}
				return err
			})
			b.StopTimer()
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "ops/s")
		})
	}
}
