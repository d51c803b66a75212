package supervisor

import (
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"
)

// Process is a command that has been started. It holds the supervisor's lock file and pipe
// open, and so works even if the directory is removed.
type Process struct {
	dir Dir
	// Either is nil if it was missing.
	alive, stop *os.File
}

// Open returns the directory's command, which may have ended or never have started.
func (d Dir) Open() (*Process, error) {
	alive, aliveErr := openIfThere(d.path(aliveFile), os.O_RDONLY)
	// Opened for reading too, the pipe neither blocks nor fails when no supervisor has it open.
	stop, stopErr := openIfThere(d.path(stopFile), os.O_RDWR)
	p := &Process{d, alive, stop}
	if err := errors.Join(aliveErr, stopErr); err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

func openIfThere(path string, flags int) (*os.File, error) {
	file, err := os.OpenFile(path, flags, 0)
	if errors.Is(err, os.ErrNotExist) {
		err = nil
	}
	return file, err
}

// Close leaves the command as it is. It must not be called during Wait.
func (p *Process) Close() {
	// Nothing is buffered, and a nil file only returns an error.
	_ = p.alive.Close()
	_ = p.stop.Close()
}

// Wait returns once the command and all that it started have ended.
// If the supervisor left no status, Wait kills what remains. After
// an error other than [ErrNoStatus] the processes may still run.
func (p *Process) Wait() (Exit, error) {
	// The descendants are listed here because that would double the memory of each supervisor.
	stopExtending := p.dir.processList().Extend(p.dir.addToProcessList)
	err := p.awaitUnlock(0)
	stopExtending()
	if err != nil {
		return Exit{}, err
	}
	exit, err := p.dir.Exit()
	if errors.Is(err, ErrNoStatus) {
		p.dir.EndOrphans(0)
	}
	return exit, err
}

func (p *Process) awaitUnlock(flags int) error {
	if p.alive == nil {
		return nil
	}
	return lock(p.alive, syscall.LOCK_SH|flags)
}

// Stop has the supervisor send SIGTERM, and SIGKILL after grace. It does not wait. A repeat
// sends no second SIGTERM, and can only bring the SIGKILL forward.
func (p *Process) Stop(grace time.Duration) error {
	if p.stop == nil {
		go p.dir.EndOrphans(grace)
		return nil
	}
	_, err := fmt.Fprintln(p.stop, int64(grace))
	if errors.Is(err, os.ErrClosed) {
		return nil // it has ended
	}
	return err
}
