package nginx

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
)

// The files of nginx in the directory.
const (
	configFile    = "nginx.conf"
	candidateFile = "candidate.conf"
	pidFile       = "nginx.pid"
	masterLog     = "master.log"
	errorLog      = "error.log"
	// lifeFile is locked for as long as the master or any worker lives.
	lifeFile = "nginx.lock"
)

const (
	// loadTimeout bounds the test of a configuration, and a start or reload with it.
	loadTimeout     = time.Minute
	handOverTimeout = 3 * time.Second
	// startWatch is how long a start is watched for workers that fail. A reload gives them as long.
	startWatch   = 100 * time.Millisecond
	stopTimeout  = 5 * time.Second
	pollInterval = 10 * time.Millisecond
)

// process is the nginx that runs in a directory, whoever started it. It leads its own process
// group, so its id cannot be reused while lifeFile is locked.
type process struct {
	program, module, dir string
	// loaded is the last configuration that this provider saw it take.
	loaded []byte
	// lacksWorkers says that the last reload stopped the old workers, and not all the new ones run.
	lacksWorkers bool
	// logRead is how many bytes of the master's log have been searched for lost workers.
	logRead int64
}

func newProcess(program, dir string) (p *process, err error) {
	p = &process{dir: dir}
	if p.program, err = findProgram(program); err != nil {
		return nil, err
	}
	version, err := exec.Command(p.program, "-V").CombinedOutput()
	if err != nil {
		return nil, fmt.Errorf("%s -V: %w: %s", p.program, err, version)
	}
	if p.module, err = findModule(string(version)); err != nil {
		return nil, err
	}
	// Go raises its own limit of open files, but children inherit that only after an explicit
	// Setrlimit.
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return nil, err
	}
	return p, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)
}

func (p *process) path(file string) string { return filepath.Join(p.dir, file) }

func (p *process) command(ctx context.Context, config string, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, p.program, append(args, "-p", p.dir, "-c", config, "-e", "stderr")...)
	command.Dir = p.dir
	return command
}

// lock returns the life file with its lock, or EWOULDBLOCK while an nginx has that.
func (p *process) lock() (*os.File, error) {
	file, err := os.OpenFile(p.path(lifeFile), os.O_CREATE|os.O_RDONLY, 0o600)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// gone reports whether neither the master nor any worker is left.
func (p *process) gone() bool {
	file, err := p.lock()
	if err == nil {
		// A child between fork and exec would keep the lock past the close.
		_ = syscall.Flock(int(file.Fd()), syscall.LOCK_UN)
		_ = file.Close()
	}
	return !errors.Is(err, syscall.EWOULDBLOCK)
}

// group returns the master's id, or 0 if nothing is left. It waits for one that is only starting.
func (p *process) group() (pid int) {
	poll(stopTimeout, func() bool {
		pid = 0
		if p.gone() {
			return true
		}
		text, _ := os.ReadFile(p.path(pidFile))
		if id, err := strconv.Atoi(strings.TrimSpace(string(text))); err == nil && id > 1 {
			pid = id
		}
		return pid != 0
	})
	return pid
}

func (p *process) alive() bool { return isRunning(p.group()) }

func isRunning(pid int) bool {
	if pid == 0 || syscall.Kill(pid, 0) != nil {
		return false
	}
	// The master of an earlier provider is not ours to reap.
	found, err := procfs.NewProc(pid)
	if err != nil {
		return true
	}
	stat, err := found.Stat()
	return err != nil || stat.State != "Z"
}

// start returns the master's id. That runs in a session of its own, and outlives a killed balancer.
func (p *process) start() (int, error) {
	life, err := p.lock()
	if err != nil {
		return 0, err
	}
	defer life.Close()
	if err := os.Remove(p.path(pidFile)); err != nil && !errors.Is(err, os.ErrNotExist) {
		return 0, err
	}
	log, err := os.OpenFile(p.path(masterLog), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o640)
	if err != nil {
		return 0, err
	}
	defer log.Close()
	command := p.command(context.Background(), configFile)
	limitFiles(command)
	command.Stderr, command.ExtraFiles, command.SysProcAttr = log, []*os.File{life}, &syscall.SysProcAttr{Setsid: true}
	if err := command.Start(); err != nil {
		return 0, err
	}
	go func() { _ = command.Wait() }() // its log says why it ended
	return command.Process.Pid, nil
}

// stop ends the master and the workers, and with them every connection.
func (p *process) stop() error {
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		if pid := p.group(); pid != 0 {
			_ = syscall.Kill(-pid, signal) // it may just have ended
		}
		if poll(stopTimeout, p.gone) {
			return nil
		}
	}
	return fmt.Errorf("the nginx in %s does not stop", p.dir)
}

// poll reports whether done came true in time.
func poll(timeout time.Duration, done func() bool) bool {
	for deadline := time.Now().Add(timeout); !done(); time.Sleep(pollInterval) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}
