package balancers

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/node/balancer"
	"github.com/portd/portd/internal/portdtest"
)

// fatal keeps a file for each balancer, and kills portd balancer at the moment that it is given.
const fatal = `
cd "$1"
[ "$2" = "before $3" ] && kill -9 $PPID && exit 1
if [ "$3" = delete ]; then rm -f balancer; else cat >balancer; fi
[ "$2" = "after $3" ] && kill -9 $PPID && exit 1
echo '{"ingress":[{"hostname":"web.test"}]}'
`

func (f fleet) portState(port int) api.PortState {
	f.t.Helper()
	return must(f.Port(f.t.Context(), "n1", port))(f.t).State
}

func (f fleet) awaitFree(port int) {
	f.t.Helper()
	awaitEqual(f.t, "the node port is held", false, func() bool { return f.portState(port) == api.PortHeld })
}

func TestKillingTheBalancerBetweenSteps(t *testing.T) {
	f := serve(t)
	f.node("n1", `{"address":"10.0.0.1"}`)
	for _, moment := range []string{"before ensure", "after ensure", "before delete", "after delete"} {
		for _, deleteMeanwhile := range []bool{false, true} {
			creating, dir := strings.HasSuffix(moment, "ensure"), t.TempDir()
			if !creating && !deleteMeanwhile {
				continue
			}
			start := func(moment string) *portdtest.Process {
				return f.command("--provider", "exec", "--", "sh", "-c", fatal, "sh", dir, moment)
			}
			doomed, port := start(moment), f.put(api.Service{Name: "web"}).Ports[0].NodePort
			if !creating {
				f.awaitEvent("web", ensured)
				f.remove("web")
			}
			portdtest.Equal(t, "the exit status "+moment, doomed.Wait().Code, -1)
			if deleteMeanwhile {
				f.remove("web")
				portdtest.Equal(t, "deleting "+moment, f.get("web").Deleting, true)
				portdtest.Equal(t, "the node port "+moment, f.portState(port), api.PortHeld)
			}

			next := start("never")
			if !deleteMeanwhile {
				portdtest.Equal(t, "the ingress "+moment, f.awaitEvent("web", ensured).Status.Ingress, []api.Ingress{{Hostname: "web.test"}})
				must(os.Stat(filepath.Join(dir, "balancer")))(t)
				f.remove("web")
			}
			f.awaitGone("web")
			portdtest.Equal(t, "the balancers left "+moment, len(must(os.ReadDir(dir))(t)), 0)
			f.awaitFree(port)
			next.Stop()
		}
	}
}

func TestKillingTheLeaderBetweenSteps(t *testing.T) {
	t.Parallel()
	f := fleetOf(t, portdtest.ServeCluster(t, 3, "--shards", "2"))
	r := f.record(balancer.Config{})
	var leader *portdtest.Member
	kill := func() {
		awaitEqual(t, "there is a leader", true, func() bool {
			i := slices.IndexFunc(f.members, func(m *portdtest.Member) bool { return must(m.Metrics())(t)["portd_meta_leader"] == 1 })
			leader = f.members[max(i, 0)]
			return i >= 0
		})
		leader.Kill()
	}
	f.node("n1", `{"address":"10.0.0.1"}`)

	r.during("ensure web", func() { f.put(api.Service{Name: "web"}) }, kill)
	web := f.awaitEvent("web", ensured)
	portdtest.Equal(t, "the ingress", web.Status.Ingress, recordedIngress)
	leader.Restart()

	r.during("delete web", func() { f.remove("web") }, kill)
	f.awaitGone("web")
	leader.Restart()
	f.awaitFree(web.Ports[0].NodePort)
	r.expect("two failovers", "ensure web", "delete web")
	portdtest.Eventually(t, leader.Verify)
}

func TestTheBalancerOutlivesAnOutage(t *testing.T) {
	f := serve(t)
	f.node("n1", `{"address":"10.0.0.1"}`)
	r := f.record(balancer.Config{})
	r.during("ensure web", func() { f.put(api.Service{Name: "web"}) }, f.members[0].Kill)
	f.members[0].Restart()
	portdtest.Equal(t, "the ingress", f.awaitEvent("web", ensured).Status.Ingress, recordedIngress)
	r.expect("the outage", "ensure web")
	f.node("n2", `{"address":"10.0.0.2"}`)
	r.expect("a new node", "update web")
}
