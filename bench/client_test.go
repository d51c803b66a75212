package bench

import (
	"fmt"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/client"
	"github.com/portd/portd/internal/cli/bench/load"
	"github.com/portd/portd/internal/portdtest"
)

// An op is an allocate or a free by one of C goroutines that share a Go client with default settings.
func BenchmarkClient(b *testing.B) {
	for _, members := range []int{1, 3} {
		for _, goroutines := range []int{1, 256} {
			b.Run(fmt.Sprintf("members=%d/C=%d", members, goroutines), func(b *testing.B) {
				var config client.Config
				for _, m := range portdtest.ServeCluster(b, members) {
					config.Addrs = append(config.Addrs, m.Addr)
				}
				runClient(b, portdtest.Must(client.New(config))(b), goroutines)
			})
		}
	}
}

func runClient(b *testing.B, c *client.Client, goroutines int) {
	ports := []api.Port{{Name: "game", Protocol: api.UDP, ContainerPort: 7777}}
	b.ReportAllocs()
	b.ResetTimer()
	together(b, goroutines, (b.N+1)/2, func(i int) error {
		lease, err := c.Allocate(b.Context(), api.AllocateRequest{
			Node: load.Node(i % load.DefaultNodes).String(), ID: fmt.Sprintf("match-%014d", i), Ports: ports,
		})
		if err == nil {
			_, err = c.Free(b.Context(), api.FreeRequest{Node: lease.Node, ID: lease.ID, Serial: &lease.Serial})
		}
		return err
	})
	b.StopTimer()
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "ops/s")
}
