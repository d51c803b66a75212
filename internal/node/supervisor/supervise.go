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

// The descriptors that a keeper inherits.
const (
	aliveDescriptor = 3
	stopDescriptor  = 4
)

// leftoverGrace is how long the processes that a command leaves behind have to end.
const leftoverGrace = 5 * time.Second

// Keep is the whole life of a keeper that [Dir.Start] has started.
func Keep(d Dir) error {
	// Only the stop pipe ends a keeper. The command would inherit an ignored signal, but not a caught one.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGPIPE)
	syscall.CloseOnExec(aliveDescriptor)
	syscall.CloseOnExec(stopDescriptor)

	tree, err := startCommand(d.mark())
	answer := started
	if err != nil {
		answer = err.Error()
	}
	// The starter may have gone, and the command runs all the same.
	_, _ = io.WriteString(os.Stdout, answer)
	_ = os.Stdout.Close()
	if err != nil {
		return err
	}

	var stopping atomic.Bool
	go obey(os.NewFile(stopDescriptor, stopFile), tree, &stopping)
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
	var order launch.Command
	if err := gob.NewDecoder(os.Stdin).Decode(&order); err != nil {
		return nil, fmt.Errorf("reading the command: %w", err)
	}
	command := exec.Command(order.Args[0], order.Args[1:]...)
	command.Env, command.Stdout, command.Stderr = order.Env, os.Stderr, os.Stderr
	return launch.StartTree(command, true, mark)
}

func obey(orders io.Reader, tree *launch.Tree, stopping *atomic.Bool) {
	for {
		var grace time.Duration
		if _, err := fmt.Fscanln(orders, &grace); err != nil {
			return
		}
		stopping.Store(true)
		tree.Terminate(grace)
	}
}
