package nginx

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/prometheus/procfs"
)

// workersOf returns a master's workers. Without /proc it returns none.
func workersOf(master int) (workers []procfs.ProcStat) {
	all, err := procfs.AllProcs()
	if master == 0 || err != nil {
		return nil
	}
	for _, found := range all {
		if stat, err := found.Stat(); err == nil && stat.PPID == master {
			workers = append(workers, stat)
		}
	}
	return workers
}

// endOldestWorkers ends all but the newest keep workers, and returns how many it ended.
func (p *process) endOldestWorkers(keep int) int {
	workers := workersOf(p.group())
	slices.SortFunc(workers, func(a, b procfs.ProcStat) int { return cmp.Compare(a.Starttime, b.Starttime) })
	oldest := workers[:max(0, len(workers)-keep)]
	for _, worker := range oldest {
		_ = syscall.Kill(worker.PID, syscall.SIGTERM) // it may just have ended
	}
	return len(oldest)
}

// retireOldWorkers makes all but the started workers take no more clients, and gives them time
// to obey. It reports false if it can see no workers.
//
// The master has told them so already, but over a channel on which it first sends a descriptor
// for each new worker. A worker that has no room for one may close its channel. It then never
// stops, and goes on taking clients with its old configuration.
func retireOldWorkers(master int, started []string) bool {
	workers := workersOf(master)
	var old []int
	for _, worker := range workers {
		if !slices.Contains(started, strconv.Itoa(worker.PID)) && !hasRetired(worker.PID) {
			old = append(old, worker.PID)
			_ = syscall.Kill(worker.PID, syscall.SIGQUIT) // it may just have ended
		}
	}
	poll(handOverTimeout, func() bool {
		old = slices.DeleteFunc(old, hasRetired)
		return len(old) == 0
	})
	return len(workers) > 0
}

// hasRetired reports whether a worker has ended, or only serves the clients that it has.
func hasRetired(worker int) bool {
	found, err := procfs.NewProc(worker)
	if err != nil {
		return true
	}
	title, err := found.CmdLine()
	return err != nil || len(title) == 0 || strings.Contains(title[0], "is shutting down")
}
