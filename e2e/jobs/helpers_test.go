package jobs

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func TestMain(m *testing.M) { portdtest.RunCrowded(m, 1) }

func must[A any](answer A, err error) func(testing.TB) A { return portdtest.Must(answer, err) }

// bindableRange returns a flag that makes the default range of ports that are free on this host.
func bindableRange(t *testing.T, size int) string {
	var spans []string
	for range size / 2 {
		port := portdtest.ReservePort(t)
		spans = append(spans, fmt.Sprintf("%d-%d", port, port+1))
	}
	return "--range=default=" + strings.Join(spans, ",")
}

// environmentOf lets scripts find portd, and portd the members in their order.
func environmentOf(t *testing.T, members ...*portdtest.Member) []string {
	var addrs []string
	for _, m := range members {
		addrs = append(addrs, m.Addr)
	}
	return []string{"PORTD_ADDR=" + strings.Join(addrs, ","), "PATH=" + filepath.Dir(portdtest.Binary(t)) + ":" + os.Getenv("PATH")}
}

func awaitNoLeases(t *testing.T, m *portdtest.Member) {
	t.Helper()
	portdtest.Eventually(t, func() error {
		leases, err := m.Leases("")
		if len(leases) > 0 {
			return fmt.Errorf("these leases are left: %+v", leases)
		}
		return err
	})
}

// answered repeats a request to a cluster until it succeeds, as a leader may change at any time.
func answered[A any](t *testing.T, m *portdtest.Member, method, path, body string) (answer A) {
	t.Helper()
	portdtest.Eventually(t, func() (err error) {
		answer, err = portdtest.Call[A](m.Client, method, path, body)
		return err
	})
	return answer
}

func leasesOf(t *testing.T, m *portdtest.Member, query string) []api.Lease {
	t.Helper()
	return answered[api.List[api.Lease]](t, m, "GET", "/v1/leases?"+query, "").Items
}

// hangFirst freezes the first member, and waits until every shard has a leader among the others.
// A free that gives up after a few seconds can pass over a member, but may not outlast elections too.
func hangFirst(t *testing.T, c portdtest.Cluster) {
	t.Helper()
	c[0].Freeze()
	leasesOf(t, c[1], "")
}
