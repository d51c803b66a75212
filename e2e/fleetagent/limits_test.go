package fleetagent

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/node/cgroup"
	"github.com/portd/portd/internal/portdtest"
)

func needRoot(t *testing.T) {
	if os.Getuid() != 0 {
		portdtest.Lacks(t, "root")
	}
}

// cgroups returns the manager of the agent's cgroups. They are below the test's own, and are removed with the test.
func (f *fleet) cgroups() *cgroup.Manager {
	needRoot(f.t)
	manager := cgroup.NewManager(filepath.Join(must(filepath.EvalSymlinks(f.dir))(f.t), "portd-agent", node, lobby))
	f.t.Cleanup(func() {
		for _, group := range manager.Existing() {
			portdtest.NoError(f.t, group.Remove(context.Background()))
		}
	})
	// The agent's sweep at its start must remove this one, which belongs to no server.
	if _, err := manager.Create("stray", cgroup.Limits{MilliCPU: 1000, MemoryBytes: 1 << 30}); err != nil {
		portdtest.Lacks(f.t, "the right to make cgroups: %v", err)
	}
	return manager
}

func limited(replicas int) api.Set {
	set := gameSet(lobby, replicas)
	set.Template.Resources.Limits = api.Resources{CPU: "500m", Memory: "64Mi"}
	return set
}

func TestServerPastItsMemoryEndsAndItsNeighbourLives(t *testing.T) {
	f := newFleet(t)
	cgroups := f.cgroups()
	f.put(limited(3))
	// tail keeps a line in memory until it ends. Only that child grows, and not the game.
	script := noteSupervisor + `cat /proc/$$/cgroup > $PORTD_SERVER.cgroup; (` + awaitFile("$PORTD_SERVER.grow") + `head -c 200000000 /dev/zero | tail) & ` + play
	agent := f.agent(script, "--cpu", "4", "--memory", "auto")
	s := f.await(lobby, 3, api.ServerReady)
	portdtest.Contains(t, f.file(s[0].Name+".cgroup"), s[0].Name)
	for _, thread := range must(filepath.Glob(fmt.Sprintf("/proc/%d/task/*/cgroup", f.number(s[0].Name+".supervisor"))))(t) {
		portdtest.Equal(t, "its supervisor is limited too", strings.Contains(string(must(os.ReadFile(thread))(t)), s[0].Name), false)
	}
	quota := "cpu.cfs_quota_us"
	group := cgroups.Existing()[s[0].Name]
	t.Logf("its cgroups: %+v", group)
	if group[len(group)-1].V2 {
		quota = "cpu.max"
	}
	portdtest.Equal(t, "its quota", strings.Fields(string(must(os.ReadFile(filepath.Join(group[len(group)-1].Path, quota)))(t)))[0], "50000")

	f.touch(s[0].Name + ".grow")
	portdtest.Equal(t, "the reason", f.ended(s[0]).Reason, api.ReasonOutOfMemory)
	wantAnswer(t, s[1], s[2])

	agent.Kill()
	f.touch(s[1].Name + ".grow")
	f.agent(script)
	portdtest.Equal(t, "the reason that the next agent gives", f.ended(s[1]).Reason, api.ReasonOutOfMemory)
	wantAnswer(t, s[2])
	f.portd("scale", lobby, "0", "--wait", "1m")
	portdtest.Equal(t, "the cgroups that are left", cgroups.Existing(), nil)
}

// agentUnder starts an agent through setpriv, with its options.
func (f *fleet) agentUnder(setpriv, script string, flags ...string) *portdtest.Process {
	needRoot(f.t)
	f.program = f.script("wrapper", fmt.Sprintf(`exec %s %s %q "$@"`, portdtest.Program(f.t, "setpriv"), setpriv, portdtest.Binary(f.t)))
	defer func() { f.program = "" }()
	return f.agent(script, flags...)
}

