// Package proctree starts a command, and signals and awaits it and all its descendants. It runs
// on a user's machine, for portd run and portd agent.
//
// A server's supervisor uses it before most of the program is initialized, so it must not import
// net, or a package that does. That rules out the procfs library.
package proctree

import (
	"errors"
	"os/exec"
	"runtime"
	"syscall"
	"time"
)

// killPause spaces the repeats of SIGKILL, which catch a process that was being forked.
const killPause = 100 * time.Millisecond

// Command is what a supervisor is told to run.
type Command struct {
	Args []string
	Env  []string
}

// Tree is a command and all that it has started, any of which may hold its ports.
// Its methods are safe for concurrent use.
type Tree struct {
	// Exited delivers the command's own exit status, once.
	Exited <-chan int
	// Ended is closed after that, once no process is left.
	Ended      <-chan struct{}
	processSet *processSet
}

// Options say how to start a tree.
type Options struct {
	Mark Mark
	// OwnGroup gives the command a process group of its own.
	OwnGroup bool
	// Start, if set, is called in place of the command's Start, on a locked thread.
	Start func(*exec.Cmd) error
}

// StartTree starts a command.
// The calling process becomes its supervisor, and must have no other children:
// it adopts the tree's orphans, and waits for every child.
func StartTree(command *exec.Cmd, options Options) (*Tree, error) {
	command.SysProcAttr = DieWithParent()
	command.SysProcAttr.Setpgid = options.OwnGroup
	if err := prepare(command, options.Mark); err != nil {
		return nil, err
	}
	if options.Start == nil {
		options.Start = (*exec.Cmd).Start
	}
	started, exited, ended := make(chan error), make(chan int, 1), make(chan struct{})
	tree := &Tree{Exited: exited, Ended: ended}
	go func() {
		runtime.LockOSThread() // for DieWithParent
		defer runtime.UnlockOSThread()
		if err := options.Start(command); err != nil {
			started <- err
			return
		}
		tree.processSet = newProcessSet(command)
		started <- nil
		tree.reap(command.Process.Pid, exited)
		tree.processSet.awaitRest()
		close(ended)
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return tree, nil
}

// reap waits for children until none is left.
func (t *Tree) reap(leader int, exited chan<- int) {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, 0, nil)
		if err != nil && !errors.Is(err, syscall.EINTR) {
			return
		}
		if pid == leader {
			leader = 0 // an orphan may get the same id
			t.processSet.leaderReaped()
			exited <- StatusOf(status)
		}
	}
}

// Signal sends a signal to every process.
func (t *Tree) Signal(signal syscall.Signal) { t.processSet.signal(signal) }

// Terminate sends SIGTERM, and SIGKILL after grace. It does not wait. A process
// that has had SIGTERM gets no second one, nor does what it has started since, which may be its clean-up.
func (t *Tree) Terminate(grace time.Duration) {
	t.processSet.terminate()
	t.KillAfter(grace)
}

// KillAfter sends SIGKILL after a delay, until the tree has ended.
func (t *Tree) KillAfter(delay time.Duration) {
	go func() {
		for ; ; delay = killPause {
			select {
			case <-t.Ended:
				return
			case <-time.After(delay):
				t.Signal(syscall.SIGKILL)
			}
		}
	}()
}

// Mark names a tree, so that its processes can be found when their supervisor
// has gone. No two trees on a machine may have the same one.
type Mark string

// ProcessList names processes of a tree, one a line, so that they can be found even if they
// have lost its [Mark], as under sudo or "su -". Two lists can be concatenated.
type ProcessList string
