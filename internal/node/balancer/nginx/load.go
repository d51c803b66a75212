package nginx

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
)

var errRefused = errors.New("nginx refused the configuration")

// has reports whether nginx runs with a configuration, and nobody has edited its file.
func (p *process) has(config []byte) bool {
	return bytes.Equal(config, p.loaded) && holds(p.path(configFile), config)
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
	if err := os.WriteFile(p.path(masterLog), nil, 0o640); err != nil {
		return err
	}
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
	inTime := poll(loadTimeout, func() bool { return stopped() || len(seen.started) > 0 })
	switch {
	case !seen.accepted:
	case reload:
		// The old workers are told to stop after the last attempt to start a new one.
		poll(handOverTimeout, func() bool {
			stopped()
			return ended || seen.retired >= max(1, len(seen.started))
		})
	default:
		poll(startWatch, stopped)
	}
	if seen.accepted {
		p.lacksWorkers = seen.failed || len(seen.started) == 0
	}

	switch {
	case seen.failed && seen.accepted:
		return fmt.Errorf("nginx cannot start its workers: %s", seen.reason)
	case seen.failed:
		return fmt.Errorf("%w: %s", errRefused, seen.reason)
	case ended:
		return errors.New("nginx has ended")
	case !inTime:
		return fmt.Errorf("nginx has started no new worker after %v", loadTimeout)
	default:
		return nil
	}
}
