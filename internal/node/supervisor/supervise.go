package supervisor

import (
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/portd/portd/internal/node/cgroup"
	"github.com/portd/portd/internal/node/proctree"
)

// The descriptors that a supervisor inherits.
const (
	aliveDescriptor = 3
	stopDescriptor  = 4
	// The files of an [Extension] start here.
	extensionDescriptor = 5
)

// InheritedFile returns one of the files of the supervisor's [Extension].
func InheritedFile(index int) *os.File {
	return os.NewFile(uintptr(extensionDescriptor+index), "inherited")
}

// Hooks tell an [Extension] of the command's end. Either may be nil.
type Hooks struct {
	// Stopping is called before each request to stop takes effect.
	Stopping func()
	// Ended is called after the last process has ended, and before the agent can see that.
	Ended func()
}

// leftoverGrace is how long the processes that a command leaves behind have to end.
const leftoverGrace = 5 * time.Second

// Supervise is the main function of a supervisor that [Dir.Start] has started.
func Supervise(d Dir, hooks Hooks) error {
	// Only the stop pipe ends a supervisor. Signals are caught rather than ignored, because the
	// command would inherit an ignored one.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGPIPE)
	syscall.CloseOnExec(aliveDescriptor)
	syscall.CloseOnExec(stopDescriptor)

	command, err := startCommand(d.mark())
	answer := started + command.unconfined
	if err != nil {
		answer = err.Error()
	}
	// The agent may have died by now. The command runs all the same.
	_, _ = io.WriteString(os.Stdout, answer)
	_ = os.Stdout.Close()
	if err != nil {
		return err
	}

	tree := command.tree
	var stopping atomic.Bool
	go serveStops(os.NewFile(stopDescriptor, stopFile), func(grace time.Duration) {
		if hooks.Stopping != nil {
			hooks.Stopping()
		}
		stopping.Store(true)
		tree.Terminate(grace)
	})
	status := <-tree.Exited
	// The grace of a stop holds for the whole tree, whichever process ends first.
	if stopping.Load() {
		tree.Terminate(math.MaxInt64)
	} else {
		tree.Terminate(leftoverGrace)
	}
	<-tree.Ended
	command.output.finish()
	if hooks.Ended != nil {
		hooks.Ended()
	}
	return os.WriteFile(d.path(statusFile), []byte(strconv.Itoa(status)), 0o600)
}

// command is a task that has been started.
type command struct {
	tree   *proctree.Tree
	output *output
	// unconfined says why it is not in the task's cgroup.
	unconfined string
}

func startCommand(mark proctree.Mark) (c command, err error) {
	var task Task
	if err := gob.NewDecoder(os.Stdin).Decode(&task); err != nil {
		return c, fmt.Errorf("reading the command: %w", err)
	}
	var pipe *os.File
	if c.output, pipe, err = copyOutput(task.Log); err != nil {
		return c, err
	}
	defer pipe.Close()

	startIn := func(group cgroup.Group) (*proctree.Tree, error) {
		process := exec.Command(task.Command.Args[0], task.Command.Args[1:]...)
		process.Env, process.Stdout, process.Stderr = task.Command.Env, pipe, pipe
		return proctree.StartTree(process, proctree.Options{Mark: mark, OwnGroup: true, Start: group.Start})
	}
	c.tree, err = startIn(task.Cgroup)
	if errors.Is(err, cgroup.ErrNotEntered) {
		c.unconfined = err.Error()
		c.tree, err = startIn(nil)
	}
	return c, err
}

func serveStops(requests io.Reader, stop func(grace time.Duration)) {
	for {
		var grace time.Duration
		if _, err := fmt.Fscanln(requests, &grace); err != nil {
			return
		}
		stop(grace)
	}
}
