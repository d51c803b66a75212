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
//	errors  what the supervisor itself prints, as when it crashes
//	roster  a [proctree.ProcessList] of the supervisor, and of its descendants that [Process.Wait] has seen
//
// The command's processes also have a [proctree.Mark], by which they are found if the supervisor
// is killed or the directory is lost.
//
// A supervisor runs before most of the program is initialized (see the package entry), so this
// package must not import net or api, or a package that does.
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
	"strings"
	"syscall"
	"time"

	"github.com/portd/portd/internal/node/cgroup"
	"github.com/portd/portd/internal/node/proctree"
)

// Verb is the first argument of a supervisor. The second is its [Dir].
const Verb = "keep"

// The files of a Dir.
const (
	aliveFile       = "alive"
	stopFile        = "stop"
	statusFile      = "status"
	errorsFile      = "errors"
	processListFile = "roster"
)

// started begins a supervisor's answer if the command has started. The rest says why it is not in
// its cgroup. Any other answer is an error.
const started = "started\n"

// Task is what a supervisor is told to do.
type Task struct {
	Command proctree.Command
	// Log is the path of the file that gets the command's output.
	Log string
	// Cgroup, unless it is empty, holds the command but not the supervisor.
	Cgroup cgroup.Group
}

// Started describes a command that runs.
type Started struct {
	// Unconfined says why the command runs outside its cgroup, if it does.
	Unconfined string
}

// Dir is the directory of one run of a command.
type Dir string

func (d Dir) path(file string) string { return filepath.Join(string(d), file) }

func (d Dir) mark() proctree.Mark { return proctree.Mark(d) }

func (d Dir) processList() proctree.ProcessList {
	text, _ := os.ReadFile(d.path(processListFile)) // without one, the mark is all there is
	return proctree.ProcessList(text)
}

// addToProcessList may fail, as on a full disk. The mark still finds most processes.
func (d Dir) addToProcessList(line proctree.ProcessList) {
	if file, err := os.OpenFile(d.path(processListFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600); err == nil {
		_, _ = file.WriteString(string(line))
		_ = file.Close()
	}
}

// Start returns once the command runs. The directory must exist, and not have been started
// before. The command is sent to the supervisor through a pipe, not in its arguments, so that ps
// and pgrep show it only once.
func (d Dir) Start(task Task) (Started, error) { return d.StartWith(task, Extension{Verb: Verb}) }

// Extension is more of the program, to run in a supervisor.
type Extension struct {
	// Verb makes the program start the extension, and then call [Supervise].
	Verb string
	// Files are for [InheritedFile].
	Files []*os.File
}

// StartWith is [Dir.Start] for a supervisor with an extension.
func (d Dir) StartWith(task Task, extension Extension) (Started, error) {
	answer, err := d.startSupervisor(task, extension)
	if err != nil {
		return Started{}, err
	}
	if unconfined, ok := strings.CutPrefix(answer, started); ok {
		return Started{Unconfined: unconfined}, nil
	}
	return Started{}, errors.New(cmp.Or(answer, "its supervisor ended at once"))
}

func (d Dir) startSupervisor(task Task, extension Extension) (answer string, _ error) {
	var spec bytes.Buffer
	if err := gob.NewEncoder(&spec).Encode(task); err != nil {
		return "", err
	}
	// The supervisor inherits the lock and the pipe already open, so it never runs without them.
	alive, err := os.OpenFile(d.path(aliveFile), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return "", err
	}
	defer alive.Close()
	if err := cmp.Or(lock(alive, syscall.LOCK_EX), syscall.Mkfifo(d.path(stopFile), 0o600)); err != nil {
		return "", fmt.Errorf("%s: %w", d, err)
	}
	stop, err := os.OpenFile(d.path(stopFile), os.O_RDWR, 0)
	if err != nil {
		return "", err
	}
	defer stop.Close()
	stderr, err := os.OpenFile(d.path(errorsFile), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return "", err
	}
	defer stderr.Close()

	self, err := proctree.Self()
	if err != nil {
		return "", err
	}
	return d.awaitAnswer(&exec.Cmd{
		Path: self, Args: []string{"portd", extension.Verb, string(d)}, Env: append(os.Environ(), "GOMAXPROCS=1"),
		Stdin: &spec, Stderr: stderr, ExtraFiles: append([]*os.File{alive, stop}, extension.Files...),
		// In a session of its own, it gets nothing that is meant for the starter's terminal or group.
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	})
}

func (d Dir) awaitAnswer(supervisor *exec.Cmd) (string, error) {
	answers, err := supervisor.StdoutPipe()
	if err != nil {
		return "", err
	}
	if err := supervisor.Start(); err != nil {
		return "", fmt.Errorf("its supervisor: %w", err)
	}
	d.addToProcessList(proctree.ListOf(supervisor.Process))
	answer, err := io.ReadAll(answers)
	go func() { _ = supervisor.Wait() }() // the status that counts is in the directory
	return string(answer), err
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
	_, err = d.Exit()
	return err != nil && d.mark().Running(d.processList())
}

// EndOrphans ends the processes of a command whose supervisor or directory has been lost, and
// waits for them.
func (d Dir) EndOrphans(grace time.Duration) { d.mark().End(d.processList(), grace) }

// ErrNoStatus says that a command has no exit status: it never started, its supervisor was
// killed, its directory was removed, or the machine restarted.
var ErrNoStatus = errors.New("the process is missing")

// Exit is how a command has ended.
type Exit struct {
	// Status is 128+N after the signal N.
	Status int
	// At is when the last of its processes ended.
	At time.Time
}

// Exit returns how the command has ended, or [ErrNoStatus], also while it still runs.
func (d Dir) Exit() (Exit, error) {
	text, readErr := os.ReadFile(d.path(statusFile))
	file, statErr := os.Stat(d.path(statusFile))
	if err := cmp.Or(readErr, statErr); errors.Is(err, os.ErrNotExist) {
		return Exit{}, ErrNoStatus
	} else if err != nil {
		return Exit{}, err
	}
	status, err := strconv.Atoi(string(text))
	if err != nil {
		return Exit{}, ErrNoStatus
	}
	return Exit{status, file.ModTime()}, nil
}

func lock(file *os.File, how int) error {
	for {
		if err := syscall.Flock(int(file.Fd()), how); !errors.Is(err, syscall.EINTR) {
			return err
		}
	}
}
