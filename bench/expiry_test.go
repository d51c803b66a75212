package bench

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

// An op is the expiry of 100,000 leases with one deadline. Meanwhile one client
// allocates and frees on every shard; slowest-ms is its worst wait.
func BenchmarkMassExpiry(b *testing.B) {
	const perNode = 100
	c, nodes := newCaller(startDaemon(b)), scaled(1000)
	var slowest, lasted time.Duration
	for b.Loop() {
		deadline := time.Now().Add(time.Second + time.Duration(nodes)*2*time.Millisecond)
		together(b, 4, nodes, func(node int) error {
			ops, ttl := make([]string, perNode), max(time.Until(deadline), time.Second)
			for i := range ops {
				ops[i] = fmt.Sprintf(`{"allocate":{"node":"n%d","id":"%d","ports":[{}],"ttl":"%v","labels":{"brief":""}}}`, node, i, ttl)
			}
			_, err := c.call("POST", "/v1/batch", `{"ops":[`+strings.Join(ops, ",")+`]}`)
			return err
		})
		c.await(b, "/v1/leases?label=brief=&limit=1", `"brief"`)

		for probe, remain := 0, true; remain; probe++ {
			lease := fmt.Sprintf(`{"node":"probe-%d","id":"probe"`, probe%16)
			for _, request := range [][2]string{{"/v1/allocate", lease + `,"ports":[{}]}`}, {"/v1/free", lease + `}`}} {
				sent := time.Now()
				c.must(b, "POST", request[0], request[1])
				slowest = max(slowest, time.Since(sent))
			}
			remain = time.Now().Before(deadline) || strings.Contains(c.must(b, "GET", "/v1/leases?label=brief=&limit=1", ""), `"brief"`)
		}
		lasted = max(lasted, time.Since(deadline))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(slowest.Microseconds())/1000, "slowest-ms")
	b.ReportMetric(float64(lasted.Milliseconds()), "all-gone-ms")
}
