package runner

import (
	"crypto/rand"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/portd/portd/internal/node/proctree"
)

// process is a command under its supervisor.
type process struct {
	requests *gob.Encoder
	// events delivers commandExited and othersRemain, each at most once.
	events <-chan event
	// ended follows the events once no process of the tree is left. It has an error if the
	// command could not start, or its supervisor died.
	ended <-chan error
}

func start(args, environment []string) (process, error) {
	supervisor, socket, err := startSupervisor()
	if err != nil {
		return process{}, err
	}
	events, ended := make(chan event), make(chan error)
	p := process{gob.NewEncoder(socket), events, ended}
	t := task{proctree.Command{Args: args, Env: append(os.Environ(), environment...)}, proctree.Mark(rand.Text())}
	_ = p.requests.Encode(t) // the events show a supervisor that has died
	go func() {
		list := proctree.ListOf(supervisor.Process)
		stopExtending := list.Extend(func(line proctree.ProcessList) { list += line })
		err := forwardEvents(gob.NewDecoder(socket), events)
		stopExtending()
		_ = socket.Close()
		_ = supervisor.Wait() // ProcessState has the outcome
		if errors.Is(err, errSupervisorLost) {
			t.Mark.End(list, 0)
			err = fmt.Errorf("stopped the command: %w (%v)", err, supervisor.ProcessState)
		}
		ended <- err
	}()
	return p, nil
}

func startSupervisor() (*exec.Cmd, *os.File, error) {
	self, err := proctree.Self()
	if err != nil {
		return nil, nil, err
	}
	// The supervisor inherits its end under the number that it has. ExtraFiles
	// would put it at 3, over a descriptor that may be meant for the command.
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, err
	}
	defer syscall.Close(ends[1])
	syscall.CloseOnExec(ends[0])
	socket := os.NewFile(uintptr(ends[0]), "the socket of the supervisor")
	supervisor := &exec.Cmd{
		Path: self, Args: []string{"portd", Verb, strconv.Itoa(ends[1])}, Env: append(os.Environ(), "GOMAXPROCS=1"),
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr,
	}
	if err := supervisor.Start(); err != nil {
		return nil, nil, errors.Join(err, socket.Close())
	}
	return supervisor, socket, nil
}

var errSupervisorLost = errors.New("its supervisor has died")

// forwardEvents passes on a supervisor's events, and returns at the last.
func forwardEvents(from *gob.Decoder, events chan<- event) error {
	for {
		var e event
		err := from.Decode(&e)
		switch {
		case err != nil:
			return errSupervisorLost
		case e.Kind == notStarted:
			return errors.New("cannot start the command: " + e.Error)
		case e.Kind == treeEnded:
			return nil
		}
		events <- e
	}
}

// terminate sends SIGTERM to the processes that have had none, and SIGKILL after stopGrace.
func (p process) terminate() {
	_ = p.requests.Encode(request{Grace: stopGrace}) // they may have just ended
}

// pass forwards a signal to the command, unless the terminal has sent it that signal already.
// Many servers skip their clean-up at a second Ctrl-C.
func (p process) pass(signal os.Signal) {
	typed := signal == syscall.SIGINT || signal == syscall.SIGQUIT
	if !typed || !inForeground() {
		_ = p.requests.Encode(request{Signal: signal.(syscall.Signal)}) // likewise
	}
}

// cancels reports whether a signal asks for the end of the job. SIGHUP often asks for a reload.
func cancels(signal os.Signal) bool {
	return signal == syscall.SIGTERM || signal == syscall.SIGINT || signal == syscall.SIGQUIT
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
