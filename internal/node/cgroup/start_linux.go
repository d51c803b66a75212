package cgroup

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
)

// thisThread names the writer in a cgroup's file of tasks.
const thisThread = "0"

// cloneRefusals are how a kernel before 5.7, a seccomp filter or a cgroup that is not delegated
// refuses to start a process in a cgroup.
var cloneRefusals = []error{syscall.ENOSYS, syscall.E2BIG, syscall.EINVAL, syscall.EPERM, syscall.EACCES, syscall.EBUSY, syscall.EOPNOTSUPP}

// Start starts a command that is in the group from its first instruction. The caller's goroutine
// must be locked to its thread, and the command must have a SysProcAttr.
//
// Version 2 can create a process in a cgroup. Version 1 cannot, but lets one thread enter a
// cgroup, fork there, and leave.
func (g Group) Start(command *exec.Cmd) error {
	for _, d := range g {
		enter := d.enterWithThread
		if d.V2 {
			enter = d.enterAtClone
		}
		done, err := enter(command)
		if err != nil {
			return fmt.Errorf("%w: %w", ErrNotEntered, err)
		}
		defer done()
	}
	err := command.Start()
	refused := slices.ContainsFunc(cloneRefusals, func(refusal error) bool { return errors.Is(err, refusal) })
	if refused && command.SysProcAttr.UseCgroupFD {
		return fmt.Errorf("%w, which takes clone3 and Linux 5.7: %w", ErrNotEntered, err)
	}
	return err
}

func (d Dir) enterAtClone(command *exec.Cmd) (done func(), _ error) {
	dir, err := os.Open(d.Path)
	if err != nil {
		return nil, err
	}
	command.SysProcAttr.UseCgroupFD, command.SysProcAttr.CgroupFD = true, int(dir.Fd())
	return func() { _ = dir.Close() }, nil
}

func (d Dir) enterWithThread(*exec.Cmd) (done func(), _ error) {
	// The way back is opened first, so that the thread does not enter unless it may leave.
	back, err := os.OpenFile(filepath.Join(filepath.Dir(d.Path), "tasks"), os.O_WRONLY, 0)
	if err != nil {
		return nil, err
	}
	if err := d.write("tasks", thisThread); err != nil {
		return nil, errors.Join(err, back.Close())
	}
	return func() {
		_, _ = back.WriteString(thisThread) // a thread that stays only sleeps there until the command has ended
		_ = back.Close()
	}, nil
}