func TestLimitsThatCannotBeEnforcedAreReported(t *testing.T) {
	f := newFleet(t)
	f.put(limited(1))
	// This agent is a user who owns no cgroup, and may only read and write its own directory.
	portdtest.NoError(t, os.Chmod(f.dir, 0o777))
	const reader = "+dac_read_search"
	f.agentUnder("--reuid 65534 --inh-caps "+reader+" --ambient-caps "+reader, play, "--cpu", "auto")
	wantAnswer(t, f.await(lobby, 1, api.ServerReady)...)
	portdtest.Equal(t, "the resources", must(f.Node(t.Context(), node))(t).Resources, api.Resources{CPU: api.Quantity(strconv.Itoa(runtime.NumCPU()))})
	f.awaitCondition(api.ConditionLimitsNotEnforced)
}

func (f *fleet) awaitCondition(reason api.ConditionReason) {
	f.t.Helper()
	portdtest.Eventually(f.t, func() error {
		conditions := must(f.Set(f.t.Context(), lobby))(f.t).Status.Conditions
		if !slices.ContainsFunc(conditions, func(c api.Condition) bool { return c.Reason == reason }) {
			return fmt.Errorf("the conditions are %+v", conditions)
		}
		return nil
	})
}

func TestAgentWithoutResourcesMakesNoCgroup(t *testing.T) {
	f := newFleet(t)
	f.put(limited(1))
	f.agent(`cat /proc/$$/cgroup > cgroup; ` + play)
	s := f.await(lobby, 1, api.ServerReady)[0]
	portdtest.Equal(t, "it has a cgroup", strings.Contains(f.file("cgroup"), s.Name), false)
}

func TestPortIsHeldWhileAProcessOfAnotherUserLives(t *testing.T) {
	for name, killSupervisor := range map[string]bool{"under its supervisor": false, "without its supervisor": true} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t)
			f.put(withGrace(gameSet(lobby, 2), time.Hour))
			// Without these capabilities, root can neither signal another user's process nor read its variables.
			agent := f.agentUnder("--bounding-set -kill,-sys_ptrace --inh-caps -kill,-sys_ptrace", noteSupervisor+
				`if mkdir first; then (setsid setpriv --reuid 65534 env -i sleep 600 & echo $! > other); echo $PORTD_SERVER > name; fi; `+play)
			s := f.await(lobby, 2, api.ServerReady)
			if s[0].Name != f.file("name") {
				slices.Reverse(s)
			}
			other := f.watched("other")
			portdtest.Eventually(t, func() error { return portdtest.ErrorOf(statusField(other, "Uid:\t(65534)")) })

			if killSupervisor {
				portdtest.NoError(t, syscall.Kill(f.number(s[0].Name+".supervisor"), syscall.SIGKILL))
			}
			f.scale(0)
			agent.WaitLog(`stopping the server" server=` + s[0].Name)
			awaitExit(t, f.pidOf(s[0]))
			f.awaitGone(s[1])
			// Another server's whole life later, it is still held.
			f.scale(1)
			f.await(lobby, 1, api.ServerReady)
			portdtest.Equal(t, "it lives, and has its lease", []bool{isAlive(other), f.hasLease(s[0])}, []bool{true, true})
			portdtest.NoError(t, syscall.Kill(other, syscall.SIGKILL))
			f.awaitGone(s[0])
		})
	}
}

// statusField returns the number that a pattern captures in the status of a process.
func statusField(pid int, pattern string) (int, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	match := regexp.MustCompile(pattern).FindSubmatch(status)
	if match == nil {
		return 0, fmt.Errorf("%s is not in %q: %w", pattern, status, err)
	}
	return strconv.Atoi(string(match[1]))
}

func TestSupervisorStartsBeforeTheRestOfPortd(t *testing.T) {
	f := newFleet(t)
	command := portdtest.Command{Args: []string{"keep", f.dir}, Env: []string{"GODEBUG=inittrace=1"}}
	trace := command.Start(t).Wait().Stderr
	portdtest.Contains(t, trace, "init os @", "reading the command")
	for _, costly := range []string{"net", "github.com/portd/portd/api", "github.com/prometheus/procfs"} {
		portdtest.Equal(t, costly+" was initialized", strings.Contains(trace, "init "+costly+" @"), false)
	}
}
