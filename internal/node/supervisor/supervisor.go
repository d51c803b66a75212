// Package supervisor runs a command so that it outlives the agent that started it, and so that
// a later agent can find it, stop it and learn how it ended. It runs on a user's machine.
//
// Only a parent learns an exit status, so each command has a small parent process of its own,
// its supervisor. The agent reaches it through a directory, rather than by a process id that
// the system could reuse:
//
//	alive   locked for as long as the supervisor runs
//	stop    a pipe from which the supervisor reads how long the command has to end
//	status  the exit status, written before the lock is released
//	roster  a [launch.ProcessList] of the supervisor, and of its descendants that [Process.Wait] has seen
//
// The command's processes also have a [launch.Mark], by which they are found if the supervisor
// is killed or the directory is lost.
package supervisor

import (
	"bytes"
	"cmp"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/portd/portd/internal/node/launch"
)

// Verb is the hidden subcommand that must call [Supervise].
const Verb = "keep"

// The files of a Dir.
const (
	aliveFile       = "alive"
	stopFile        = "stop"
	statusFile      = "status"
	processListFile = "roster"
)

// started is what a supervisor answers if the command has started. Any other answer is an error.
const started = "started"

// Dir is the directory of one run of a command.
type Dir string

func (d Dir) path(file string) string { return filepath.Join(string(d), file) }

func (d Dir) mark() launch.Mark { return launch.Mark(d) }

func (d Dir) processList() launch.ProcessList {
	text, _ := os.ReadFile(d.path(processListFile)) // without one, the mark is all there is
	return launch.ProcessList(text)
}

// addToProcessList may fail, as on a full disk. The mark still finds most processes.
func (d Dir) addToProcessList(line launch.ProcessList) {
	if file, err := os.OpenFile(d.path(processListFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600); err == nil {
		_, _ = file.WriteString(string(line))
		_ = file.Close()
	}
}

// Start returns once the command runs, with its output going to log. The directory must exist,
// and not have been started before. The command is sent to the supervisor through a pipe, not
// in its arguments, so that ps and pgrep show it only once.
func (d Dir) Start(command launch.Command, log *os.File) error {
	var spec bytes.Buffer
	if err := gob.NewEncoder(&spec).Encode(command); err != nil {
		return err
	}
	// The supervisor inherits the lock and the pipe already open, so it never runs without them.
	alive, err := os.OpenFile(d.path(aliveFile), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer alive.Close()
	if err := cmp.Or(lock(alive, syscall.LOCK_EX), syscall.Mkfifo(d.path(stopFile), 0o600)); err != nil {
		return fmt.Errorf("%s: %w", d, err)
	}
	stop, err := os.OpenFile(d.path(stopFile), os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer stop.Close()

	self, err := launch.Self()
	if err != nil {
		return err
	}
	supervisor := &exec.Cmd{
		Path: self, Args: []string{"portd", Verb, string(d)}, Env: append(os.Environ(), "GOMAXPROCS=1"),
		Stdin: &spec, Stderr: log, ExtraFiles: []*os.File{alive, stop},
		// In a session of its own, it gets nothing that is meant for the starter's terminal or group.
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	return d.awaitStart(supervisor)
}

func (d Dir) awaitStart(supervisor *exec.Cmd) error {
	answers, err := supervisor.StdoutPipe()
	if err != nil {
		return err
	}
	if err := supervisor.Start(); err != nil {
		return fmt.Errorf("its supervisor: %w", err)
	}
	d.addToProcessList(launch.ListOf(supervisor.Process))
	answer, err := io.ReadAll(answers)
	go func() { _ = supervisor.Wait() }() // the status that counts is in the directory
	if err != nil || string(answer) == started {
		return err
	}
	return errors.New(cmp.Or(string(answer), "its supervisor ended at once"))
}

// Running reports whether the command may still run. It returns true if it cannot tell.
func (d Dir) Running() bool {
	p, err := d.Open()
	if err != nil {
		return true
	}
	defer p.Close()
	if p.awaitUnlock(syscall.LOCK_NB) != nil {
		return true
	}
	_, err = d.status()
	return err != nil && d.mark().Running(d.processList())
}

// EndOrphans ends the processes of a command whose supervisor or directory has been lost, and
// waits for them.
func (d Dir) EndOrphans(grace time.Duration) { d.mark().End(d.processList(), grace) }

// ErrNoStatus says that a command has no exit status: it never started, its supervisor was
// killed, its directory was removed, or the machine restarted.
var ErrNoStatus = errors.New("the process is missing")

func (d Dir) status() (int, error) {
	text, err := os.ReadFile(d.path(statusFile))
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return 0, err
	}
	status, err := strconv.Atoi(string(text))
	if err != nil {
		return 0, ErrNoStatus
	}
	return status, nil
}

func lock(file *os.File, how int) error {
	for {
		if err := syscall.Flock(int(file.Fd()), how); !errors.Is(err, syscall.EINTR) {
			return err
		}
	}
}
