package keeper

import (
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/portd/portd/internal/launch"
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
	runtime.LockOSThread() // for DieWithParent
	// Only the stop pipe ends a keeper. The command would inherit an ignored signal, but not a caught one.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGPIPE)
	syscall.CloseOnExec(aliveDescriptor)
	syscall.CloseOnExec(stopDescriptor)

	leader, err := startCommand()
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

	g := &group{leader: leader}
	go g.obey(os.NewFile(stopDescriptor, stopFile))
	return os.WriteFile(d.path(statusFile), []byte(strconv.Itoa(g.wait())), 0o600)
}

func startCommand() (pid int, _ error) {
	var order Command
	if err := gob.NewDecoder(os.Stdin).Decode(&order); err != nil {
		return 0, fmt.Errorf("reading the command: %w", err)
	}
	if err := adoptOrphans(); err != nil {
		return 0, err
	}
	command := exec.Command(order.Args[0], order.Args[1:]...)
	command.Env, command.Stdout, command.Stderr = order.Env, os.Stderr, os.Stderr
	command.SysProcAttr = launch.DieWithParent()
	command.SysProcAttr.Setpgid = true
	if err := command.Start(); err != nil {
		return 0, err
	}
	return command.Process.Pid, nil
}

// group is the command and what it has started, any of which may hold the ports.
type group struct {
	leader   int
	stopping sync.Once
}

func (g *group) obey(orders io.Reader) {
	for {
		var grace int64
		if _, err := fmt.Fscanln(orders, &grace); err != nil {
			return
		}
		g.terminate()
		g.killAfter(time.Duration(grace))
	}
}

// terminate reports whether it was the first to.
func (g *group) terminate() (first bool) {
	g.stopping.Do(func() {
		first = true
		g.signal(syscall.SIGTERM)
	})
	return first
}

func (g *group) killAfter(grace time.Duration) {
	time.AfterFunc(grace, func() { g.signal(syscall.SIGKILL) })
}

func (g *group) signal(signal syscall.Signal) {
	_ = syscall.Kill(-g.leader, signal) // it may have just ended
}

// wait returns the leader's exit status once the whole group has ended.
func (g *group) wait() int {
	status := reap(-1, g.leader)
	if g.terminate() {
		g.killAfter(leftoverGrace)
	}
	reap(-g.leader, 0)
	return launch.StatusOf(status)
}

// reap waits for the children that wait4 selects by which, until one is last, or none is left.
func reap(which, last int) (status syscall.WaitStatus) {
	for {
		pid, err := syscall.Wait4(which, &status, 0, nil)
		if pid == last || err != nil && !errors.Is(err, syscall.EINTR) {
			return status
		}
	}
}
