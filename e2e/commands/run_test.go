package commands

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

const node = "n1"

// briefTTL has run renew every 2 s, and so notice a loss soon. Its lease outlasts a stall of 3 s.
const briefTTL = "6s"

// machine is a cluster whose default range has ports that are free on this host.
type machine struct {
	*portdtest.Member
	t *testing.T
	// ports are the range's, in the order of picks.
	ports []int
}

func newMachine(t *testing.T, pairs int) machine {
	t.Helper()
	t.Parallel()
	m := machine{t: t}
	var spans []string
	for range pairs {
		port := portdtest.ReservePort(t)
		m.ports, spans = append(m.ports, port, port+1), append(spans, fmt.Sprintf("%d-%d", port, port+1))
	}
	slices.Sort(m.ports)
	m.Member = portdtest.Serve(t, "--range", "default="+strings.Join(spans, ","))
	return m
}

func (m machine) run(dir string, args ...string) *portdtest.Process {
	m.t.Helper()
	run := portdtest.Command{Args: append([]string{"run", "--addr", m.Addr, "--node", node}, args...), Dir: dir}.Start(m.t)
	// Only on Linux would the harness's kill take the command along.
	m.t.Cleanup(func() { run.Signal(syscall.SIGTERM); run.Wait() })
	return run
}

// site is a web server under portd run, whose page and label are its name.
type site struct {
	*portdtest.Process
	machine machine
	name    string
}

func (m machine) startSite(name string, flags ...string) site {
	m.t.Helper()
	dir := m.t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "index.html"), []byte(name), 0o600); err != nil {
		m.t.Fatal(err)
	}
	python := portdtest.Program(m.t, "python3")
	args := slices.Concat(flags, []string{"--label", "site=" + name, "--port", "http", "--", python, "-m", "http.server", "--bind", "127.0.0.1", "{http}"})
	return site{m.run(dir, args...), m, name}
}

// serving waits until the site has a lease and serves its page on that port.
func (s site) serving() (lease api.Lease) {
	t := s.machine.t
	t.Helper()
	portdtest.Eventually(t, func() error {
		if s.Exited() {
			t.Fatalf("%s has ended", s.name)
		}
		leases, err := s.machine.Leases("label=site=" + s.name)
		if err != nil || len(leases) != 1 {
			return fmt.Errorf("%s has the leases %v: %w", s.name, leases, err)
		}
		lease = leases[0]
		return s.servesOn(portOf(lease))
	})
	return lease
}

func (s site) servesOn(port int) error {
	// The timeout is for a port on which another listener never answers.
	browser := http.Client{Timeout: 2 * time.Second}
	response, err := browser.Get("http://" + portdtest.Loopback(port))
	if err != nil {
		return err
	}
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	if err == nil && string(page) != s.name {
		return fmt.Errorf("the page of %s is %q", s.name, page)
	}
	return err
}

func portOf(lease api.Lease) int { return lease.Ports[0].HostPort }

func (m machine) wantLeases(want int) {
	m.t.Helper()
	if leases := portdtest.Must(m.Leases(""))(m.t); len(leases) != want {
		m.t.Errorf("the leases are %+v, want %d", leases, want)
	}
}

func wantExit(t *testing.T, run *portdtest.Process, code int, says string) {
	t.Helper()
	if exit := run.Wait(); exit.Code != code || !strings.Contains(exit.Stderr, says) {
		t.Errorf("exited with %d and %q, want %d and %q", exit.Code, exit.Stderr, code, says)
	}
}

// occupy listens on a port behind portd's back.
func occupy(t *testing.T, port int) {
	listener := portdtest.Must(net.Listen("tcp", portdtest.Loopback(port)))(t)
	t.Cleanup(func() { _ = listener.Close() })
}

func TestTwentySitesNeverCollide(t *testing.T) {
	m := newMachine(t, 10)
	var sites []site
	for i := range 20 {
		sites = append(sites, m.startSite("site"+strconv.Itoa(i)))
	}
	var ports []int
	for _, s := range sites {
		ports = append(ports, portOf(s.serving()))
	}
	if slices.Sort(ports); !slices.Equal(ports, m.ports) {
		t.Errorf("they serve on %v, want %v", ports, m.ports)
	}
	for _, s := range sites {
		s.Signal(syscall.SIGTERM)
		wantExit(t, s.Process, 128+int(syscall.SIGTERM), "")
	}
	m.wantLeases(0)
}

