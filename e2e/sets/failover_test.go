package sets

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
	"github.com/portd/portd/shard"
)

// serveThree makes the test parallel, and gives it a cluster of three with ten nodes.
func serveThree(t *testing.T, capacity int) fleet {
	t.Helper()
	t.Parallel()
	f := fleet{t, portdtest.ServeCluster(t, 3, "--shards", "2")}
	for i := range 10 {
		f.patchNode(fmt.Sprint("n", i), fmt.Sprintf(`{"capacity":%d}`, capacity))
	}
	return f
}

// The gauges that name a leader.
var leadsLobby, leadsMeta = fmt.Sprintf(`portd_shard_leader{shard="%d"}`, shard.Of("lobby", 2)), "portd_meta_leader"

func (f fleet) leader(gauge string) *portdtest.Member {
	f.t.Helper()
	var index int
	eventually(f.t, "that a member has "+gauge, true, func() bool {
		index = slices.IndexFunc(f.members, func(m *portdtest.Member) bool { return portdtest.Must(m.Metrics())(f.t)[gauge] == 1 })
		return index >= 0
	})
	return f.members[index]
}

func awaitAtLeast(t *testing.T, what string, count *atomic.Int64, least int64) {
	t.Helper()
	eventually(t, what, least, func() int64 { return min(count.Load(), least) })
}

func TestNoServerIsClaimedTwiceOrStoppedAcrossAFailover(t *testing.T) {
	const servers, claims = 500, 1000
	f := serveThree(t, servers/10)
	f.warm("lobby", servers, `"stopGrace":"1h","limits":{"maxDelete":2}`)
	body := func(i int) string {
		return fmt.Sprintf(`{"sets":["lobby"],"id":"match-%d","labels":{"match":"%[1]d"},"counters":{"claims":{"action":"Increment"}}}`, i)
	}

	// They set out in waves, or the first 500 would leave the kill and the scale-down nothing to meet.
	var claiming errgroup.Group
	var met atomic.Int64
	answers := make([]api.Server, claims)
	launch := func(first, end int) {
		for i := first; i < end; i++ {
			claiming.Go(func() (err error) {
				if answers[i], err = call[api.Server](f, "POST", "/v1/claim", body(i)); errors.Is(err, api.ErrNoServerReady) {
					return nil
				}
				met.Add(1)
				return err
			})
		}
	}
	leader := f.leader(leadsLobby)
	launch(0, 150)
	awaitAtLeast(t, "the claims that were met", &met, 10)
	launch(150, 250)
	leader.Kill()
	f.scale("lobby", 0)
	eventually(t, "that the scale-down has begun", true, func() bool { return f.set("lobby").Status.ShutdownReplicas > 0 })
	launch(250, claims)
	portdtest.NoError(t, claiming.Wait())

	leader.Restart()
	won := int(met.Load())
	t.Logf("%d servers were claimed, and %d stopped", won, servers-won)
	stored := map[string]api.Server{}
	for _, s := range f.await("lobby", tally{"Allocated": won, "Shutdown": servers - won}) {
		stored[s.Name] = s
	}
	f.awaitOneToOne("lobby")
	for i, answer := range answers {
		if answer.Name == "" {
			continue
		}
		equal(t, "the state, match and count", []any{answer.State, answer.Labels["match"], answer.Counters["claims"].Count}, []any{api.ServerAllocated, fmt.Sprint(i), int64(1)})
		equal(t, "what is stored", stored[answer.Name], answer)
		equal(t, "a repeat", f.claim(body(i)), answer)
	}
	portdtest.Eventually(t, leader.Verify)
}

// churner plays agents whose servers keep crashing, and checks every list that it reads.
type churner struct {
	fleet
	replicas, maxInFlight int
	crashing              atomic.Bool
	freed                 atomic.Int64
}

func (c *churner) run(ctx context.Context) error {
	for ; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
		list, err := call[api.List[api.Server]](c.fleet, "GET", "/v1/sets/lobby/servers", "")
		if err != nil {
			return err
		}
		states := tallyOf(list.Items, byState)
		if inFlight := states["Pending"] + states["Starting"]; inFlight > c.maxInFlight || inFlight+states["Ready"] > c.replicas {
			return fmt.Errorf("the set has more servers than its rules allow: %v", states)
		}
		var acting errgroup.Group
		for i, s := range list.Items {
			acting.Go(func() error { return c.act(s, i%4 == 0 && c.crashing.Load()) })
		}
		if err := acting.Wait(); err != nil {
			return err
		}
	}
	return nil
}

func (c *churner) act(s api.Server, crash bool) error {
	switch {
	case s.State == api.ServerStarting:
		return c.try("POST", pathOf(s), `{"state":"Ready"}`)
	case s.State == api.ServerReady && crash:
		// A repeat may find it stopped.
		if err := c.try("POST", pathOf(s), `{"state":"Unhealthy","uptime":"1m"}`); !errors.Is(err, api.ErrConflict) {
			return err
		}
	case s.State == api.ServerShutdown:
		answer, err := call[api.FreeResponse](c.fleet, "POST", "/v1/free", fmt.Sprintf(`{"node":%q,"id":%q}`, s.Node, leaseIDOf(s)))
		if answer.Freed {
			c.freed.Add(1)
		}
		return err
	}
	return nil
}

// The nodes have just room for the set, so replacements go by way of virtual nodes.
func TestASetKeepsItsRulesAcrossFailovers(t *testing.T) {
	c := &churner{fleet: serveThree(t, 6), replicas: 60, maxInFlight: 12}
	c.put("lobby", c.replicas, fmt.Sprintf(`"stopGrace":"1h","limits":{"maxCreate":5,"maxInFlight":%d}`, c.maxInFlight))
	c.crashing.Store(true)
	ctx, stop := context.WithCancel(t.Context())
	agents, ctx := errgroup.WithContext(ctx)
	agents.Go(func() error { return c.run(ctx) })
	finish := func() {
		t.Helper()
		stop()
		portdtest.NoError(t, agents.Wait())
	}
	progress := func() {
		t.Helper()
		target := c.freed.Load() + 30
		eventually(t, "that servers are replaced", true, func() bool { return c.freed.Load() >= target || ctx.Err() != nil })
		if ctx.Err() != nil {
			finish()
		}
	}

	for _, gauge := range []string{leadsLobby, leadsMeta, leadsLobby, leadsMeta} {
		progress()
		leader := c.leader(gauge)
		leader.Kill()
		progress()
		leader.Restart()
	}
	c.crashing.Store(false)
	eventually(t, "that all are Ready", true, func() bool {
		servers := c.servers("lobby", "")
		return len(servers) == c.replicas && tallyOf(servers, byState)["Ready"] == c.replicas || ctx.Err() != nil
	})
	finish()
	c.awaitOneToOne("lobby")
	portdtest.Eventually(t, c.members[0].Verify)
}
