package bench

import (
	"fmt"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

// An op is a new one-port placement, from 64 connections.
func BenchmarkPlacement(b *testing.B) {
	for _, scheduling := range []api.Scheduling{api.Packed, api.Distributed} {
		for _, nodes := range []int{500, 5000} {
			b.Run(fmt.Sprintf("%s/nodes=%d", scheduling, nodes), func(b *testing.B) {
				if nodes > 500 && testing.Short() {
					b.Skip("a larger case")
				}
				c := newCaller(portdtest.Serve(b).Addr)
				together(b, 64, nodes, func(node int) error {
					_, err := c.call("PUT", fmt.Sprint("/v1/nodes/n", node), `{"labels":{"zone":"a"}}`)
					return err
				})
				body := fmt.Sprintf(`{"ports":[{}],"nodeSelector":{"zone":"a"},"scheduling":%q}`, scheduling)

				b.ResetTimer()
				together(b, 64, b.N, func(i int) error {
					_, err := c.call("PUT", fmt.Sprint("/v1/placements/p", i), body)
					return err
				})
				b.StopTimer()
				b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "ops/s")
			})
		}
	}
}
