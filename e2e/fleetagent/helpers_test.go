package fleetagent

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/client"
	"github.com/portd/portd/internal/node/supervisor"
	"github.com/portd/portd/internal/portdtest"
)

const node, lobby = "n1", "lobby"

// Scripts for sh. Each server's first notes its process id.
const (
	notePid = `echo $$ > "$PORTD_SERVER.new"; mv "$PORTD_SERVER.new" "$PORTD_SERVER.pid"; `
	play    = `exec "$EXAMPLES/gameserver" -listen 127.0.0.1:{game}`
)

func must[A any](answer A, err error) func(testing.TB) A { return portdtest.Must(answer, err) }

// buildExamples returns their directory, which go test removes.
var buildExamples = sync.OnceValues(func() (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	_, err = portdtest.Go("build", "-o", self+".examples/", "./examples/...")
	return self + ".examples", err
})

// fleet is a cluster whose default range has ports that are free on this host.
type fleet struct {
	*client.Client
	t      *testing.T
	member *portdtest.Member
	// dir is the agents' working directory, with their state.
	dir string
	// ports are the range's, in the order of picks.
	ports []int
	// program is the portd that start runs, if not today's.
	program string
}

func newFleet(t *testing.T, flags ...string) *fleet {
	t.Helper()
	if runtime.GOOS != "linux" {
		portdtest.Lacks(t, "the socket table of Linux")
	}
	t.Parallel()
	f := &fleet{t: t, dir: t.TempDir()}
	var spans []string
	for range 4 {
		port := portdtest.ReservePort(t)
		f.ports, spans = append(f.ports, port, port+1), append(spans, fmt.Sprintf("%d-%d", port, port+1))
	}
	slices.Sort(f.ports)
	f.member = portdtest.Serve(t, append(flags, "--range", "default="+strings.Join(spans, ","))...)
	f.Client = must(client.New(client.Config{Addrs: []string{f.member.Addr}, RetryFor: portdtest.Patience}))(t)
	// Servers outlive their agents, which are killed before this runs.
	t.Cleanup(func() {
		for _, dir := range f.serverDirs() {
			process := must(supervisor.Dir(dir).Open())(t)
			portdtest.NoError(t, process.Stop(0))
			_, _ = process.Wait()
			process.Close()
		}
	})
	return f
}

func (f *fleet) serverDirs() []string {
	return must(filepath.Glob(filepath.Join(f.dir, "portd-agent/*/*/servers/*")))(f.t)
}

func (f *fleet) start(args ...string) *portdtest.Process {
	f.t.Helper()
	env := []string{"PORTD_ADDR=" + f.member.Addr, "EXAMPLES=" + must(buildExamples())(f.t)}
	return portdtest.Command{Program: f.program, Args: args, Env: env, Dir: f.dir}.Start(f.t)
}

// portd runs a command that must succeed, and returns what it printed.
func (f *fleet) portd(args ...string) string {
	f.t.Helper()
	exit := f.start(args...).Wait()
	if exit.Code != 0 {
		f.t.Fatalf("portd %v: %+v", args, exit)
	}
	return exit.Stdout
}

// agentOf starts an agent of lobby on n1, unless the flags say otherwise.
func (f *fleet) agentOf(command []string, flags ...string) *portdtest.Process {
	f.t.Helper()
	own := []string{"agent", "--node", node, "--address", "127.0.0.1", "--set", lobby, "--heartbeat-ttl", "1m"}
	agent := f.start(slices.Concat(own, flags, []string{"--"}, command)...)
	agent.WaitLog("the agent is running")
	return agent
}

func (f *fleet) agent(script string, flags ...string) *portdtest.Process {
	f.t.Helper()
	return f.agentOf([]string{portdtest.Program(f.t, "sh"), "-c", notePid + script}, flags...)
}

func gameSet(name string, replicas int) api.Set {
	return api.Set{Name: name, Replicas: &replicas, Template: &api.Template{Ports: []api.Port{{Name: "game", Protocol: api.UDP}}}}
}

func (f *fleet) put(set api.Set) { must(f.PutSet(f.t.Context(), set))(f.t) }

func (f *fleet) scale(replicas int) { must(f.ScaleSet(f.t.Context(), lobby, replicas))(f.t) }

