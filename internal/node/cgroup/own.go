package cgroup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// agentLeaf is where the agent and the supervisors are under version 2, which lets a cgroup have
// either processes or children with limits. The systemd unit names it too.
const agentLeaf = "portd-agent"

// mountEscapes undoes the escapes in the paths of mountinfo.
var mountEscapes = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)

// own returns the cgroup, in a controller's hierarchy, below which a process may make others.
// proc is its directory in /proc.
func own(proc, controller string) (Dir, error) {
	memberships, cgroupErr := os.ReadFile(filepath.Join(proc, "cgroup"))
	mounts, mountsErr := os.ReadFile(filepath.Join(proc, "mountinfo"))
	if cgroupErr != nil || mountsErr != nil {
		return Dir{}, errors.New("this system has no cgroups")
	}
	path, v2 := membership(string(memberships), controller)
	for line := range strings.Lines(string(mounts)) {
		before, after, _ := strings.Cut(line, " - ")
		mount, source := strings.Fields(before), strings.Fields(after)
		if len(mount) < 5 || len(source) < 3 {
			continue
		}
		kind, options := source[0], strings.Split(source[2], ",")
		matches := v2 && kind == "cgroup2" || !v2 && kind == "cgroup" && slices.Contains(options, controller)
		// In a container, only a part of the hierarchy may be mounted.
		below, err := filepath.Rel(mountEscapes.Replace(mount[3]), path)
		if !matches || err != nil || !filepath.IsLocal(below) {
			continue
		}
		if v2 && filepath.Base(below) == agentLeaf {
			below = filepath.Dir(below)
		}
		return Dir{filepath.Join(mountEscapes.Replace(mount[4]), below), v2}, nil
	}
	return Dir{}, fmt.Errorf("no cgroup with the %s controller is mounted", controller)
}

// membership finds a controller in the lines of /proc/PID/cgroup. One that no hierarchy of
// version 1 has can only be in that of version 2.
func membership(lines, controller string) (path string, v2 bool) {
	for line := range strings.Lines(lines) {
		fields := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3)
		switch {
		case len(fields) < 3:
		case slices.Contains(strings.Split(fields[1], ","), controller):
			return fields[2], false
		case fields[1] == "":
			path = fields[2]
		}
	}
	return path, true
}

// vacateTries bounds how often processes are moved out of a cgroup, as they may fork meanwhile.
const vacateTries = 10

// enable gives the children of a cgroup of version 2 a controller.
func (d Dir) enable(controller string) (err error) {
	if slices.Contains(d.words("cgroup.subtree_control"), controller) {
		return nil
	}
	if !slices.Contains(d.words("cgroup.controllers"), controller) {
		return fmt.Errorf("the %s controller is not delegated to %s; under systemd, set Delegate=yes", controller, d.Path)
	}
	for range vacateTries {
		if err = d.vacate(); err == nil {
			err = d.write("cgroup.subtree_control", "+"+controller)
		}
		if !errors.Is(err, syscall.EBUSY) {
			break
		}
	}
	return err
}

// vacate moves a cgroup's processes to its agentLeaf. The root, which has no type, may keep them.
func (d Dir) vacate() error {
	pids := d.words("cgroup.procs")
	if len(pids) == 0 || len(d.words("cgroup.type")) == 0 {
		return nil
	}
	leaf := d.child(agentLeaf)
	// systemd would start the next agent in this cgroup, which fails while that has children with limits.
	if strings.HasSuffix(d.Path, ".service") && slices.Contains(pids, fmt.Sprint(os.Getpid())) {
		return errors.New("the agent's unit needs DelegateSubgroup=" + agentLeaf + ", and for that systemd 254")
	}
	if err := leaf.create(); err != nil {
		return err
	}
	for _, pid := range pids {
		if err := leaf.write("cgroup.procs", pid); err != nil && !errors.Is(err, syscall.ESRCH) {
			return err
		}
	}
	return nil
}

func (d Dir) create() error {
	if err := os.Mkdir(d.Path, 0o755); !errors.Is(err, os.ErrExist) {
		return err
	}
	return nil
}
