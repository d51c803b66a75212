package clustering

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

// awaitMetric waits until a series, or all of a name, adds up to want over the members.
func awaitMetric(t *testing.T, members portdtest.Cluster, name string, want float64) {
	t.Helper()
	portdtest.Eventually(t, func() error {
		var sum float64
		var found bool
		for _, m := range members {
			metrics, err := m.Metrics()
			if err != nil {
				return err
			}
			sum += metrics.Sum(name)
			for series := range metrics {
				found = found || series == name || strings.HasPrefix(series, name+"{")
			}
		}
		if !found || sum != want {
			return fmt.Errorf("%s is %v (present: %t), want %v", name, sum, found, want)
		}
		return nil
	})
}

func wantNoMetric(t *testing.T, m *portdtest.Member, prefix string) {
	t.Helper()
	for series := range must(m.Metrics())(t) {
		if strings.HasPrefix(series, prefix) {
			t.Errorf("the member shows %s", series)
		}
	}
}

func metaLeader(t *testing.T, c portdtest.Cluster) (leader *portdtest.Member) {
	t.Helper()
	portdtest.Eventually(t, func() error {
		for _, leader = range c {
			if metrics, _ := leader.Metrics(); metrics["portd_meta_leader"] == 1 {
				return nil
			}
		}
		return fmt.Errorf("none of %d members leads the meta group", len(c))
	})
	return leader
}

// healed wants every shard to have a leader and all its replicas, on live members alone.
func healed(c api.Cluster) error {
	for _, s := range c.Shards {
		onDead := slices.ContainsFunc(c.Members, func(m api.Member) bool { return !m.Alive && slices.Contains(s.Replicas, m.Name) })
		if onDead || s.Leader == "" || len(s.Replicas) != c.Replicas {
			return fmt.Errorf("shard %d is not healed", s.ID)
		}
	}
	return nil
}

func TestHealedClusterOutlivesASecondLossAndTakesBothBack(t *testing.T) {
	t.Parallel()
	c, promises := portdtest.ServeCluster(t, 5, "--heal-after", "1s"), newLedger(t)
	// Without healing, these two would take a shard's quorum with them.
	holders := awaitShape(t, c[0], spreadOver("a", "b", "c", "d", "e")).Shards[0].Replicas
	first, second := c.Named(holders[0]), c.Named(holders[1])
	rest := without(without(c, first), second)

	promises.during(rest, first.Kill)
	portdtest.Equal(t, "the number of members", len(awaitShape(t, rest[0], healed).Members), 5)
	promises.during(rest, second.Kill)
	awaitShape(t, rest[0], healed)
	awaitMetric(t, rest, `portd_members{state="down"}`, 2)
	awaitMetric(t, rest, "portd_shard_replicas_short", 0)
	portdtest.Equal(t, "the leases", leasesAt(t, rest[0], ""), promises.promised())

	// Both come back with replicas of shard 0 that still count the two of them as a majority.
	promises.during(rest, portdtest.Cluster{first, second}.Start)
	awaitShape(t, first, spreadOver("a", "b", "c", "d", "e"))
	promises.audit(c...)
}

func TestHealingMovesAVoteInTheMetaGroup(t *testing.T) {
	t.Parallel()
	// Of six members, the five that joined first vote.
	c := portdtest.ServeCluster(t, 5, "--shards", "1", "--heal-after", "1s")
	last := joiner(t, "f", c[0])
	last.Flags = append(last.Flags, "--heal-after", "1s")
	last.Restart()
	c = append(c, last)
	lease := must(allocate(t, c[0], "n1", "kept"))(t)
	c[0].Kill()
	portdtest.Eventually(t, func() error {
		for _, m := range c[1:] {
			if strings.Contains(m.Log(), `msg="taking a replica's vote" group=meta member=a`) {
				return nil
			}
		}
		return fmt.Errorf("a still votes: %+v", describe(t, c[1]))
	})

	// Of the first five voters only two are left now, which would be no quorum.
	holders := awaitShape(t, c[5], healed).Shards[0].Replicas
	must(allocate(t, c[5], "n1", "kept"))(t) // a write, so that the shard's last change of voters is committed
	victims := slices.DeleteFunc([]string{"b", "c", "d", "e"}, func(name string) bool { return slices.Contains(holders[1:], name) })
	c.Named(victims[0]).Kill()
	c.Named(victims[1]).Kill()
	must(portdtest.Persist(func() (api.Range, error) {
		return portdtest.Call[api.Range](c[5].Client, http.MethodPut, "/v1/ranges/voice", `{"ports":"100-199"}`)
	}))(t)
	portdtest.Equal(t, "the leases", leasesAt(t, c[5], ""), map[string]api.Lease{"kept": lease})
}
