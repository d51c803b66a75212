package launch

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"time"
)

// shortestListPause is the pause between the first looks at a tree.
const shortestListPause = 20 * time.Millisecond

// bootID tells a process from one of an earlier boot with the same id and start time.
var bootID = sync.OnceValue(func() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // without it no roster names a process
	return strings.TrimSpace(string(id))
})

// RosterOf names a child of this process that has not been waited for, and whose id is therefore still its own.
func RosterOf(child *os.Process) Roster {
	if p, _, runs := inspect(child.Pid); runs {
		return p.line()
	}
	return ""
}

func (p process) line() Roster { return Roster(fmt.Sprintln(bootID(), p.pid, p.startedAt)) }

// Extend passes each new descendant of the roster's processes to add, until stop
// is called. It looks ever more rarely, as a command that changes its user does
// so early. Add is not called after stop has returned.
func (r Roster) Extend(add func(Roster)) (stop func()) {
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

// processes returns those of the roster that still run. It skips a line that a full disk has cut short.
func (r Roster) processes() (running []process) {
	for line := range strings.Lines(string(r)) {
		var boot string
		var p process
		if _, err := fmt.Sscanln(line, &boot, &p.pid, &p.startedAt); err == nil && boot == bootID() && p.runs() {
			running = append(running, p)
		}
	}
	return running
}
