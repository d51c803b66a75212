package week

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/node/supervisor"
	"github.com/portd/portd/internal/portdtest"
)

// These are what a build's program can be.
const (
	notePid = "#!/bin/sh\n" + `echo $$ > "$STUDIO/$PORTD_SERVER.pid"; `
	play    = `exec "$STUDIO/gameserver" "$@"`

	workingBuild = notePid + play
	slowBuild    = notePid + `until [ -e "$STUDIO/loaded" ]; do sleep 0.2; done; ` + play
	brokenBuild  = notePid + `echo "cannot load the map" >&2; exit 3`
	garbage      = "\x00\x00\x00\x00"
)

// machine is a node with its agent, and a directory with its builds and the agent's state.
type machine struct {
	studio           *studio
	name, ports, dir string
	agent            *portdtest.Process
}

func newMachine(s *studio, number int) *machine {
	s.t.Helper()
	// The machines share an address, so each has other ports.
	m := &machine{studio: s, name: fmt.Sprint("n", number), ports: fmt.Sprintf("1%d000-1%[1]d999", number), dir: s.t.TempDir()}
	// Servers outlive their agent, which is killed before this runs.
	s.t.Cleanup(func() {
		for _, dir := range m.serverDirs() {
			process := must(supervisor.Dir(dir).Open())(s.t)
			portdtest.NoError(s.t, process.Stop(0))
			_, _ = process.Wait()
			process.Close()
		}
	})
	m.startAgent()
	return m
}

func (m *machine) startAgent() {
	m.studio.t.Helper()
	m.agent = m.studio.command("agent", "--set", arena, "--node", m.name, "--address", loopback, "--range", "default="+m.ports,
		"--heartbeat-ttl", "2m", "--state-dir", filepath.Join(m.dir, "state"),
		"--", filepath.Join(m.dir, "builds/{build}/server"), "-listen", loopback+":{game}").Start(m.studio.t)
	m.agent.WaitLog("the agent is running")
}

// expireHeartbeat saves the wait for a dead agent's heartbeat to lapse. The next agent registers its own TTL again.
func (m *machine) expireHeartbeat() {
	t := m.studio.t
	must(m.studio.PatchNode(t.Context(), m.name, []byte(`{"heartbeatTTL":"1s"}`)))(t)
}

// install replaces a build's program in one step, as a server may be starting.
func (m *machine) install(build, program string) {
	t, dir := m.studio.t, filepath.Join(m.dir, "builds", build)
	portdtest.NoError(t, os.MkdirAll(dir, 0o700))
	portdtest.NoError(t, os.WriteFile(filepath.Join(dir, "download"), []byte(program), 0o700))
	portdtest.NoError(t, os.Rename(filepath.Join(dir, "download"), filepath.Join(dir, "server")))
}

func (m *machine) serverDirs() []string {
	return must(filepath.Glob(filepath.Join(m.dir, "state/*/*/servers/*")))(m.studio.t)
}

// runs reports whether the machine has started a process for one of the servers with that build.
func (m *machine) runs(build string, servers []api.Server) bool {
	return slices.ContainsFunc(on(m, servers), func(server api.Server) bool {
		_, err := os.Stat(m.studio.pidFile(server))
		return server.Build == build && err == nil
	})
}

func (s *studio) pidFile(server api.Server) string { return filepath.Join(s.dir, server.Name+".pid") }

// signal sends a signal to the process of a server that has been Ready.
func (s *studio) signal(server api.Server, signal syscall.Signal) {
	s.t.Helper()
	pid := strings.TrimSpace(string(must(os.ReadFile(s.pidFile(server)))(s.t)))
	portdtest.NoError(s.t, syscall.Kill(must(strconv.Atoi(pid))(s.t), signal))
}
