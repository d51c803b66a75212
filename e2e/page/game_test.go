package page

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/node/supervisor"
	"github.com/portd/portd/internal/portdtest"
)

// gameScript reports Ready, and crashes with the words that are written to its pipe. $0 is the directory of the pipes.
const gameScript = `mkfifo "$0/$PORTD_SERVER"
curl -s --noproxy '*' "$1/v1/sets/arena/servers/$PORTD_SERVER" -d '{"state":"Ready"}' >/dev/null
read -r words <"$0/$PORTD_SERVER"; echo "$words"; exit 3`

// providerScript fails while its directory has the file "broken".
const providerScript = `if [ -e broken ]; then echo 'the cloud is out of addresses' >&2; exit 1; fi; echo '{"ingress":[{"ip":"192.0.2.7"}]}'`

// startAgent runs the set arena on a node with room for two servers.
func startAgent(t *testing.T, m *portdtest.Member, node, pipes string) {
	portdtest.Program(t, "curl")
	dir := t.TempDir()
	t.Cleanup(func() { // the servers outlive their agent
		for _, server := range must(filepath.Glob(filepath.Join(dir, "portd-agent/*/*/servers/*")))(t) {
			process := must(supervisor.Dir(server).Open())(t)
			portdtest.NoError(t, process.Stop(0))
			_, _ = process.Wait()
			process.Close()
		}
	})
	portdtest.Command{Dir: dir, Args: []string{
		"agent", "--addr", m.Addr, "--node", node, "--address", "127.0.0.1", "--set", "arena", "--capacity", "2", "--heartbeat-ttl", "1m",
		"--ready=self", "--", "sh", "-c", gameScript, pipes, m.Addr,
	}}.Start(t)
}

func TestThePageFollowsAGameWithItsAgentsAndBalancer(t *testing.T) {
	t.Parallel()
	// An agent starts no server on a port that another program of this host has bound.
	first := portdtest.ReserveSixPorts(t)
	m, pipes := portdtest.Serve(t, "--range", fmt.Sprintf("default=%d-%d", first, first+5)), t.TempDir()
	page := open(t, m, "")
	page.send("PUT", "sets/arena", `{"replicas":2,"strategy":{},"template":{"build":"1.0","ports":[{"name":"game","protocol":"UDP"}]}}`)
	startAgent(t, m, "n1", pipes)

	page.step("a set without room says how many are Pending and why", func(_ *testing.T, page tab) {
		page.waitFor(row("sets", "arena"), "Healthy 2 2")
		page.send("PATCH", "sets/arena", `{"replicas":3}`)
		page.waitFor(row("sets", "arena"), "NoNodeFits", "1 Pending", "at capacity", "3 2 0 0 0 1")
		page.waitFor("#nodes", "A virtual node stands for machines that are missing")
		page.waitFor("#summary", "Virtual nodes 1 machines are missing")
		page.shoot("pending")
		page.enter(row("sets", "arena") + " a")
		page.waitFor("#set", "1 Pending", "A virtual node stands for", "portd agent", "Ready 2")
		page.waitFor("#servers", "Pending", "NoNodeFits")
		page.waitFor("#builds", "Complete")
		page.showsNoGreen("main")
		page.shoot("set-pending")
	})

	startAgent(t, m, "n2", pipes)
	page.step("once it has room it is healthy, whatever its last event", func(_ *testing.T, page tab) {
		page.waitFor("#set", "Healthy", "Ready 3", "!NoNodeFits")
		page.enter("#set summary")
		page.waitFor("#set details", "NoNodeFits")
	})

	page.step("a service shows how its balancer stands now", func(t *testing.T, page tab) {
		page.send("PUT", "services/front", `{"type":"LoadBalancer","set":"arena","ports":[{"protocol":"UDP","port":5000,"targetPort":"game"}]}`)
		page.visit("view=services")
		page.waitFor(row("services", "front"), "No balancer")

		dir := t.TempDir()
		portdtest.NoError(t, os.WriteFile(filepath.Join(dir, "broken"), nil, 0o600))
		balancer := portdtest.Command{Dir: dir, Args: []string{"balancer", "--addr", m.Addr, "--provider", "exec", "--", "sh", "-c", providerScript}}.Start(t)
		page.waitFor(row("services", "front"), "Failing", "out of addresses")
		portdtest.NoError(t, os.Remove(filepath.Join(dir, "broken")))
		page.waitFor(row("services", "front"), "Configured", "3 192.0.2.7", "!out of addresses")

		// Events of other kinds say nothing of the present.
		uid := must(portdtest.Call[api.Service](m.Client, "GET", "/v1/services/front", ""))(t).UID
		page.send("POST", "services/front/report", fmt.Sprintf(`{"uid":%q,"event":{"type":"Warning","reason":"BackendsSilent","message":"once"}}`, uid))
		page.enter(row("services", "front") + " a")
		page.waitFor("#service", "Configured", "Backends (3)", "127.0.0.1")
		page.shoot("service")

		balancer.Kill()
		page.awaitRequests("services/front")
		page.waitFor("#service", "last reported at", "cannot tell whether it still runs")
		page.showsNoGreen("#service")

		// The last report is then that of a balancer which the service no longer wants.
		page.send("PATCH", "services/front", `{"loadBalancerClass":"cloud"}`)
		page.waitFor("#service", "No balancer", "of the class cloud")
		page.send("PATCH", "services/front", `{"type":"NodePort","loadBalancerClass":null}`)
		page.waitFor("#service", "Old balancer")
	})

	match := must(portdtest.Call[api.Server](m.Client, "POST", "/v1/claim", `{"sets":["arena"],"id":"match-42"}`))(t)
	page.step("a set shows its rollout, and its servers by build and state", func(_ *testing.T, page tab) {
		page.send("PATCH", "sets/arena", `{"stopDelay":"0s","template":{"build":"1.1"}}`)
		page.visit("view=set&set=arena")
		page.waitFor("#builds", "Draining", "revision 2 (wanted) 1.1 2 0 0 0 0 0", "revision 1 1.0 0 1 0 0 0 0")
		page.waitFor("#servers table", match.Name)
		page.tabTo("select[name=state]")
		page.press("A")
		page.waitFor("#servers table", match.Name+" Allocated", "1.0 match-42", "!Ready")
	})

	page.step("a set shows why its last servers ended", func(t *testing.T, page tab) {
		page.waitFor("#ended", "Replaced", "!Crashed")
		portdtest.NoError(t, os.WriteFile(filepath.Join(pipes, match.Name), []byte("<b>out of luck\n"), 0o600))
		page.waitFor(row("ended", match.Name), "Crashed, exit code 3", "match-42")
		page.enter(row("ended", match.Name) + " summary")
		page.waitFor("#ended", "<b>out of luck", "Replaced")
		page.waitFor("#builds", "Complete", "!revision 1")
		page.shoot("ended")
	})

	page.step("the history says what became of a claim", func(_ *testing.T, page tab) {
		page.enter(row("ended", match.Name) + " a[href*=claim]")
		page.waitFor("#claim-history tbody tr", match.Name, "Removed", "Crashed, exit code 3")
		page.waitFor("#claim-history", "Allocated")
		page.fill("port", fmt.Sprint(match.Ports[0].HostPort, "\r"))
		page.waitFor("#lease-history", api.ServerLeaseID("arena", match.Name))
		page.shoot("history")
		page.fill("claim", "match-43\r")
		page.waitFor("#claim-history", "no such claim")
	})
}
