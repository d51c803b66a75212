package supervisor

import (
	"encoding/gob"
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

	"github.com/portd/portd/internal/node/launch"
)

// The descriptors that a supervisor inherits.
const (
	aliveDescriptor = 3
	stopDescriptor  = 4
)

// leftoverGrace is how long the processes that a command leaves behind have to end.
const leftoverGrace = 5 * time.Second

// Supervise is the main function of a supervisor that [Dir.Start] has started.
func Supervise(d Dir) error {
	// Only the stop pipe ends a supervisor. Signals are caught rather than ignored, because the
	// command would inherit an ignored one.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGPIPE)
	syscall.CloseOnExec(aliveDescriptor)
	syscall.CloseOnExec(stopDescriptor)

	tree, err := startCommand(d.mark())
	answer := started
	if err != nil {
		answer = err.Error()
	}
	// The agent may have died by now. The command runs all the same.
	_, _ = io.WriteString(os.Stdout, answer)
	_ = os.Stdout.Close()
	if err != nil {
		return err
	}

	var stopping atomic.Bool
	go serveStops(os.NewFile(stopDescriptor, stopFile), tree, &stopping)
	status := <-tree.Exited
	// The grace of a stop holds for the whole tree, whichever process ends first.
	if stopping.Load() {
		tree.Terminate(math.MaxInt64)
	} else {
		tree.Terminate(leftoverGrace)
	}
	<-tree.Ended
	return os.WriteFile(d.path(statusFile), []byte(strconv.Itoa(status)), 0o600)
}

func startCommand(mark launch.Mark) (*launch.Tree, error) {
	var spec launch.Command
	if err := gob.NewDecoder(os.Stdin).Decode(&spec); err != nil {
		return nil, fmt.Errorf("reading the command: %w", err)
	}
	command := exec.Command(spec.Args[0], spec.Args[1:]...)
	command.Env, command.Stdout, command.Stderr = spec.Env, os.Stderr, os.Stderr
	return launch.StartTree(command, true, mark)
}

func serveStops(requests io.Reader, tree *launch.Tree, stopping *atomic.Bool) {
	for {
		var grace time.Duration
		if _, err := fmt.Fscanln(requests, &grace); err != nil {
			return
		}
		stopping.Store(true)
		tree.Terminate(grace)
	}
}
