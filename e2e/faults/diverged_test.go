package faults

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/e2e/internal/plant"
	"github.com/portd/portd/internal/portdtest"
)

// Every round ends with a verify. Here one replica starts from a state that has a lease which the others lack.
// The cluster's own timer must find that too, and keep showing it until the replica is mended.
func TestAPlantedDivergenceIsCaught(t *testing.T) {
	t.Parallel()
	c := portdtest.ServeCluster(t, 3, "--shards", "1", "--verify-every", "1s")
	awaitLastVerify(t, c, func(last api.LastVerification) bool { return last.OK })
	c[2].Stop()
	awaitLastVerify(t, c[:2], func(last api.LastVerification) bool { return !last.OK && !last.Differs })

	plant.Divergence(t, c[2], 1)
	c[2].Start()

	awaitLastVerify(t, c, func(last api.LastVerification) bool { return last.Differs })
	logs := c[0].Log() + c[1].Log() + c[2].Log()
	portdtest.Contains(t, logs, `level=ERROR msg="verify found a difference" problem="shard-0 differs`)
	portdtest.Eventually(t, func() error { return findsDifference(c[0]) })

	c[2].Kill()
	awaitLastVerify(t, c[:2], func(last api.LastVerification) bool {
		return last.Differs && strings.Contains(strings.Join(last.Problems, " "), "on c could not be checked")
	})
	portdtest.NoError(t, os.RemoveAll(c[2].DataDir))
	c[2].Restart()
	awaitLastVerify(t, c, func(last api.LastVerification) bool { return last.OK })
}

func TestADifferenceThatAnOperatorFindsPagesAtOnce(t *testing.T) {
	t.Parallel()
	c := portdtest.ServeCluster(t, 3, "--shards", "1", "--verify-every", "0")
	c[2].Stop()
	plant.Divergence(t, c[2], 1)
	c[2].Start()
	portdtest.Eventually(t, func() error { return findsDifference(c[0]) })
	awaitLastVerify(t, c, func(last api.LastVerification) bool { return last.Differs })
}

func findsDifference(m *portdtest.Member) error {
	if err := m.Verify(); err == nil || !strings.Contains(err.Error(), "differ") {
		return fmt.Errorf("verify does not find the replicas different: %w", err)
	}
	return nil
}

// awaitLastVerify waits until every member shows a wanted result, and one of them the metric that goes with it.
func awaitLastVerify(t *testing.T, c portdtest.Cluster, wanted func(api.LastVerification) bool) {
	t.Helper()
	portdtest.Eventually(t, func() error {
		var gauges []float64
		want := []float64{1}
		for _, m := range c {
			described, err := m.Cluster()
			if err != nil {
				return err
			}
			if described.Verify == nil || !wanted(*described.Verify) {
				return fmt.Errorf("the last verify is %+v", described.Verify)
			}
			if described.Verify.Differs {
				want = []float64{0}
			}
			if gauge, shown := portdtest.Must(m.Metrics())(t)["portd_verify_ok"]; shown {
				gauges = append(gauges, gauge)
			}
		}
		if !slices.Equal(gauges, want) {
			return fmt.Errorf("portd_verify_ok is %v, want %v", gauges, want)
		}
		return nil
	})
}
