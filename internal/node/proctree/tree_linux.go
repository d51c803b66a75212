package proctree

import (
	"os"
	"os/exec"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// Self returns the path of this very program, even after an upgrade has replaced its file.
func Self() (string, error) {
	const link = "/proc/self/exe"
	if _, err := os.Lstat(link); err != nil {
		return exec.LookPath(os.Args[0])
	}
	return link, nil
}

// prepare makes this process the parent of the command's orphans. Then the tree
// is its descendants, whatever their groups, sessions or users.
func prepare(command *exec.Cmd, mark Mark) error {
	mark.apply(command)
	return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
}

// processSet are the processes of a tree.
type processSet struct {
	mu sync.Mutex
	// leader is the command, until it has been reaped. It is signalled even where /proc does not show it.
	leader           *os.Process
	leaderTerminated bool
	terminated       map[process]bool
}

func newProcessSet(command *exec.Cmd) *processSet {
	return &processSet{leader: command.Process, terminated: map[process]bool{}}
}

func (m *processSet) leaderReaped() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.leader = nil
}

// awaitRest has nothing to wait for, as a tree without children is empty.
func (m *processSet) awaitRest() {}

func (m *processSet) signal(signal syscall.Signal) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.send(signal, true, nil)
}

func (m *processSet) terminate() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.send(syscall.SIGTERM, !m.leaderTerminated, m.terminated)
}

// send lists the processes before it signals any, and takes parents first, so
// that a script does not see its child end and go on to the next command.
func (m *processSet) send(signal syscall.Signal, toLeader bool, except map[process]bool) {
	var all []process
	if self, _, ok := inspect(os.Getpid()); ok {
		all = descendants([]process{self}, except)
	}
	if m.leader != nil && toLeader {
		_ = m.leader.Signal(signal) // it may have just exited
	}
	for _, p := range all {
		if m.leader == nil || p.pid != m.leader.Pid {
			p.signal(signal)
		}
		if signal == syscall.SIGTERM {
			m.terminated[p] = true
		}
	}
	m.leaderTerminated = m.leaderTerminated || signal == syscall.SIGTERM
}
