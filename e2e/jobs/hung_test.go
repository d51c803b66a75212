package jobs

import (
	"fmt"
	"syscall"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func TestFreePassesOverAHungMember(t *testing.T) {
	t.Parallel()
	c := portdtest.ServeCluster(t, 3)
	answered[api.Lease](t, c[0], "POST", "/v1/allocate", `{"node":"n1","id":"job","ports":[{}]}`)
	hangFirst(t, c)
	exit := portdtest.Command{Args: []string{"free", "--node", "n1", "--id", "job"}, Env: environmentOf(t, c...)}.Start(t).Wait()
	portdtest.Equal(t, "the status: "+exit.Stderr, exit.Code, 0)
	awaitNoLeases(t, c[1])
}

func TestLeasesAndNodesOutlastTwoHungMembers(t *testing.T) {
	t.Parallel()
	const ttl = "10s"
	c := portdtest.ServeCluster(t, 5, "--replicas", "5", "--shards", "1", bindableRange(t, 4))
	start := func(args ...string) *portdtest.Process {
		return portdtest.Command{Args: args, Env: environmentOf(t, c...)}.Start(t)
	}
	healthy, sh := c[2], portdtest.Program(t, "sh")
	run := start("run", "--node", "n1", "--ttl", ttl, "--timeout", "1m", "--", sh, "-c", "echo started >&2; exec sleep 600")
	// A node's first TTL counts as a heartbeat for all sets. The end of that changes its version too, so it comes first.
	answered[api.Node](t, healthy, "PUT", "/v1/nodes/n2", `{"heartbeatTTL":"500ms"}`)
	portdtest.Eventually(t, func() error {
		if node, err := portdtest.Call[api.Node](healthy.Client, "GET", "/v1/nodes/n2", ""); err != nil || node.Status.Ready {
			return fmt.Errorf("the node has not lapsed (%w)", err)
		}
		return nil
	})
	agent := start("agent", "--node", "n2", "--address", "127.0.0.1", "--set", "none", "--heartbeat-ttl", ttl, "--", sh)
	run.WaitLog("started")
	agent.WaitLog("the agent is running")
	node := answered[api.Node](t, healthy, "GET", "/v1/nodes/n2", "")
	lease := leasesOf(t, healthy, "")[0]

	c[0].Freeze()
	c[1].Freeze()
	// Once a lease that nobody renews has ended, so would the others have.
	answered[api.Lease](t, healthy, "POST", "/v1/allocate", `{"node":"n3","id":"clock","ports":[],"ttl":"`+ttl+`"}`)
	portdtest.Eventually(t, func() error {
		if clock, err := healthy.Leases("node=n3"); err != nil || len(clock) > 0 {
			return fmt.Errorf("a TTL has not passed (%w)", err)
		}
		return nil
	})
	portdtest.Equal(t, "the serial of the command's lease", leasesOf(t, healthy, "node=n1")[0].Serial, lease.Serial)
	portdtest.Equal(t, "the node, whose version a lapse would change", answered[api.Node](t, healthy, "GET", "/v1/nodes/n2", ""), node)
	run.Signal(syscall.SIGTERM)
	run.Wait()
}
