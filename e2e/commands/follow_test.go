package commands

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

// follower is a command that does not end. Its log has its output too.
type follower struct {
	*portdtest.Process
	t *testing.T
}

func follow(t *testing.T, m *portdtest.Member, args string) follower {
	script := `exec "$0" ` + args + ` >&2`
	command := portdtest.Command{Program: portdtest.Program(t, "sh"), Args: []string{"-c", script, portdtest.Binary(t)}, Env: []string{"PORTD_ADDR=" + m.Addr}}
	return follower{command.Start(t), t}
}

// await waits for a line that starts with a pattern.
func (f follower) await(pattern string) {
	f.t.Helper()
	line := regexp.MustCompile("(?m)^" + pattern)
	portdtest.Eventually(f.t, func() error {
		if !line.MatchString(f.Log()) {
			return fmt.Errorf("no line %q in:\n%s", pattern, f.Log())
		}
		return nil
	})
}

func TestEventsAreFollowedThroughAnOutage(t *testing.T) {
	t.Parallel()
	m := portdtest.Serve(t)
	c := clientOf(t, m)
	must(c.Allocate(t.Context(), onePort("before")))(t)
	events := follow(t, m, "events --follow --kind lease --json --timeout 5s")
	events.await(`\{.*"id":"before"`)
	m.Kill()
	events.await("Note: The cluster does not answer")
	m.Restart()
	must(c.Allocate(t.Context(), onePort("after")))(t)
	events.await(`\{.*"id":"after"`)
	events.Signal(os.Interrupt)
	exit := events.Wait()
	portdtest.Equal(t, "the status", exit.Code, 0)
	portdtest.Equal(t, "the events", strings.Count(exit.Stderr, `"action"`), 2)

	_, cursor, _ := strings.Cut(strings.TrimSpace(exit.Stderr), "--after ")
	must(c.Allocate(t.Context(), onePort("later")))(t)
	rest := portdtest.Run(t, "events", "--kind", "lease", "--after", cursor, "--json", "--addr", m.Addr).Stdout
	portdtest.Equal(t, "the events after the cursor", regexp.MustCompile(`"id":"\w+"`).FindAllString(rest, -1), []string{`"id":"later"`})

	// Another cluster takes the address, so the cursors expire.
	events, leases := follow(t, m, "events --follow"), follow(t, m, "get leases --watch")
	events.await(".* later ")
	leases.await("listed .* later ")
	m.Kill()
	portdtest.NoError(t, os.RemoveAll(m.DataDir))
	m.Restart()
	exit = events.Wait()
	portdtest.Equal(t, "the status", exit.Code, 1)
	portdtest.Contains(t, exit.Stderr, "expired", "Events were missed")
	leases.await("removed .* later ")
}

func TestListsAreWatchedWithAndWithoutAHistory(t *testing.T) {
	t.Parallel()
	for _, history := range []string{"1h", "0"} {
		t.Run(history, func(t *testing.T) {
			t.Parallel()
			m := portdtest.Serve(t, "--history", history, "--range", "voice=20000-20009")
			c, ctx := clientOf(t, m), t.Context()
			must(c.PutNode(ctx, api.Node{Name: "n1", Labels: api.Labels{"zone": "a"}}))(t)
			leases, nodes := follow(t, m, "get leases --range voice --watch"), follow(t, m, "get nodes -l zone=a -w --json")
			sets, servers := follow(t, m, "get sets -w"), follow(t, m, "get servers --state Starting -w")
			for _, table := range []follower{leases, sets, servers} {
				table.await("CHANGE ")
			}
			nodes.await(`\{"action":"listed","kind":"node","object":\{"name":"n1"`)

			must(c.PutSet(ctx, api.Set{Name: "lobby", Replicas: new(1), Template: &api.Template{Ports: []api.Port{{}}}}))(t)
			servers.await("added +lobby .* Starting ")
			must(c.ChangeServer(ctx, "lobby", startingServer(t, m, "lobby"), api.ServerChange{State: api.ServerReady}))(t)
			servers.await("removed +lobby ")
			sets.await("(added|changed) +lobby +1 +1 +1 ")

			must(c.Allocate(ctx, api.AllocateRequest{Node: "n1", ID: "call", Ports: []api.Port{{Range: "voice"}}}))(t)
			leases.await("added +n1 +call .* 20000/tcp ")
			must(c.Free(ctx, api.FreeRequest{Node: "n1", ID: "call"}))(t)
			leases.await("removed +n1 +call ")
			portdtest.Equal(t, "the watch shows a lease of another range", strings.Contains(leases.Log(), "set/"), false)

			must(c.PatchNode(ctx, "n1", []byte(`{"cordoned":true}`)))(t)
			nodes.await(`\{"action":"changed".*"cordoned":true`)
			must(c.PatchNode(ctx, "n1", []byte(`{"labels":null}`)))(t)
			nodes.await(`\{"action":"removed"`)
		})
	}
}
