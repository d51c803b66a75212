package bench

import (
	"fmt"
	"strings"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

// listOf returns a JSON array of count elements.
func listOf(count int, element func(i int) string) string {
	elements := make([]string, count)
	for i := range elements {
		elements[i] = element(i)
	}
	return "[" + strings.Join(elements, ",") + "]"
}

func hostIP(i int) string { return fmt.Sprintf("10.%d.%d.%d", i>>16, i>>8&255, i&255) }

// fullBatch sends the most ops that a batch may have, and returns the answer.
func (c caller) fullBatch(b *testing.B, op func(i int) string) string {
	return c.must(b, "POST", "/v1/batch", `{"ops":`+listOf(scaled(api.MaxBatchOps), op)+`}`)
}

// reportCost runs op in the benchmark's loop, and reports the member's CPU time, and its resident memory afterwards.
func reportCost(b *testing.B, member *portdtest.Member, op func()) {
	const cpu = "process_cpu_seconds_total"
	before := portdtest.Must(member.Metrics())(b)
	for b.Loop() {
		op()
	}
	after := portdtest.Must(member.Metrics())(b)
	b.ReportMetric(1000*(after[cpu]-before[cpu])/float64(b.N), "CPU-ms/op")
	b.ReportMetric(after["process_resident_memory_bytes"]/(1<<20), "MiB")
}

// An op is a fit on every node.
func BenchmarkFit(b *testing.B) {
	for _, test := range []struct {
		name  string
		nodes int
		ports string
	}{
		{"blocks", 20000, listOf(3, func(i int) string {
			return fmt.Sprintf(`{"hostPort":10000,"count":55000,"protocol":%q}`, []api.Protocol{api.TCP, api.UDP, api.SCTP}[i])
		})},
		{"hostIPs", 2000, listOf(api.MaxPorts, func(i int) string {
			return fmt.Sprintf(`{"hostPort":10000,"count":55000,"hostIP":%q}`, hostIP(i))
		})},
	} {
		b.Run(test.name, func(b *testing.B) {
			member := portdtest.Serve(b)
			c := newCaller(member.Addr)
			for batch := range test.nodes / api.MaxBatchOps {
				c.fullBatch(b, func(i int) string {
					return fmt.Sprintf(`{"allocate":{"node":"n%d-%d","id":"a","ports":[{}]}}`, batch, i)
				})
			}
			reportCost(b, member, func() { c.must(b, "POST", "/v1/fit", `{"ports":`+test.ports+`}`) })
		})
	}
}

// An op is a full batch of allocates that conflict with the last of 20,000 hostIPs.
func BenchmarkConflicts(b *testing.B) {
	const addressesPerLease = 20
	member := portdtest.Serve(b)
	c := newCaller(member.Addr)
	c.fullBatch(b, func(lease int) string {
		ports := listOf(addressesPerLease, func(i int) string {
			return fmt.Sprintf(`{"hostPort":80,"hostIP":%q}`, hostIP(lease*addressesPerLease+i))
		})
		return fmt.Sprintf(`{"allocate":{"node":"n1","id":"a%d","ports":%s}}`, lease, ports)
	})
	c.must(b, "POST", "/v1/allocate", `{"node":"n1","id":"last","ports":[{"hostPort":81,"hostIP":"99.0.0.1"}]}`)
	reportCost(b, member, func() {
		answer := c.fullBatch(b, func(int) string { return `{"allocate":{"node":"n1","id":"b","ports":[{"hostPort":81}]}}` })
		portdtest.Contains(b, answer, `"holder":"last"`)
	})
}

// An op is a batch of 3 MB, whose entries each take every port on a hostIP, and a batch that frees them.
func BenchmarkBlocks(b *testing.B) {
	const addressesPerLease = 56
	member := portdtest.Serve(b)
	c := newCaller(member.Addr)
	reportCost(b, member, func() {
		c.fullBatch(b, func(lease int) string {
			ports := listOf(addressesPerLease, func(i int) string {
				return fmt.Sprintf(`{"hostPort":1,"count":65535,"hostIP":%q}`, hostIP(lease*addressesPerLease+i))
			})
			return fmt.Sprintf(`{"allocate":{"node":"n1","id":"a%d","ports":%s}}`, lease, ports)
		})
		answer := c.fullBatch(b, func(lease int) string { return fmt.Sprintf(`{"free":{"node":"n1","id":"a%d"}}`, lease) })
		portdtest.Equal(b, "the leases freed", strings.Count(answer, `"freed":true`), scaled(api.MaxBatchOps))
	})
}