func (f *fleet) claim() api.Server {
	f.t.Helper()
	return must(f.Claim(f.t.Context(), api.ClaimRequest{Sets: []string{lobby}}))(f.t)
}

// await waits until a set has exactly so many servers in a state, and returns them.
func (f *fleet) await(set string, count int, state api.ServerState) (servers []api.Server) {
	f.t.Helper()
	portdtest.Eventually(f.t, func() error {
		all := must(f.ServerPage(f.t.Context(), set, api.ServerFilter{}, api.Page{}))(f.t).Items
		if servers = slices.DeleteFunc(slices.Clone(all), func(s api.Server) bool { return s.State != state }); len(servers) != count {
			return fmt.Errorf("want %d %s among %+v", count, state, all)
		}
		return nil
	})
	return servers
}

func (f *fleet) stateOf(s api.Server) api.ServerState {
	f.t.Helper()
	return must(f.Server(f.t.Context(), s.Set, s.Name))(f.t).State
}

// awaitGone waits until neither portd nor an agent has anything of a server.
func (f *fleet) awaitGone(s api.Server) {
	f.t.Helper()
	portdtest.Eventually(f.t, func() error {
		if now, err := f.Server(f.t.Context(), s.Set, s.Name); !errors.Is(err, api.ErrNotFound) && now.RemovedAt.IsZero() {
			return fmt.Errorf("%s is still %s: %w", s.Name, now.State, err)
		}
		if f.hasLease(s) || slices.ContainsFunc(f.serverDirs(), func(dir string) bool { return filepath.Base(dir) == s.Name }) {
			return fmt.Errorf("%s still has a lease or a directory", s.Name)
		}
		return nil
	})
}

func leaseOf(s api.Server) string { return api.ServerLeaseID(s.Set, s.Name) }

func (f *fleet) hasLease(s api.Server) bool {
	return len(must(f.LeasePage(f.t.Context(), api.LeaseFilter{ID: leaseOf(s)}, api.Page{}))(f.t).Items) > 0
}

// file waits until a script has written a file.
func (f *fleet) file(name string) (text string) {
	f.t.Helper()
	portdtest.Eventually(f.t, func() error {
		content, err := os.ReadFile(filepath.Join(f.dir, name))
		if text = string(content); err == nil && !strings.HasSuffix(text, "\n") {
			return fmt.Errorf("%s has no whole line", name)
		}
		return err
	})
	return strings.TrimSpace(text)
}

func (f *fleet) touch(name string) {
	portdtest.NoError(f.t, os.WriteFile(filepath.Join(f.dir, name), nil, 0o600))
}

// awaitFile is a script that waits for touch.
func awaitFile(name string) string { return "until [ -e " + name + " ]; do sleep 0.05; done; " }

func (f *fleet) pidOf(s api.Server) int { return must(strconv.Atoi(f.file(s.Name + ".pid")))(f.t) }

func (f *fleet) kill(s api.Server) { portdtest.NoError(f.t, syscall.Kill(f.pidOf(s), syscall.SIGKILL)) }

func isAlive(pid int) bool {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return err == nil && !strings.Contains(string(stat), ") Z ")
}

func awaitExit(t *testing.T, pid int) {
	t.Helper()
	portdtest.Eventually(t, func() error {
		if isAlive(pid) {
			return fmt.Errorf("the process %d still runs", pid)
		}
		return nil
	})
}

// exchange sends one packet to the address and first port of a server, and returns its answer.
func exchange(t *testing.T, s api.Server, packet []byte) []byte {
	t.Helper()
	socket := must(net.Dial("udp", net.JoinHostPort(s.Address, strconv.Itoa(s.Ports[0].HostPort))))(t)
	defer socket.Close()
	portdtest.NoError(t, socket.SetDeadline(time.Now().Add(portdtest.Patience)))
	must(socket.Write(packet))(t)
	answer := make([]byte, 1500)
	return answer[:must(socket.Read(answer))(t)]
}

func say(t *testing.T, s api.Server, text string) string {
	t.Helper()
	return strings.TrimSpace(string(exchange(t, s, []byte(text))))
}

func wantAnswer(t *testing.T, servers ...api.Server) {
	t.Helper()
	for _, s := range servers {
		portdtest.Equal(t, "the answer", say(t, s, "hello"), "this is "+s.Name)
	}
}
