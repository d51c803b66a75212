package install

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/portd/portd/internal/portdtest"
)

const unitDir = "usr/lib/systemd/system"

func read(t *testing.T, path ...string) string {
	t.Helper()
	return string(portdtest.Must(os.ReadFile(filepath.Join(path...)))(t))
}

func write(t *testing.T, path, text string) {
	t.Helper()
	portdtest.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	portdtest.NoError(t, os.WriteFile(path, []byte(text), 0o600))
}

// setting returns the last value of a key in a unit.
func setting(unit, key string) (value string) {
	for line := range strings.Lines(unit) {
		if rest, found := strings.CutPrefix(line, key+"="); found {
			value = strings.TrimSpace(rest)
		}
	}
	return value
}

// plantAgents leaves in root what three sets leave before an upgrade. One has run in the shared
// state directory, one has moved from there to its own, and one has never run.
func plantAgents(t *testing.T, root string) {
	for _, path := range []string{
		"etc/portd/agent-Shared.env", "var/lib/portd-agent/n1/shared/lock",
		"etc/portd/agent-moved.env", "var/lib/portd-agent/n1/moved/lock", "var/lib/portd-sets/moved/n1/moved/lock",
		"etc/portd/agent-new.env",
	} {
		write(t, filepath.Join(root, path), "")
	}
}

func checkOnlyTheSharedSetStays(t *testing.T, root string) {
	want := filepath.Join(root, "etc/systemd/system/portd-agent@Shared.service.d/00-shared-user.conf")
	portdtest.Equal(t, "the drop-ins", portdtest.Must(filepath.Glob(filepath.Join(root, "etc/systemd/system/*/*")))(t), []string{want})
	portdtest.Equal(t, "its user", setting(read(t, want), "User"), "portd-agent")
	portdtest.Equal(t, "its state directory", setting(read(t, want), "StateDirectory"), "portd-agent")
}

func checkSettings(t *testing.T, root string) {
	for name, settings := range map[string][]string{
		"portd.service":          {"User=portd"},
		"portd-balancer.service": {"User=portd-balancer", "AmbientCapabilities=CAP_NET_ADMIN CAP_NET_BIND_SERVICE"},
		"portd-agent@.service": {
			"User=portd-set-%i", "StateDirectory=portd-sets/%i", "StateDirectoryMode=0700",
			"KillMode=process", "OOMPolicy=continue", "TasksMax=infinity", "Delegate=yes",
		},
	} {
		for _, want := range append(settings, "StartLimitIntervalSec=0", "Restart=on-failure") {
			key, value, _ := strings.Cut(want, "=")
			portdtest.Equal(t, name+"'s "+key, setting(read(t, root, unitDir, name), key), value)
		}
	}
}

// verifyUnits takes each line that systemd-analyze prints as a failure, but for one that a
// systemd before 254 prints and then ignores.
func verifyUnits(t *testing.T, root string) {
	dir := t.TempDir()
	for _, unit := range portdtest.Must(os.ReadDir(filepath.Join(root, unitDir)))(t) {
		// It checks that the programs exist.
		write(t, filepath.Join(dir, unit.Name()), strings.ReplaceAll(read(t, root, unitDir, unit.Name()), "=/usr/bin/", "="+root+"/usr/bin/"))
	}
	command := exec.Command(portdtest.Program(t, "systemd-analyze"), "verify", "--man=no", "--recursive-errors=no",
		"portd.service", "portd-balancer.service", "portd-agent@new.service", "portd-agent@Shared.service")
	command.Env = append(os.Environ(), "SYSTEMD_UNIT_PATH="+filepath.Join(root, "etc/systemd/system")+":"+dir+":")
	output, err := command.CombinedOutput()
	complaints := slices.DeleteFunc(slices.Collect(strings.Lines(string(output))), func(line string) bool {
		return strings.Contains(line, "Unknown key") && strings.Contains(line, "DelegateSubgroup")
	})
	if len(complaints) > 0 || err != nil && len(output) == 0 {
		t.Errorf("systemd-analyze verify: %v\n%s", err, output)
	}
}

// runUnits runs the units' command lines. A shell expands their variables as systemd does.
func runUnits(t *testing.T, root string) {
	addr := portdtest.Loopback(portdtest.ReservePort(t))
	start := func(unit, key string, env ...string) *portdtest.Process {
		line := strings.NewReplacer("/usr/bin/", root+"/usr/bin/", "%i", "lobby").Replace(setting(read(t, root, unitDir, unit), key))
		return portdtest.Command{Program: "/bin/sh", Args: []string{"-c", "exec " + line}, Env: append(env, "PORTD_ADDR="+addr)}.Start(t)
	}
	member := start("portd.service", "ExecStart", "PORTD_LISTEN="+addr)
	member.WaitReadyAt(portdtest.NewClient(t, addr))
	// Without a PATH, it can use no program that the package would have to depend on.
	start("portd.service", "ExecReload", "MAINPID="+strconv.Itoa(member.Pid()), "PATH=/nowhere").Wait()
	member.WaitLog("reloaded")

	state := t.TempDir()
	start("portd-agent@.service", "ExecStart", "STATE_DIRECTORY="+state, "ARGS=--node n1 --address 127.0.0.1 -- true")
	portdtest.Eventually(t, func() error { return portdtest.ErrorOf(os.Stat(filepath.Join(state, "n1/lobby/lock"))) })
	start("portd-balancer.service", "ExecStart", "ARGS=--provider exec -- true").WaitLog("the balancer is running")
}
