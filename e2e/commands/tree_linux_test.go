package commands

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/portd/portd/internal/portdtest"
)

// noted waits until a script has logged NAME=PID, and ends that process with the test, should it live on.
func noted(t *testing.T, log func() string, name string) (pid int) {
	t.Helper()
	portdtest.Eventually(t, func() (err error) {
		match := regexp.MustCompile(name + `=(\d+)\s`).FindStringSubmatch(log())
		if match == nil {
			return fmt.Errorf("no %s in %q", name, log())
		}
		pid, err = strconv.Atoi(match[1])
		return err
	})
	process := portdtest.Must(os.FindProcess(pid))(t)
	t.Cleanup(func() { _ = process.Kill() })
	return pid
}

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

func (m machine) script(dir, script string) *portdtest.Process {
	m.t.Helper()
	return m.run(dir, "--", portdtest.Program(m.t, "sh"), "-c", script)
}

func TestSignalsReachAllThatTheCommandStartedAndTheLeaseOutlastsIt(t *testing.T) {
	m, dir := newMachine(t, 1), t.TempDir()
	const server = `trap "echo got TERM >&2" TERM; echo server=$$ >&2; until [ -e saved ]; do sleep 0.05; done`
	run := m.script(dir, `(`+portdtest.Program(t, "setsid")+` sh -c 'echo daemon=$$ >&2; exec sleep 600' &); sh -c '`+server+`'; exit $?`)
	daemon, pid := noted(t, run.Log, "daemon"), noted(t, run.Log, "server")
	run.Signal(syscall.SIGTERM)
	run.WaitLog("got TERM", "the ports stay held")
	awaitExit(t, daemon)
	m.wantLeases(1)

	portdtest.NoError(t, os.WriteFile(dir+"/saved", nil, 0o600))
	wantExit(t, run, 128+int(syscall.SIGTERM), "")
	portdtest.Equal(t, "the server is alive", isAlive(pid), false)
	portdtest.Equal(t, "its signals", strings.Count(run.Log(), "got TERM"), 1)
	m.wantLeases(0)
}

func TestCancelledJobEndsThoughAChildIgnoresSigterm(t *testing.T) {
	m := newMachine(t, 1)
	run := m.script("", `sh -c 'trap "" TERM; echo server=$$ >&2; exec sleep 600'; exit $?`)
	pid := noted(t, run.Log, "server")
	run.Signal(syscall.SIGTERM)
	wantExit(t, run, 128+int(syscall.SIGTERM), "")
	portdtest.Equal(t, "the server is alive", isAlive(pid), false)
	m.wantLeases(0)
}

func TestPortsStayHeldForWhatTheCommandLeavesRunning(t *testing.T) {
	m := newMachine(t, 1)
	run := m.script("", `sleep 600 & echo daemon=$! >&2; exit 3`)
	pid := noted(t, run.Log, "daemon")
	run.WaitLog("the ports stay held")
	portdtest.Equal(t, "the daemon is alive", isAlive(pid), true)
	m.wantLeases(1)
	// A shell's background process ignores SIGINT.
	run.Signal(syscall.SIGINT)
	wantExit(t, run, 3, "")
	m.wantLeases(0)
}

func TestTreeEndsWhenRunOrItsSupervisorIsKilled(t *testing.T) {
	for _, victim := range []string{"run", "supervisor"} {
		t.Run(victim, func(t *testing.T) {
			m := newMachine(t, 1)
			hidden := portdtest.Program(t, "setsid") + ` env -i sh -c 'echo daemon=$$ >&2; exec sleep 600'`
			run := m.script("", `echo supervisor=$PPID >&2; (`+hidden+` &); sh -c 'echo game=$$ >&2; exec sleep 600'; exit $?`)
			supervisor, daemon, game := noted(t, run.Log, "supervisor"), noted(t, run.Log, "daemon"), noted(t, run.Log, "game")
			if victim == "run" {
				run.Kill()
			} else {
				portdtest.NoError(t, syscall.Kill(supervisor, syscall.SIGKILL))
				wantExit(t, run, 125, "its supervisor has died")
				m.wantLeases(0)
			}
			for _, pid := range []int{supervisor, daemon, game} {
				awaitExit(t, pid)
			}
		})
	}
}

func TestCommandWorksAtATerminal(t *testing.T) {
	m := newMachine(t, 1)
	tmux, socket := portdtest.Program(t, "tmux"), portdtest.Must(os.MkdirTemp("", "tmux"))(t) //nolint:usetesting // a socket's path must be short
	control := func(args ...string) string {
		output, _ := exec.Command(tmux, append([]string{"-f", os.DevNull, "-S", socket + "/s"}, args...)...).CombinedOutput()
		return string(output)
	}
	t.Cleanup(func() {
		control("kill-server")
		portdtest.NoError(t, os.RemoveAll(socket))
	})
	typeAndSee := func(want string, keys ...string) {
		t.Helper()
		control(append([]string{"send-keys"}, keys...)...)
		portdtest.Eventually(t, func() error {
			if screen := control("capture-pane", "-p", "-J"); !strings.Contains(screen, want) {
				return fmt.Errorf("no %q on the screen:\n%s", want, screen)
			}
			return nil
		})
	}
	const script = `n=0; trap 'n=$((n+1)); echo "interrupt $n"' INT; echo shell=$$; echo ready
		until read line && [ "$line" = quit ]; do echo "read <$line>"; done; exit $((40+n))`
	control("new-session", "-d", "-e", "SCRIPT="+script, "-e", "HISTFILE=", portdtest.Program(t, "bash"), "--norc")
	typeAndSee("ready", fmt.Sprintf(`%s run --addr %s --node n1 -- sh -c "$SCRIPT"`, portdtest.Binary(t), m.Addr), "Enter")
	typeAndSee("read <one>", "one", "Enter")
	typeAndSee("interrupt 1", "C-c")
	typeAndSee("Stopped", "C-z")
	// bash waits only for run. Until the script has stopped too, it would read what is typed.
	shell := noted(t, func() string { return control("capture-pane", "-p", "-J") }, "shell")
	portdtest.Eventually(t, func() error {
		if stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", shell)); !strings.Contains(string(stat), ") T ") {
			return fmt.Errorf("the script has not stopped: %s", stat)
		}
		return nil
	})
	// The next line must not be typed while bash still has the terminal in raw mode.
	typeAndSee("going on", `echo going "on"; fg; echo "status $?"`, "Enter")
	typeAndSee("read <two>", "two", "Enter")
	typeAndSee("status 41", "quit", "Enter")
	m.wantLeases(0)
}
