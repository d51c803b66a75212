package nginx

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"syscall"
)

var errRefused = errors.New("nginx refused the configuration")

// has reports whether nginx runs with a configuration and all its workers, and nobody has edited its file.
func (p *process) has(config []byte) bool {
	return !p.lacksWorkers && bytes.Equal(config, p.loaded) && holds(p.path(configFile), config)
}

// load tests a configuration, and starts or reloads nginx with it. If that fails, the last good one is put back.
func (p *process) load(config []byte, running bool) error {
	if err := p.test(config); err != nil {
		return err
	}
	if err := os.Rename(p.path(candidateFile), p.path(configFile)); err != nil {
		return err
	}
	err := p.activate(running)
	if err != nil && !running {
		// A master without workers would hold the ports and serve nobody.
		err = errors.Join(err, p.stop())
	}
	if err == nil {
		p.loaded = config
	} else if p.loaded != nil {
		err = errors.Join(err, replace(p.path(configFile), p.loaded))
		if !errors.Is(err, errRefused) {
			// nginx did not refuse the new configuration, and may still load it.
			p.loaded = nil
		}
	}
	return err
}

func (p *process) test(config []byte) error {
	if err := os.WriteFile(p.path(candidateFile), config, 0o640); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), loadTimeout)
	defer cancel()
	output, err := p.command(ctx, candidateFile, "-t", "-q").CombinedOutput()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.Exited() {
		if reason := readProgress(string(output), 0, false).reason; reason != "" {
			output = []byte(reason)
		}
		return fmt.Errorf("%w: %s", errRefused, bytes.TrimSpace(output))
	} else if err != nil {
		return fmt.Errorf("cannot test the configuration: %w", err)
	}
	return nil
}

// activate returns once new workers have taken over. Only its log tells whether nginx obeyed a signal.
func (p *process) activate(running bool) (err error) {
	// If nginx refuses this configuration, it goes on without the workers that it has lost.
	p.noteLostWorkers()
	if err := os.WriteFile(p.path(masterLog), nil, 0o640); err != nil {
		return err
	}
	p.logRead = 0
	var pid int
	if running {
		pid, err = p.reload()
	} else {
		pid, err = p.start()
	}
	if err != nil {
		return err
	}

	return p.await(pid, running)
}

// reload tells the master to read its configuration again, and returns its id.
func (p *process) reload() (pid int, _ error) {
	pid = p.group()
	if pid == 0 {
		return 0, errors.New("nginx has ended")
	}
	return pid, syscall.Kill(pid, syscall.SIGHUP)
}

// await follows the master's log until a start or a reload is over.
func (p *process) await(master int, reload bool) error {
	var seen progress
	ended := false
	stopped := func() bool {
		ended = !isRunning(master)
		log, _ := os.ReadFile(p.path(masterLog)) // a log that cannot be read ends in the timeout
		seen = readProgress(string(log), master, reload)
		return ended || seen.failed
	}
	inTime := poll(loadTimeout, func() bool { return stopped() || seen.accepted })
	if seen.accepted && !ended {
		// The master takes no signal until it has tried to start every worker, and has told the old
		// ones to stop. This one it only logs.
		_ = syscall.Kill(master, syscall.SIGIO) // it may just have ended
		inTime = poll(loadTimeout, func() bool {
			stopped()
			return ended || seen.settled
		})
		switch {
		case !seen.settled:
		case !reload:
			poll(startWatch, stopped)
		case retireOldWorkers(master, seen.started):
			stopped()
		default:
			poll(handOverTimeout, func() bool {
				stopped()
				return ended || seen.retired >= max(1, len(seen.started))
			})
		}
	}
	if seen.accepted {
		p.lacksWorkers = seen.failed || !seen.settled
	}

	switch {
	case seen.failed && seen.accepted:
		return fmt.Errorf("nginx cannot start its workers: %s", seen.reason)
	case seen.failed:
		return fmt.Errorf("%w: %s", errRefused, seen.reason)
	case ended:
		return errors.New("nginx has ended")
	case !inTime:
		return fmt.Errorf("nginx has not started its workers after %v", loadTimeout)
	default:
		return nil
	}
}

// noteLostWorkers reads what the master has logged since the last call. A worker can fail to
// start long after its reload, and the UDP clients of its socket then have nobody to serve them.
func (p *process) noteLostWorkers() {
	file, err := os.Open(p.path(masterLog))
	if err != nil {
		return // the next call reads on from the same place
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && info.Size() < p.logRead {
		p.logRead = 0 // it has been rotated
	}
	log := bufio.NewReader(io.NewSectionReader(file, p.logRead, math.MaxInt64-p.logRead))
	for line, err := log.ReadString('\n'); err == nil; line, err = log.ReadString('\n') {
		p.logRead += int64(len(line))
		p.lacksWorkers = p.lacksWorkers || losesWorker(line)
	}
}
