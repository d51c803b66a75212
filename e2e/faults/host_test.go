package faults

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/node/supervisor"
	"github.com/portd/portd/internal/portdtest"
)

// One node has real agents and processes. The servers of hostedSet come and go, and those of keptSet stay.
const (
	hostNode           = "host"
	hostedSet, keptSet = "hosted", "kept"
	hostedReplicas     = 3
)

var hostedSets = []string{hostedSet, keptSet}

// serverScript holds a named pipe open, which shows that it runs. It ends with the test, which holds the pipe "test".
const serverScript = `mkfifo "servers/$PORTD_SERVER" && exec 3<>"servers/$PORTD_SERVER" && read -r _ <test`

// host is the machine of hostNode.
type host struct {
	t   *testing.T
	dir string
	// ports are its games range.
	ports string
	flags []string
	// program is the portd that the next agents run, as in [portdtest.Command].
	program string
	// agents are by set.
	agents map[string]*portdtest.Process
}

func newHost(t *testing.T, cluster portdtest.Cluster) *host {
	// An agent starts no server whose ports are in use, so they must be free on this machine.
	var spans, addrs []string
	for range 3 * hostedReplicas {
		port := portdtest.ReservePort(t)
		spans = append(spans, fmt.Sprintf("%d-%d", port, port+1))
	}
	for _, member := range cluster {
		addrs = append(addrs, member.Addr)
	}
	h := &host{t: t, dir: t.TempDir(), agents: map[string]*portdtest.Process{}, ports: strings.Join(spans, ","), flags: []string{
		"--addr", strings.Join(addrs, ","), "--node", hostNode, "--ready", "self", "--", portdtest.Program(t, "sh"), "-c", serverScript,
	}}
	portdtest.NoError(t, os.Mkdir(filepath.Join(h.dir, "servers"), 0o700))
	portdtest.NoError(t, syscall.Mkfifo(filepath.Join(h.dir, "test"), 0o600))
	pipe := portdtest.Must(os.OpenFile(filepath.Join(h.dir, "test"), os.O_RDWR, 0))(t)

	// Servers outlive their agents, which are killed before this runs.
	t.Cleanup(func() {
		defer pipe.Close()
		for _, dir := range portdtest.Must(filepath.Glob(h.stateOf("*", "*")))(t) {
			process := portdtest.Must(supervisor.Dir(dir).Open())(t)
			portdtest.NoError(t, process.Stop(0))
			_, _ = process.Wait()
			process.Close()
		}
	})
	return h
}

// stateOf returns the directory that an agent has for a server.
func (h *host) stateOf(set, server string) string {
	return filepath.Join(h.dir, "portd-agent", hostNode, set, "servers", server)
}

func (h *host) startAgents() {
	for _, set := range hostedSets {
		h.startAgent(set)
	}
}

func (h *host) startAgent(set string) {
	h.agents[set] = portdtest.Command{Program: h.program, Args: append([]string{"agent", "--set", set}, h.flags...), Dir: h.dir}.Start(h.t)
}

func (h *host) killAgents() {
	h.t.Helper()
	for _, agent := range h.agents {
		if agent.Exited() {
			h.t.Fatal("an agent has exited by itself")
		}
		agent.Kill()
	}
}

func (h *host) runs(server string) bool {
	// This fails unless the pipe has a reader.
	pipe, err := os.OpenFile(filepath.Join(h.dir, "servers", server), os.O_WRONLY|syscall.O_NONBLOCK, 0)
	return err == nil && pipe.Close() == nil
}

// running returns the names of the servers that have a process, in order.
func (h *host) running() (servers []string) {
	for _, pipe := range portdtest.Must(os.ReadDir(filepath.Join(h.dir, "servers")))(h.t) {
		if h.runs(pipe.Name()) {
			servers = append(servers, pipe.Name())
		}
	}
	return servers
}

// lookAt finds a server only if it has its lease and its process.
func (h *host) lookAt(ctx context.Context, via *portdtest.Client, s api.Server) (holding, error) {
	if !h.runs(s.Name) {
		return holding{}, fmt.Errorf("%w: %s has no process", errGone, s.Name)
	}
	return lookAtLease(ctx, via, s)
}

func (r *round) registerHost() {
	r.t.Helper()
	var sets []api.Set
	for _, name := range hostedSets {
		set := gameSet(name, hostedReplicas, api.Packed)
		set.NodeSelector = api.Labels{"hosts": "processes"}
		sets = append(sets, set)
	}
	node := hostOf(sets[0], hostNode)
	node.Ranges = map[string]string{gamesRange: r.host.ports}
	r.put("/v1/nodes/"+hostNode, node)
	r.createSets(sets...)
}

// startReporter reports for the host's processes, as they would with --ready self.
func (g *group) startReporter() {
	reported := map[string]bool{}
	g.start("the reporter", func(v *visitor, _ context.Context) {
		time.Sleep(agentPause)
		for _, l := range v.listLeases("node=" + hostNode) {
			set, name, _ := serverOf(l)
			switch {
			case l.Stopping:
				v.history.endServer(name)
			case !reported[name] && g.host.runs(name):
				reported[name] = v.reportStart(set, name)
				v.history.noteIf("process_started", reported[name])
			}
		}
	})
}

// startHostedMatches plays few matches, since each costs a process.
func (g *group) startHostedMatches(sets ...string) {
	g.start(g.uniqueName("hosted-match"), func(v *visitor, ctx context.Context) {
		v.impatient = true
		v.playMatch(ctx, v.newMatchAmong(sets, v.random.IntN(2) == 0), false)
		v.pause(ctx, 600*time.Millisecond)
	})
	g.startJanitor(hostedSet)
}

func (g *group) watchProcess(m *match) {
	g.startWatcher(errand{m.tenant, look, func(ctx context.Context, via *portdtest.Client) (holding, error) {
		return g.host.lookAt(ctx, via, *m.server.Load())
	}})
}
