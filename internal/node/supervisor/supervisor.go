// Package supervisor runs a command so that it outlives its starter, and so that a
// later process can find it, stop it and learn how it ended.
//
// Only a parent learns an exit status, so each command has a small one of its
// own: its keeper. The two sides share a directory, and no bare process id,
// which the system could give to another process:
//
//	alive    locked for as long as the keeper runs
//	stop     a pipe from which the keeper reads how long the command has to end
//	status   the exit status, written before the lock ends
//	roster   a [launch.Roster] of the keeper, and of its descendants that [Process.Wait] has seen
//
// The command's processes also have a [launch.Mark], by which they are found if
// the keeper is killed or the directory is lost.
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

// Verb is the argument at which this program must call [Keep].
const Verb = "keep"

// The files of a Dir.
const (
	aliveFile  = "alive"
	stopFile   = "stop"
	statusFile = "status"
	rosterFile = "roster"
)

// started is what a keeper answers in place of an error.
const started = "started"

// Dir is the directory of one run of a command.
type Dir string

func (d Dir) path(file string) string { return filepath.Join(string(d), file) }

func (d Dir) mark() launch.Mark { return launch.Mark(d) }

func (d Dir) roster() launch.Roster {
	text, _ := os.ReadFile(d.path(rosterFile)) // without one, the mark is all there is
	return launch.Roster(text)
}

// addToRoster may fail, as on a full disk. The mark still finds most processes.
func (d Dir) addToRoster(line launch.Roster) {
	if file, err := os.OpenFile(d.path(rosterFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600); err == nil {
		_, _ = file.WriteString(string(line))
		_ = file.Close()
	}
}

// Start returns once the command runs, with its output going to log. The
// directory must exist, and not have been started before. The command goes to
// the keeper through a pipe, so that a list of processes shows it once.
func (d Dir) Start(command launch.Command, log *os.File) error {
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

	self, err := launch.Self()
	if err != nil {
		return err
	}
	keeper := &exec.Cmd{
		Path: self, Args: []string{"portd", Verb, string(d)}, Env: append(os.Environ(), "GOMAXPROCS=1"),
		Stdin: &order, Stderr: log, ExtraFiles: []*os.File{alive, stop},
		// In a session of its own, it gets nothing that is meant for the starter's terminal or group.
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	return d.awaitStart(keeper)
}

func (d Dir) awaitStart(keeper *exec.Cmd) error {
	answers, err := keeper.StdoutPipe()
	if err != nil {
		return err
	}
	if err := keeper.Start(); err != nil {
		return fmt.Errorf("its keeper: %w", err)
	}
	d.addToRoster(launch.RosterOf(keeper.Process))
	answer, err := io.ReadAll(answers)
	go func() { _ = keeper.Wait() }() // the status that counts is in the directory
	if err != nil || string(answer) == started {
		return err
	}
	return errors.New(cmp.Or(string(answer), "its keeper ended at once"))
}

// Running reports whether the command may still run. If that cannot be found out, it may.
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
	return err != nil && d.mark().Running(d.roster())
}

// EndStrays ends the processes of a command whose keeper or directory has been lost, and waits for them.
func (d Dir) EndStrays(grace time.Duration) { d.mark().End(d.roster(), grace) }

// ErrNoStatus says that a command is gone without a trace: it never started, its
// keeper was killed, its directory was removed, or the machine restarted.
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
