//go:build !linux

package proctree

import (
	"errors"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"
)

// Self returns the path of this program.
func Self() (string, error) { return os.Executable() }

// prepare gives the command a process group, as orphans cannot be adopted here.
// At a terminal it must stay in the foreground's, and then the tree is the command alone.
func prepare(command *exec.Cmd, _ Mark) error {
	terminal, err := os.Open("/dev/tty")
	if err == nil {
		return terminal.Close()
	}
	command.SysProcAttr.Setpgid = true
	return nil
}

// processSet are the processes of a tree.
type processSet struct {
	mu sync.Mutex
	// target is the argument of kill for the command or its group, and 0 once that has gone.
	target     int
	terminated bool
}

func newProcessSet(command *exec.Cmd) *processSet {
	if command.SysProcAttr.Setpgid {
		return &processSet{target: -command.Process.Pid}
	}
	return &processSet{target: command.Process.Pid}
}

func (m *processSet) leaderReaped() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.target = min(m.target, 0)
}

// awaitRest waits until the group is empty. Until then its id is given to nobody else.
func (m *processSet) awaitRest() {
	for m.signal(0) {
		time.Sleep(killPause)
	}
}

// signal reports whether there was a process to take it.
func (m *processSet) signal(signal syscall.Signal) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.terminated = m.terminated || signal == syscall.SIGTERM
	// To kill, 0 is this process's group, -1 is everybody, and 1 is init.
	if -1 <= m.target && m.target <= 1 || errors.Is(syscall.Kill(m.target, signal), syscall.ESRCH) {
		m.target = 0
	}
	return m.target != 0
}

func (m *processSet) terminate() {
	m.mu.Lock()
	terminated := m.terminated
	m.mu.Unlock()
	if !terminated {
		m.signal(syscall.SIGTERM)
	}
}

// Running is false, as only Linux shows marks.
func (Mark) Running(ProcessList) bool { return false }

// End does nothing, as only Linux shows marks.
func (Mark) End(ProcessList, time.Duration) {}

// ListOf is empty, as only Linux shows a tree's processes.
func ListOf(*os.Process) ProcessList { return "" }

// Extend does nothing, as a list is empty here.
func (ProcessList) Extend(func(ProcessList)) (stop func()) { return func() {} }