func TestKilledRunGivesItsPortBack(t *testing.T) {
	if runtime.GOOS != "linux" {
		portdtest.Lacks(t, "Linux, where a command can die with its parent")
	}
	m := newMachine(t, 1)
	s := m.startSite("killed", "--ttl", "2s")
	port := portOf(s.serving())
	s.Kill()
	portdtest.Eventually(t, func() error {
		if err := s.servesOn(port); !errors.Is(err, syscall.ECONNREFUSED) {
			return fmt.Errorf("the command outlives run: %w", err)
		}
		if state := portdtest.Must(m.PortStatus(node, port))(t).State; state != api.PortFree {
			return fmt.Errorf("the port is %s", state)
		}
		return nil
	})
}

func TestPortOfAnotherProcessIsSkipped(t *testing.T) {
	m := newMachine(t, 1)
	occupy(t, m.ports[0])
	wantPort, s := m.ports[1], m.startSite("second")
	if port := portOf(s.serving()); port != wantPort {
		t.Errorf("serves on %d, want %d", port, wantPort)
	}
	if state := portdtest.Must(m.PortStatus(node, m.ports[0]))(t).State; state != api.PortBusy {
		t.Errorf("the occupied port is %s", state)
	}
	wantExit(t, m.run("", "--", "true"), 125, "range_exhausted")
}

func TestStaticPortThatDoesNotBindIsAFailure(t *testing.T) {
	m := newMachine(t, 1)
	occupy(t, m.ports[1])
	wantExit(t, m.run("", "--port", strconv.Itoa(m.ports[0])+",count=2", "--", "true"), 125, "address already in use")
	m.wantLeases(0)
}

func TestRunGivesNoTTLToAnotherLeaseUnderItsID(t *testing.T) {
	m := newMachine(t, 1)
	other := portdtest.Must(m.Allocate(node, "web", api.Port{}))(t)
	wantExit(t, m.run("", "--id", "web", "--", "true"), 125, "has a lease web already")
	portdtest.Equal(t, "the leases", portdtest.Must(m.Leases(""))(t), []api.Lease{other})
}

func TestCommandOutlivesARestart(t *testing.T) {
	m := newMachine(t, 1)
	s := m.startSite("survivor")
	before := s.serving()
	m.Kill()
	portdtest.Eventually(t, func() error { return s.servesOn(portOf(before)) })
	m.Restart()
	if after := s.serving(); after.Serial != before.Serial {
		t.Errorf("the lease was %+v, and is %+v", before, after)
	}
	s.Signal(syscall.SIGTERM)
	s.Wait()
	m.wantLeases(0)
}

func TestLeaseIsAdoptedByAClusterThatLostEverything(t *testing.T) {
	m := newMachine(t, 1)
	s := m.startSite("orphan", "--ttl", briefTTL)
	before := s.serving()
	m.Kill()
	m.DataDir = t.TempDir()
	m.Restart()
	if after := s.serving(); after.ID != before.ID || portOf(after) != portOf(before) {
		t.Errorf("the lease was %+v, and is %+v", before, after)
	}
}

func TestAdoptionSparesOthersAndTheNewSerialIsFreed(t *testing.T) {
	m := newMachine(t, 1)
	portdtest.Must(m.Allocate(node, "bystander", api.Port{}))(t)
	s := m.startSite("readopted", "--ttl", briefTTL, "--id", "web")
	before := s.serving()
	portdtest.Must(m.Free(node, "web"))(t)
	s.WaitLog("adopted")
	if after := s.serving(); after.Serial <= before.Serial || portOf(after) != portOf(before) {
		t.Errorf("the lease was %+v, and is %+v", before, after)
	}
	s.Signal(syscall.SIGTERM)
	s.Wait()
	m.wantLeases(1)
}

func TestCommandIsStoppedWhenItsPortIsSomeoneElses(t *testing.T) {
	m := newMachine(t, 1)
	s := m.startSite("ousted", "--ttl", briefTTL)
	lease := s.serving()
	portdtest.Must(m.Batch(
		api.BatchOp{Free: &api.FreeRequest{Node: node, ID: lease.ID}},
		api.BatchOp{Allocate: &api.AllocateRequest{Node: node, ID: "usurper", Ports: []api.Port{{HostPort: portOf(lease)}}}},
	))(t)
	wantExit(t, s.Process, 125, "usurper")
	if err := s.servesOn(portOf(lease)); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("the command still listens: %v", err)
	}
	m.wantLeases(1)
}

func TestSignalsArePassedOn(t *testing.T) {
	m := newMachine(t, 1)
	const script = `trap 'echo got USR1 >&2' USR1; trap 'exit 42' INT; echo ready >&2; while :; do sleep 0.05; done`
	run := m.run("", "--", portdtest.Program(t, "sh"), "-c", script)
	run.WaitLog("ready")
	run.Signal(syscall.SIGUSR1)
	run.WaitLog("got USR1")
	run.Signal(syscall.SIGINT)
	wantExit(t, run, 42, "")
	m.wantLeases(0)
}
