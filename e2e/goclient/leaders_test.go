package goclient

import (
	"fmt"
	"slices"
	"testing"

	"github.com/portd/portd/internal/portdtest"
)

var faults = map[string]func(*portdtest.Member){
	"killed": func(m *portdtest.Member) { m.Kill() },
	"frozen": func(m *portdtest.Member) { m.Freeze() },
}

// leadersOf returns the name of each shard's leader, as a member sees it.
func leadersOf(t *testing.T, m *portdtest.Member) (names []string) {
	for _, s := range must(m.Cluster())(t).Shards {
		names = append(names, s.Leader)
	}
	return names
}

func TestCallsFollowTheLeaders(t *testing.T) {
	t.Parallel()
	for name, fail := range faults {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const shards = 3
			members := portdtest.ServeCluster(t, 3, "--shards", fmt.Sprint(shards))
			c, nodes := newClient(t, "", members...), nodeOfEach(shards)
			// One shard at a time, as the client passes over a leader that it has not heard from for a second.
			awaitNoHop := func(witness *portdtest.Member) (leaders []string) {
				for index, node := range nodes {
					portdtest.Eventually(t, func() error {
						leaders = leadersOf(t, witness)
						c.take()
						portdtest.NoError(t, c.churn(t.Context(), node))
						must(c.Allocate(t.Context(), c.onePort(node)))(t)
						for _, e := range c.take() {
							if leader := leaders[index]; len(e.nodes()) > 0 && (leader == "" || members.Named(leader).Addr != e.host) {
								return fmt.Errorf("a call for a shard that %q leads went to %s", leader, e.host)
							}
						}
						return nil
					})
				}
				return leaders
			}

			victim := members.Named(awaitNoHop(members[0])[0])
			fail(victim)
			portdtest.NoError(t, c.churn(t.Context(), nodes...))
			awaitNoHop(members[slices.IndexFunc(members, func(m *portdtest.Member) bool { return m != victim })])
		})
	}
}
