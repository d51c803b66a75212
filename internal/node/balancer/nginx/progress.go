package nginx

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// progress is how far a start or reload has come.
type progress struct {
	// accepted says that the master has taken the configuration. From then on
	// it stops the old workers, even if it can start no new one.
	accepted bool
	// started has the ids of the new workers.
	started []string
	// settled says that the master has done its part, and takes signals again.
	settled bool
	// retired counts the old workers that take no more clients.
	retired int
	failed  bool
	// reason says why it failed. It has no time or process id, so that a repeated failure gives
	// the same event.
	reason string
}

var (
	// logLine matches the level, the id of the process if there is one, and the message.
	logLine     = regexp.MustCompile(`\[([a-z]+)\] (?:(\d+)#\d+: )?(.*)\n`)
	workerExit  = regexp.MustCompile(`^worker process (\d+) exited `)
	addressUsed = fmt.Sprintf("failed (%d: ", int(syscall.EADDRINUSE))
)

func readProgress(log string, master int, reload bool) (seen progress) {
	if reload {
		// What comes before belongs to an earlier reload.
		_, log, _ = strings.Cut(log, ": reconfiguring\n")
	}
	for _, line := range logLine.FindAllStringSubmatch(log, -1) {
		level, writer, message := line[1], line[2], strings.TrimSpace(line[3])
		worker, isStart := strings.CutPrefix(message, "start worker process ")
		byMaster := writer == strconv.Itoa(master)
		switch {
		case message == "start worker processes":
			seen.accepted, seen.failed, seen.reason = true, false, ""
		case isStart:
			seen.started = append(seen.started, worker)
		case strings.HasPrefix(message, "signal ") && byMaster:
			seen.settled = seen.accepted
		case message == "gracefully shutting down":
			seen.retired++
		case level == "emerg" && reload && !byMaster && !strings.Contains(log, "start worker process "+writer+"\n"):
			// An old worker's trouble says nothing about this reload.
		case level == "emerg":
			// It tries a port that is in use five times, and then says that it gives up.
			seen.noteError(message, !strings.Contains(message, addressUsed))
		case level == "alert" && byMaster && seen.accepted && !seen.isOldWorkersExit(message):
			seen.noteError(message, true)
		}
	}
	return seen
}

// noteError keeps the first message, as later ones tend to be its effects.
func (p *progress) noteError(message string, final bool) {
	if p.reason == "" {
		p.reason = message
	}
	p.failed = p.failed || final
}

func (p *progress) isOldWorkersExit(message string) bool {
	exit := workerExit.FindStringSubmatch(message)
	return exit != nil && !slices.Contains(p.started, exit[1])
}

// losesWorker reports whether a line of the log says that the master has given up on a worker.
func losesWorker(line string) bool {
	return strings.Contains(line, "and cannot be respawned") || strings.Contains(line, "could not respawn")
}
