package bench

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/portd/portd/internal/portdtest"
)

// An op is the expiry of 100,000 leases with one deadline. Meanwhile one client
// allocates and frees on every shard; slowest-ms is its worst wait.
func BenchmarkMassExpiry(b *testing.B) {
	const perNode = 100
	c, nodes := newCaller(startDaemon(b)), scaled(1000)
	const listBrief = "/v1/leases?label=brief=&limit=1"
	// The query is tried on a lease that lasts, as the others may end before it is sent.
	c.must(b, "POST", "/v1/allocate", `{"node":"n0","id":"lasting","ports":[{}],"labels":{"brief":""}}`)
	portdtest.Contains(b, c.must(b, "GET", listBrief, ""), `"brief"`)
	c.must(b, "POST", "/v1/free", `{"node":"n0","id":"lasting"}`)

	var slowest, lasted time.Duration
	for b.Loop() {
		deadline := time.Now().Add(time.Second + time.Duration(nodes)*2*time.Millisecond)
		together(b, 4, nodes, func(node int) error {
			ops, ttl := make([]string, perNode), max(time.Until(deadline), time.Second)
			for i := range ops {
				ops[i] = fmt.Sprintf(`{"allocate":{"node":"n%d","id":"%d","ports":[{}],"ttl":"%v","labels":{"brief":""}}}`, node, i, ttl)
			}
			answer, err := c.call("POST", "/v1/batch", `{"ops":[`+strings.Join(ops, ",")+`]}`)
			if err == nil && strings.Count(answer, `"brief"`) != perNode {
				return fmt.Errorf("not every lease was granted: %s", answer)
			}
			return err
		})

		for probe, remain := 0, true; remain; probe++ {
			lease := fmt.Sprintf(`{"node":"probe-%d","id":"probe"`, probe%16)
			for _, request := range [][2]string{{"/v1/allocate", lease + `,"ports":[{}]}`}, {"/v1/free", lease + `}`}} {
				sent := time.Now()
				c.must(b, "POST", request[0], request[1])
				slowest = max(slowest, time.Since(sent))
			}
			remain = time.Now().Before(deadline) || strings.Contains(c.must(b, "GET", listBrief, ""), `"brief"`)
		}
		lasted = max(lasted, time.Since(deadline))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(slowest.Microseconds())/1000, "slowest-ms")
	b.ReportMetric(float64(lasted.Milliseconds()), "all-gone-ms")
}
