package commands

import (
	"fmt"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func (m machine) backUp() (file string) {
	m.t.Helper()
	file = filepath.Join(m.t.TempDir(), "backup")
	wantExit(m.t, portdtest.Command{Args: []string{"snapshot", "save", file, "--addr", m.Addr}}.Start(m.t), 0, "")
	return file
}

func (m machine) restore(file string) {
	m.t.Helper()
	m.Kill()
	m.DataDir = filepath.Join(m.t.TempDir(), "restored")
	wantExit(m.t, portdtest.Command{Args: []string{"snapshot", "restore", file, "--data-dir", m.DataDir}}.Start(m.t), 0, "")
	m.Restart()
}

// idle runs a command that waits for a signal.
func (m machine) idle(flags ...string) *portdtest.Process {
	m.t.Helper()
	run := m.run("", append(flags, "--", portdtest.Program(m.t, "sh"), "-c", "echo ready >&2; exec sleep 600")...)
	run.WaitLog("ready")
	return run
}

func TestRestoredLeaseOfAPredecessorDoesNotStopTheCommand(t *testing.T) {
	for name, test := range map[string]struct {
		flags  []string
		static bool
	}{
		"another id, the same port": {nil, true},
		"the same id and port":      {[]string{"--id", "web"}, true},
		"the same id, another port": {[]string{"--id", "web"}, false},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, 1)
			flags := append([]string{"--ttl", briefTTL}, test.flags...)
			if test.static {
				flags = append(flags, "--port", strconv.Itoa(m.ports[0]))
			}
			predecessor := m.idle(flags...)
			backup := m.backUp()
			predecessor.Signal(syscall.SIGTERM)
			predecessor.Wait()
			live := m.idle(flags...)
			before := portdtest.Must(m.Leases(""))(t)[0]

			m.restore(backup)
			portdtest.Eventually(t, func() error {
				leases, err := m.Leases("")
				if len(leases) != 1 || leases[0].Serial <= before.Serial || leases[0].ID != before.ID || portOf(leases[0]) != portOf(before) {
					return fmt.Errorf("the lease was %+v, and now there are %+v: %w", before, leases, err)
				}
				return nil
			})
			live.WaitLog("adopted")
			live.Signal(syscall.SIGTERM)
			wantExit(t, live, 128+int(syscall.SIGTERM), "")
			m.wantLeases(0)
		})
	}
}

func TestRestoredLeaseThatIsRenewedStopsTheCommand(t *testing.T) {
	m := newMachine(t, 1)
	portdtest.Must(m.AllocateWith(api.AllocateRequest{Node: node, ID: "earlier", TTL: 30 * api.MinTTL, Ports: []api.Port{{HostPort: m.ports[0]}}}))(t)
	backup := m.backUp()
	portdtest.Must(m.Free(node, "earlier"))(t)
	live := m.idle("--ttl", briefTTL, "--port", strconv.Itoa(m.ports[0]))

	m.restore(backup)
	portdtest.Eventually(t, func() error {
		// A renewal shows only against time that has gone.
		if lease := portdtest.Must(m.Leases("id=earlier"))(t)[0]; lease.TTL-lease.ExpiresIn > api.MinTTL {
			portdtest.Must(portdtest.CallJSON[api.RenewResponse](m.Client, "POST", "/v1/renew", api.RenewRequest{Node: node, IDs: []string{"earlier"}}))(t)
		}
		if !live.Exited() {
			return fmt.Errorf("run goes on: %s", live.Log())
		}
		return nil
	})
	wantExit(t, live, 125, "is being renewed")
}
