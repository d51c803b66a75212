package main

import (
	"cmp"
	"context"
	"log"
	"runtime"
	"slices"
	"time"
)

// Each tuning has trialRounds trials, of which trialsPerRun take as long as one timed run.
const trialRounds, trialsPerRun = 4, 10

// A trial that is shorter than shortestTrial would measure only noise, so the load is then left plain.
const shortestTrial = 20 * time.Millisecond

// A tuning is a way to run the load. The load shares the cores with the system that it measures,
// and what costs least differs from one system to the next. So each is measured with its best.
type tuning struct {
	// yield lets other connections send before one reads its answer.
	yield bool
	// oneThread leaves the other cores to the system.
	oneThread bool
}

var allTunings = []tuning{{}, {yield: true}, {oneThread: true}, {yield: true, oneThread: true}}

func (t tuning) String() string {
	switch {
	case t.yield && t.oneThread:
		return "yields, on one thread"
	case t.yield:
		return "yields"
	case t.oneThread:
		return "on one thread"
	default:
		return "plain"
	}
}

// useThreads applies oneThread to this process, and returns the function that undoes that.
func (t tuning) useThreads() (undo func()) {
	if !t.oneThread {
		return func() {}
	}
	before := runtime.GOMAXPROCS(1)
	return func() { runtime.GOMAXPROCS(before) }
}

// tune has the tunings take turns, and returns the fastest. A paced load has no speed
// to gain, and needs a thread for its clock. The Go client is measured as users get it.
func (c contender) tune(ctx context.Context, w *workload, length time.Duration) (best tuning, _ error) {
	if w.shareOfTop > 0 || c.system == goClient || length < shortestTrial {
		return best, nil
	}
	tunings := slices.DeleteFunc(slices.Clone(allTunings), func(t tuning) bool { return t.yield && c.cannotYield })
	rates := map[tuning]series{}
	for range trialRounds {
		for _, t := range tunings {
			result, err := c.run(ctx, w, t, length, 0)
			if err != nil {
				return best, err
			}
			rates[t] = append(rates[t], result.OpsPerSecond())
		}
	}
	best = slices.MaxFunc(tunings, func(a, b tuning) int { return cmp.Compare(rates[a].median(), rates[b].median()) })
	log.Printf("tuning     %-5s  %-12s %s", w, c.name, best)
	return best, nil
}
