package nginx

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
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
	if err == nil {
		p.loaded = config
	} else if p.loaded != nil {
		err = errors.Join(err, replace(p.path(configFile), p.loaded))
		if !errors.Is(err, errRefused) {
			// It may yet take the new one.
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
		if reason := readProgress(string(output), false).complaint; reason != "" {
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
	if !running {
		pid, err = p.start()
	} else if pid = p.group(); pid == 0 {
		err = errors.New("nginx has ended")
	} else {
		err = syscall.Kill(pid, syscall.SIGHUP)
	}
	if err != nil {
		return err
	}

	var seen progress
	look := func() (ended bool) {
		ended = !lives(pid)
		log, _ := os.ReadFile(p.path(masterLog)) // a log that cannot be read ends in the timeout
		seen = readProgress(string(log), running)
		return ended
	}
	inTime := poll(loadTimeout, func() bool { return look() || seen.started > 0 || seen.failed })
	switch {
	case seen.started > 0:
		poll(handOverTimeout, func() bool { return !running || look() || seen.retired >= seen.started })
		return nil
	case seen.failed:
		return fmt.Errorf("%w: %s", errRefused, seen.complaint)
	case inTime:
		return errors.New("nginx has ended")
	default:
		return fmt.Errorf("nginx has not taken the configuration after %v", loadTimeout)
	}
}

// progress is how far a start or reload has come.
type progress struct {
	// started counts the new workers, and retired the old ones that take no more clients.
	started, retired int
	failed           bool
	// complaint is the first error, without its time and process, so that a repeat reads the same.
	complaint string
}

func readProgress(log string, reload bool) (seen progress) {
	if reload {
		// What comes before belongs to an earlier reload.
		_, log, _ = strings.Cut(log, ": reconfiguring\n")
	}
	for line := range strings.Lines(log) {
		_, message, fatal := strings.Cut(line, "[emerg] ")
		switch {
		case !strings.HasSuffix(line, "\n"):
		case fatal:
			if process, text, _ := strings.Cut(message, ": "); strings.Trim(process, "0123456789#") == "" {
				message = text
			}
			if seen.complaint == "" {
				seen.complaint = strings.TrimSpace(message)
			}
			// It tries a port that is in use five times, and then says that it gives up.
			seen.failed = seen.failed || !strings.Contains(message, fmt.Sprintf("failed (%d: ", int(syscall.EADDRINUSE)))
		case strings.Contains(line, ": start worker process "):
			seen.started++
		case strings.HasSuffix(line, ": gracefully shutting down\n"):
			seen.retired++
		}
	}
	return seen
}
