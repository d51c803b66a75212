package commands

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/portd/portd/internal/portdtest"
)

// benched returns a member with one lease of a user's, and a check that it is left with just that.
func benched(t *testing.T) (m *portdtest.Member, wantClean func()) {
	m = portdtest.Serve(t, "--range", "tiny=100-101")
	c := clientOf(t, m)
	must(c.Allocate(t.Context(), onePort("mine")))(t)
	return m, func() {
		t.Helper()
		portdtest.Equal(t, "the leases", len(must(m.Leases(""))(t)), 1)
		portdtest.Equal(t, "the nodes", count(t, c.Nodes(t.Context())), 1)
	}
}

func benchArgs(m *portdtest.Member, more ...string) []string {
	return append([]string{"bench", "--addr", "http://" + m.Addr + "/", "--connections", "4", "--nodes", "20"}, more...)
}

func TestBenchPrintsItsFiguresAndLeavesNothing(t *testing.T) {
	t.Parallel()
	m, wantClean := benched(t)
	exit := portdtest.Run(t, benchArgs(m, "--duration", "100ms")...)
	portdtest.Equal(t, "the status", exit.Code, 0)
	portdtest.Contains(t, exit.Stdout, "OPS/S", "P99.9")

	var result struct {
		Operations   int
		P50Ms, MaxMs float64
	}
	exit = portdtest.Run(t, benchArgs(m, "--duration", "250ms", "--rate", "400", "--batch", "10", "--json")...)
	portdtest.NoError(t, json.Unmarshal([]byte(exit.Stdout), &result))
	switch {
	case result.Operations < 100: // a run that falls behind still ends on time
		portdtest.Contains(t, exit.Stderr, "did not keep up")
	case result.Operations != 100 || result.P50Ms <= 0 || result.MaxMs < result.P50Ms:
		t.Errorf("got %+v, want 100 operations and their latencies", result)
	}
	wantClean()
}

func TestBenchCleansUpAfterCtrlC(t *testing.T) {
	t.Parallel()
	m, wantClean := benched(t)
	bench := portdtest.Command{Args: benchArgs(m, "--duration", "1h", "--rate", "50")}.Start(t)
	bench.WaitLog("ops/s")
	bench.Signal(os.Interrupt)
	exit := bench.Wait()
	portdtest.Equal(t, "the status", exit.Code, 1)
	portdtest.Contains(t, exit.Stdout+exit.Stderr, "P99", "interrupted")
	wantClean()
}

func TestBenchCleansUpAfterARefusal(t *testing.T) {
	t.Parallel()
	m, wantClean := benched(t)
	for rangeName, says := range map[string]string{"tiny": "range_exhausted", "missing": `"missing"`} {
		exit := portdtest.Run(t, benchArgs(m, "--range", rangeName)...)
		portdtest.Equal(t, "the status", exit.Code, 1)
		portdtest.Contains(t, exit.Stderr, says)
		portdtest.Equal(t, "it printed JSON", strings.Contains(exit.Stderr, `{"`), false)
	}

	bench := portdtest.Command{Args: benchArgs(m, "--duration", "1h", "--rate", "50")}.Start(t)
	bench.WaitLog("ops/s")
	must(clientOf(t, m).DeleteRange(t.Context(), "default"))(t)
	exit := bench.Wait()
	portdtest.Equal(t, "the status", exit.Code, 1)
	portdtest.Contains(t, exit.Stdout+exit.Stderr, "P99", "figures so far", "a request failed: invalid: ")
	wantClean()
}

func TestBenchEndsAtARateThatCannotBeKept(t *testing.T) {
	t.Parallel()
	m, wantClean := benched(t)
	exit := portdtest.Run(t, benchArgs(m, "--duration", "100ms", "--rate", "1e8")...)
	portdtest.Equal(t, "the status", exit.Code, 0)
	portdtest.Contains(t, exit.Stderr, "did not keep up")
	wantClean()
}
