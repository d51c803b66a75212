package proctree

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
)

// process identifies one process. Its id may be reused, but not with the same start time.
type process struct {
	pid       int
	startedAt uint64
}

// hasProc reports whether /proc belongs to this process's PID namespace. If not, its ids would
// name unrelated processes.
var hasProc = sync.OnceValue(func() bool {
	self, err := os.Readlink("/proc/self")
	return err == nil && self == strconv.Itoa(os.Getpid())
})

// listsChildren reports whether the kernel lists each thread's children, which saves a look at every process.
var listsChildren = sync.OnceValue(func() bool {
	_, err := os.Stat("/proc/thread-self/children")
	return err == nil
})

// inspect returns the process that has an id, and its parent's id, if it runs. It never returns init.
func inspect(pid int) (_ process, parent int, runs bool) {
	if pid <= 1 || !hasProc() {
		return process{}, 0, false
	}
	// The process's name comes before these fields, in brackets, and may have any character.
	stat := readProc(pid, "stat")
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	if len(fields) <= statStartTime {
		return process{}, 0, false
	}
	// A process whose first thread has ended looks like a zombie, while the others keep its sockets.
	threads, _ := strconv.Atoi(fields[statThreads])
	if state := fields[statState]; state == "X" || state == "Z" && threads <= 1 {
		return process{}, 0, false
	}
	parent, _ = strconv.Atoi(fields[statParent])
	startedAt, err := strconv.ParseUint(fields[statStartTime], 10, 64)
	return process{pid, startedAt}, parent, err == nil
}

// The fields of /proc/PID/stat, counted from the one after the name.
const (
	statState     = 0
	statParent    = 1
	statThreads   = 17
	statStartTime = 19
)

// readProc returns "" if the process has ended, or the file is hidden from this user.
func readProc(pid int, file string) string {
	text, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/" + file)
	return string(text)
}

func (p process) runs() bool {
	now, _, runs := inspect(p.pid)
	return runs && now == p
}

// signal does nothing if the process has ended, even if another now has its id.
func (p process) signal(signal syscall.Signal) {
	// The handle is a pidfd. It is opened before the check, so the id cannot be reused between
	// the check and the signal.
	handle, err := os.FindProcess(p.pid)
	if err != nil {
		return
	}
	if p.runs() {
		_ = handle.Signal(signal) // it may have just exited, or be another user's
	}
	_ = handle.Release()
}

func (p process) children() (children []process) {
	for _, pid := range p.possibleChildren() {
		if child, parent, runs := inspect(pid); runs && parent == p.pid {
			children = append(children, child)
		}
	}
	if !p.runs() {
		return nil // they may be those of a process that has its id now
	}
	return children
}

func (p process) possibleChildren() (pids []int) {
	if !listsChildren() {
		return allPids()
	}
	lists, _ := filepath.Glob("/proc/" + strconv.Itoa(p.pid) + "/task/*/children") // the pattern is valid
	for _, list := range lists {
		text, _ := os.ReadFile(list) // the thread may have just ended
		for word := range strings.FieldsSeq(string(text)) {
			if pid, err := strconv.Atoi(word); err == nil {
				pids = append(pids, pid)
			}
		}
	}
	return pids
}

func allPids() (pids []int) {
	entries, _ := os.ReadDir("/proc") // without /proc there are none
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids
}

// descendants returns parents before their children. It leaves out the roots,
// this process and those in except, and does not look below the last two.
func descendants(roots []process, except map[process]bool) (found []process) {
	seen := map[process]bool{}
	for _, root := range roots {
		seen[root] = true
	}
	for parents := roots; len(parents) > 0; {
		before := len(found)
		for _, parent := range parents {
			for _, child := range parent.children() {
				if !seen[child] && !except[child] && child.pid != os.Getpid() {
					seen[child] = true
					found = append(found, child)
				}
			}
		}
		parents = found[before:]
	}
	return found
}
