package proctree

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"time"
)

// shortestListPause is the pause between the first scans of a tree.
const shortestListPause = 20 * time.Millisecond

// bootID tells a process from one of an earlier boot with the same id and start time.
var bootID = sync.OnceValue(func() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // without it, no list matches a process
	return strings.TrimSpace(string(id))
})

// ListOf returns a list of one child of this process. The child must not have been waited for,
// so that its id cannot have been reused.
func ListOf(child *os.Process) ProcessList {
	if p, _, runs := inspect(child.Pid); runs {
		return p.line()
	}
	return ""
}

func (p process) line() ProcessList { return ProcessList(fmt.Sprintln(bootID(), p.pid, p.startedAt)) }

// Extend passes each new descendant of the listed processes to add, until stop is called. It
// scans less and less often, because a command that changes its user does so early. add is not
// called after stop has returned.
func (r ProcessList) Extend(add func(ProcessList)) (stop func()) {
	stopped := make(chan struct{})
	var looking sync.WaitGroup
	looking.Go(func() {
		roots, listed := r.processes(), map[process]bool{}
		for begin := time.Now(); len(roots) > 0; {
			for _, p := range descendants(roots, nil) {
				if !listed[p] {
					listed[p] = true
					add(p.line())
				}
			}
			select {
			case <-stopped:
				return
			case <-time.After(max(shortestListPause, time.Since(begin)/4)):
			}
		}
	})
	return func() {
		close(stopped)
		looking.Wait()
	}
}

// processes returns the listed processes that still run. It skips a line that a full disk has
// cut short.
func (r ProcessList) processes() (running []process) {
	for line := range strings.Lines(string(r)) {
		var boot string
		var p process
		if _, err := fmt.Sscanln(line, &boot, &p.pid, &p.startedAt); err == nil && boot == bootID() && p.runs() {
			running = append(running, p)
		}
	}
	return running
}
