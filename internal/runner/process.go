package runner

import (
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/portd/portd/internal/launch"
)

// process is a command that has started. It stays in this process's group, so
// that a terminal and job control treat the two as one.
type process struct {
	child *os.Process
	// exited delivers the exit status, once.
	exited <-chan int
}

func start(args, environment []string) (process, error) {
	command := exec.Command(args[0], args[1:]...)
	command.Env = append(os.Environ(), environment...)
	command.Stdin, command.Stdout, command.Stderr = os.Stdin, os.Stdout, os.Stderr
	command.SysProcAttr = launch.DieWithParent()

	started, exited := make(chan error), make(chan int, 1)
	go func() {
		runtime.LockOSThread() // for DieWithParent
		defer runtime.UnlockOSThread()
		err := command.Start()
		if started <- err; err == nil {
			_ = command.Wait() // ProcessState has the outcome
			exited <- launch.StatusOf(command.ProcessState.Sys().(syscall.WaitStatus))
		}
	}()
	err := <-started
	return process{command.Process, exited}, err
}

func (p process) signal(signal os.Signal) {
	_ = p.child.Signal(signal) // it may have just exited
}

// pass leaves out what the terminal has sent the command already: many servers
// take a second Ctrl-C as an order to skip their clean-up.
func (p process) pass(signal os.Signal) {
	if typed := signal == syscall.SIGINT || signal == syscall.SIGQUIT; !typed || !inForeground() {
		p.signal(signal)
	}
}

func inForeground() bool {
	group, err := unix.IoctlGetInt(syscall.Stdin, unix.TIOCGPGRP)
	return err == nil && group == syscall.Getpgrp()
}

// catchSignals catches the signals that are passed on, until stop is called.
func catchSignals() (_ <-chan os.Signal, stop func()) {
	passed := []os.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM}
	// Under nohup, the command should inherit that SIGHUP is ignored.
	if !signal.Ignored(syscall.SIGHUP) {
		passed = append(passed, syscall.SIGHUP)
	}
	caught, dropped := make(chan os.Signal, len(passed)), make(chan os.Signal, 1)
	signal.Notify(caught, passed...)
	// A log line into a closed pipe must not end this process, and the command with it.
	signal.Notify(dropped, syscall.SIGPIPE)
	return caught, func() {
		signal.Stop(caught)
		signal.Stop(dropped)
	}
}
