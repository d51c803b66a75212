package cgroup

import (
	"crypto/rand"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/portd/portd/internal/portdtest"
)

// A hierarchy of version 2 can hold processes even where its controllers are bound to version 1.
func TestProcessStartsAndIsRemovedInARealCgroupOfVersion2(t *testing.T) {
	parent, err := own("/proc/self", "no such controller")
	name := "portd-test-" + rand.Text()
	group := Group{parent.child(name)}
	if err == nil {
		err = group[0].create()
	}
	if err != nil {
		portdtest.Lacks(t, "the right to make a cgroup of version 2: %v", err)
	}
	t.Cleanup(func() { _ = group[0].remove() })

	var output strings.Builder
	command := exec.Command(portdtest.Program(t, "sh"), "-c", "cat /proc/self/cgroup; sleep 600 >/dev/null &")
	command.Stdout, command.SysProcAttr = &output, &syscall.SysProcAttr{}
	portdtest.NoError(t, group.Start(command))
	portdtest.NoError(t, command.Wait())
	portdtest.Contains(t, output.String(), name)
	portdtest.Equal(t, "the processes that are left", len(group[0].words("cgroup.procs")), 1)

	portdtest.NoError(t, group.Remove(t.Context()))
	portdtest.Fails(t, portdtest.ErrorOf(os.Stat(group[0].Path)), os.ErrNotExist)
	portdtest.Fails(t, group.Start(command), ErrNotEntered)
}
