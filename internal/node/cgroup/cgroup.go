// Package cgroup limits the CPU and memory of a server's processes, with version 1 or 2 of
// Linux's control groups. It runs on a user's machine, and makes groups only below the one that
// the agent was started in. Elsewhere than on Linux, it makes none and says why.
//
// A server's supervisor uses it before most of the program is initialized, so it must not import
// net, as the cgroup libraries do.
package cgroup

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/portd/portd/internal/retry"
)

// The controllers that enforce limits.
const (
	memoryController = "memory"
	cpuController    = "cpu"
)

// Dir is a cgroup in one hierarchy.
type Dir struct {
	Path string `json:"path"`
	V2   bool   `json:"v2,omitzero"`
}

// Group is the cgroups of one server: one under version 2, and one for each controller under
// version 1. An empty Group limits nothing.
type Group []Dir

// ErrNotEntered says that a command was not started, because it could not be put in its Group.
var ErrNotEntered = errors.New("the process cannot enter its cgroup")

func (d Dir) file(name string) string { return filepath.Join(d.Path, name) }

func (d Dir) child(name string) Dir { return Dir{d.file(name), d.V2} }

// words returns nothing if the file cannot be read.
func (d Dir) words(file string) []string {
	text, _ := os.ReadFile(d.file(file))
	return strings.Fields(string(text))
}

// write fails with [os.ErrNotExist] if the kernel has no such file.
func (d Dir) write(name, value string) error {
	file, err := os.OpenFile(d.file(name), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteString(value)
	return errors.Join(err, file.Close())
}

// OutOfMemory reports whether the kernel has killed a process of the group for want of memory.
func (g Group) OutOfMemory() bool {
	return slices.ContainsFunc(g, func(d Dir) bool {
		file := "memory.oom_control"
		if d.V2 {
			file = "memory.events"
		}
		words := d.words(file)
		key := slices.Index(words, "oom_kill")
		return key >= 0 && key+1 < len(words) && words[key+1] != "0"
	})
}

// Remove kills the processes that are left in the group, and removes it once they have ended.
// If it may not signal one, it waits for that to end.
func (g Group) Remove(ctx context.Context) (err error) {
	for _, d := range g {
		pauses := retry.NewBackoff(5*time.Millisecond, time.Second)
		last := d.remove()
		for errors.Is(last, syscall.EBUSY) && pauses.Wait(ctx) {
			last = d.remove()
		}
		err = errors.Join(err, last)
	}
	return err
}

// remove also removes the cgroups that the server has made below its own.
func (d Dir) remove() error {
	d.kill()
	entries, _ := os.ReadDir(d.Path) // the removal below reports any error
	for _, entry := range entries {
		if entry.IsDir() {
			_ = d.child(entry.Name()).remove()
		}
	}
	if err := syscall.Rmdir(d.Path); err != nil && !errors.Is(err, os.ErrNotExist) {
		return &os.PathError{Op: "rmdir", Path: d.Path, Err: err}
	}
	return nil
}

func (d Dir) kill() {
	for _, word := range d.words("cgroup.procs") {
		// A process of another PID namespace is listed as 0.
		pid, err := strconv.Atoi(word)
		if err != nil || pid <= 1 {
			continue
		}
		// The handle is a pidfd. It is opened before the second look, so the id cannot be reused
		// between that and the signal.
		if handle, err := os.FindProcess(pid); err == nil {
			if slices.Contains(d.words("cgroup.procs"), word) {
				_ = handle.Kill() // it may have just exited, or be another user's
			}
			_ = handle.Release()
		}
	}
}
