// Package keeper runs a command so that it outlives its starter, and so that a
// later process can find it, stop it and learn how it ended.
//
// Only a parent learns an exit status, so each command has a small one of its
// own: its keeper. The two sides share a directory, and no process id, which
// the system could give to another process:
//
//	alive    locked for as long as the keeper runs
//	stop     a pipe from which the keeper reads how long the command has to end
//	status   the exit status, written before the lock ends
package keeper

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
)

// Verb is the argument at which this program must call [Keep].
const Verb = "keep"

// The files of a Dir.
const (
	aliveFile  = "alive"
	stopFile   = "stop"
	statusFile = "status"
)

// started is what a keeper answers in place of an error.
const started = "started"

// Command is what to run. Its path and arguments go to the keeper through a
// pipe, so that a list of processes shows them once.
type Command struct {
	Args []string
	Env  []string
}

// Dir is the directory of one run of a command.
type Dir string

func (d Dir) path(file string) string { return filepath.Join(string(d), file) }

// Start returns once the command runs, with its output going to log. The
// directory must exist, and not have been started before.
func (d Dir) Start(command Command, log *os.File) error {
	var order bytes.Buffer
	if err := gob.NewEncoder(&order).Encode(command); err != nil {
		return err
	}
	// The keeper inherits both, so there is no moment at which it runs unseen.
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

	self, err := executable()
	if err != nil {
		return err
	}
	keeper := &exec.Cmd{
		Path: self, Args: []string{"portd", Verb, string(d)}, Env: append(os.Environ(), "GOMAXPROCS=1"),
		Stdin: &order, Stderr: log, ExtraFiles: []*os.File{alive, stop},
		// In a session of its own, it gets nothing that is meant for the starter's terminal or group.
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	return awaitStart(keeper)
}

func awaitStart(keeper *exec.Cmd) error {
	answers, err := keeper.StdoutPipe()
	if err != nil {
		return err
	}
	if err := keeper.Start(); err != nil {
		return fmt.Errorf("its keeper: %w", err)
	}
	answer, err := io.ReadAll(answers)
	go func() { _ = keeper.Wait() }() // the status that counts is in the directory
	if err != nil || string(answer) == started {
		return err
	}
	return errors.New(cmp.Or(string(answer), "its keeper ended at once"))
}

// Running reports whether the command may still run. If that cannot be found out, it may.
func (d Dir) Running() bool { return d.awaitUnlock(syscall.LOCK_NB) != nil }

// ErrNoStatus says that a command is gone without a trace: it never started, its
// keeper was killed, or the machine restarted.
var ErrNoStatus = errors.New("the process is missing")

// Wait returns the exit status, which is 128+N after the signal N, once the
// command has ended. After an error other than [ErrNoStatus] it may still run.
func (d Dir) Wait() (status int, err error) {
	if err := d.awaitUnlock(0); err != nil {
		return 0, err
	}
	text, err := os.ReadFile(d.path(statusFile))
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return 0, err
	}
	if status, err = strconv.Atoi(string(text)); err != nil {
		return 0, ErrNoStatus
	}
	return status, nil
}

func (d Dir) awaitUnlock(flags int) error {
	alive, err := os.Open(d.path(aliveFile))
	if errors.Is(err, os.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer alive.Close()
	return lock(alive, syscall.LOCK_SH|flags)
}

// Stop has the keeper send SIGTERM, and SIGKILL after grace. It does not wait.
// A repeat sends no second SIGTERM, and can only bring the SIGKILL forward.
func (d Dir) Stop(grace time.Duration) error {
	stop, err := os.OpenFile(d.path(stopFile), os.O_WRONLY|syscall.O_NONBLOCK, 0)
	if err == nil {
		defer stop.Close()
		_, err = fmt.Fprintln(stop, int64(grace))
	}
	if err != nil && d.Running() {
		return err
	}
	return nil
}

func lock(file *os.File, how int) error {
	for {
		if err := syscall.Flock(int(file.Fd()), how); !errors.Is(err, syscall.EINTR) {
			return err
		}
	}
}
