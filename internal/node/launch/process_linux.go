package launch

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/prometheus/procfs"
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
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return process{}, 0, false
	}
	stat, err := proc.Stat()
	// A process whose first thread has ended looks like a zombie, while the others keep its sockets.
	if err != nil || stat.State == "X" || stat.State == "Z" && stat.NumThreads <= 1 {
		return process{}, 0, false
	}
	return process{pid, stat.Starttime}, stat.PPID, true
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
	all, _ := procfs.AllProcs() // without /proc there are none
	for _, proc := range all {
		pids = append(pids, proc.PID)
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
