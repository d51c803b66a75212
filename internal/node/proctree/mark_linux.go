package proctree

import (
	"crypto/sha256"
	"encoding/binary"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/portd/portd/internal/retry"
)

// A process inherits its mark in two ways, because either can be lost. One is an environment
// variable, which a process can clear, and which /proc hides after a file capability or a
// change of user. The other is the soft RLIMIT_LOCKS, which Linux does not enforce and shows to
// everyone, but which su and sudo may reset.
const markVariable = "PORTD_TREE"

// longestEndPause bounds the pause between two checks of processes that do not end.
const longestEndPause = time.Second

// number encodes the mark as a resource limit: far above any that a person would set, and below
// "unlimited".
func (m Mark) number() uint64 {
	sum := sha256.Sum256([]byte(m))
	return binary.BigEndian.Uint64(sum[:])>>2 | 1<<62
}

func (m Mark) variable() string { return markVariable + "=" + strconv.FormatUint(m.number(), 10) }

// apply marks a command. A child can only inherit the limit, so this process gets it too.
func (m Mark) apply(command *exec.Cmd) {
	command.Env = append(command.Environ(), m.variable())
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_LOCKS, &limit) == nil {
		limit.Cur = m.number()
		_ = unix.Setrlimit(unix.RLIMIT_LOCKS, &limit) // under a lower hard limit, the variable is all there is
	}
}

// processes returns those that have the mark.
func (m Mark) processes() (marked []process) {
	number, variable := strconv.FormatUint(m.number(), 10), m.variable()
	for _, pid := range allPids() {
		// The start time is read first, so a mark is never taken for that of a later process with the same id.
		p, _, runs := inspect(pid)
		if !runs || pid == os.Getpid() {
			continue
		}
		if softLockLimit(pid) == number || slices.Contains(strings.Split(readProc(pid, "environ"), "\x00"), variable) {
			marked = append(marked, p)
		}
	}
	return marked
}

func softLockLimit(pid int) string {
	_, limits, _ := strings.Cut(readProc(pid, "limits"), "Max file locks")
	soft, _, _ := strings.Cut(strings.TrimSpace(limits), " ")
	return soft
}

// Running reports whether any process that is in the list or has the mark still runs.
func (m Mark) Running(list ProcessList) bool {
	return len(list.processes()) > 0 || len(m.processes()) > 0
}

// End ends the processes that are in the list or have the mark, and their descendants, and
// returns when they have gone. They get SIGTERM, and SIGKILL after grace; with no grace, only
// SIGKILL. If it may not signal a process, it waits for that to end.
func (m Mark) End(list ProcessList, grace time.Duration) {
	left := m.widen(list.processes())
	if grace > 0 {
		for _, p := range left {
			p.signal(syscall.SIGTERM)
		}
	}
	killAt := time.Now().Add(grace)
	pauses := retry.NewBackoff(killPause/10, longestEndPause)
	for len(left) > 0 {
		pause := pauses.Next()
		if untilKill := time.Until(killAt); untilKill > 0 {
			if untilKill < pause {
				pause = untilKill
				pauses.Reset() // SIGKILL works quickly, so check again soon after it
			}
		} else {
			for _, p := range left {
				p.signal(syscall.SIGKILL)
			}
		}
		time.Sleep(pause)
		left = m.widen(left)
	}
}

// widen returns the known processes that still run, the marked ones, and the descendants of
// both. Known ones are kept because an exiting process may still hold its sockets when /proc no
// longer shows its mark.
func (m Mark) widen(known []process) []process {
	all := slices.DeleteFunc(known, func(p process) bool { return !p.runs() })
	for _, p := range m.processes() {
		if !slices.Contains(all, p) {
			all = append(all, p)
		}
	}
	return append(all, descendants(all, nil)...)
}
