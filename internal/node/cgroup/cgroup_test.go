package cgroup

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/portd/portd/internal/portdtest"
)

// machine is a directory that stands in for /proc/self and /sys/fs/cgroup. No kernel makes the
// files of a new cgroup there, so a test lists them.
type machine struct {
	*Manager
	t *testing.T
}

func newMachine(t *testing.T, files map[string]string) machine {
	root := t.TempDir()
	for name, text := range files {
		portdtest.NoError(t, os.MkdirAll(filepath.Join(root, filepath.Dir(name)), 0o700))
		portdtest.NoError(t, os.WriteFile(filepath.Join(root, name), []byte(strings.ReplaceAll(text, "ROOT", root)), 0o600))
	}
	return machine{&Manager{proc: root, prefix: "portd-"}, t}
}

func (m machine) want(file, text string) {
	m.t.Helper()
	portdtest.Equal(m.t, file, string(portdtest.Must(os.ReadFile(filepath.Join(m.proc, file)))(m.t)), text)
}

const mountV2 = "30 24 0:26 / ROOT/sys rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"

func unitV2(unit, own, procs string) map[string]string {
	files := map[string]string{"mountinfo": mountV2, "cgroup": "0::/" + unit + own + "\n"}
	for name, text := range map[string]string{
		"cgroup.type": "domain", "cgroup.controllers": "cpu memory pids", "cgroup.subtree_control": "", "cgroup.procs": procs,
		"portd-agent/cgroup.procs": "", "portd-s/memory.max": "", "portd-s/memory.swap.max": "", "portd-s/memory.oom.group": "", "portd-s/cpu.max": "",
	} {
		files["sys/"+unit+"/"+name] = text
	}
	return files
}

func TestLimitsOfVersion2(t *testing.T) {
	m := newMachine(t, unitV2("a.service", "/portd-agent", ""))
	group := portdtest.Must(m.Create("s", Limits{MilliCPU: 1500, MemoryBytes: 1 << 30}))(t)
	portdtest.Equal(t, "the group", group, Group{{filepath.Join(m.proc, "sys/a.service/portd-s"), true}})
	m.want("sys/a.service/cgroup.subtree_control", "+memory+cpu")
	m.want("sys/a.service/portd-s/memory.max", "1073741824")
	m.want("sys/a.service/portd-s/memory.swap.max", "0")
	m.want("sys/a.service/portd-s/memory.oom.group", "1")
	m.want("sys/a.service/portd-s/cpu.max", "150000 100000")
	portdtest.Equal(t, "the existing group", m.Existing()["s"], group)

	for events, want := range map[string]bool{"max 9\noom 1\noom_kill 0\n": false, "max 9\noom 1\noom_kill 1\n": true} {
		portdtest.NoError(t, os.WriteFile(group[0].file("memory.events"), []byte(events), 0o600))
		portdtest.Equal(t, "it is out of memory", group.OutOfMemory(), want)
	}
}

func TestProcessesLeaveACgroupOfVersion2BeforeItGetsLimits(t *testing.T) {
	pid := strconv.Itoa(os.Getpid())
	m := newMachine(t, unitV2("container", "", pid))
	portdtest.Must(m.Create("s", Limits{MilliCPU: 1}))(t)
	m.want("sys/container/portd-agent/cgroup.procs", pid)
	m.want("sys/container/portd-s/cpu.max", "1000 100000")

	m = newMachine(t, unitV2("a.service", "", pid))
	portdtest.Fails(t, portdtest.ErrorOf(m.Create("s", Limits{MilliCPU: 1})), nil, "DelegateSubgroup")
	m.want("sys/a.service/cgroup.subtree_control", "")
}

func TestLimitThatCannotBeEnforcedLeavesTheOther(t *testing.T) {
	files := unitV2("a.service", "/portd-agent", "")
	files["sys/a.service/cgroup.controllers"] = "memory"
	m := newMachine(t, files)
	group, err := m.Create("s", Limits{MilliCPU: 500, MemoryBytes: 1 << 20})
	portdtest.Fails(t, err, nil, "cpu controller is not delegated")
	portdtest.Equal(t, "the cgroups", len(group), 1)
	m.want("sys/a.service/portd-s/memory.max", "1048576")

	portdtest.Fails(t, portdtest.ErrorOf(newMachine(t, nil).Create("s", Limits{MilliCPU: 1})), nil, "no cgroups")
}

func TestOwnCgroupIsFound(t *testing.T) {
	const mounts = `1 0 0:1 /docker/x ROOT/my\040memory rw - cgroup cgroup rw,memory
2 0 0:2 / ROOT/cpuset rw - cgroup cgroup rw,cpuset
3 0 0:3 / ROOT/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct
`
	for _, c := range []struct {
		memberships, controller, path string
		v2                            bool
	}{
		{"0::/u\n4:memory:/docker/x/y\n", "memory", "my memory/y", false},
		{"3:cpuset:/a\n2:cpu,cpuacct:/b\n", "cpu", "cpu,cpuacct/b", false},
		{"4:memory:/docker/x\n0::/u\n", "cpu", "sys/u", true},
		{"4:memory:/docker/other\n", "memory", "", false},
	} {
		m := newMachine(t, map[string]string{"mountinfo": mounts + mountV2, "cgroup": c.memberships})
		got, err := own(m.proc, c.controller)
		if c.path == "" {
			portdtest.Fails(t, err, nil, "no cgroup")
		} else {
			portdtest.Equal(t, c.memberships, got, Dir{filepath.Join(m.proc, c.path), c.v2})
		}
	}
}
