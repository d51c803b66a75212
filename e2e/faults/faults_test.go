package faults

import (
	"cmp"
	"flag"
	"fmt"
	"testing"
	"time"
)

var (
	duration = flag.Duration("duration", 10*time.Second, "how long the three tests inject faults, in all; each has at least one round, however long that takes")
	seed     = flag.Uint64("seed", 1, "seed of each test's first round; each later round takes the next number")
	members  = flag.Int("members", 0, "size of the cluster (default: 3 in rounds with an odd seed, else 5)")
)

// longestRound bounds the memory of a run: each round has a cluster and a history of its own.
const longestRound = time.Minute

// inRounds runs rounds until a share of the duration has passed, or one fails.
func inRounds(t *testing.T, percent time.Duration, run func(r *round, length time.Duration)) {
	if *members != 0 && *members < 3 {
		t.Fatal("-members must be at least 3, or no fault leaves a majority")
	}
	end := time.Now().Add(*duration * percent / 100)
	for next := *seed; next == *seed || time.Now().Before(end); next++ {
		// Of five members, each serves shards that it does not hold.
		size := cmp.Or(*members, []int{5, 3}[next%2])
		passed := t.Run(fmt.Sprintf("seed=%d,members=%d", next, size), func(t *testing.T) {
			run(newRound(t, next, size), min(longestRound, time.Until(end)))
		})
		if !passed {
			return
		}
	}
}

func TestFaults(t *testing.T) {
	inRounds(t, 60, func(r *round, length time.Duration) {
		for _, member := range r.cluster {
			member.Flags = append(member.Flags, "--heal-after", healAfter.String())
		}
		r.cluster.Start()
		load := r.startLoad()
		defer load.check()
		n := newNemesis(r, load.awaitProgress)
		n.inflictNext(len(faults) - 1)
		n.killUntilHealed()
		n.inflictUntil(length)
		n.awaitCoverage(basicEvents, level2Events, rareEvents)
		load.finish()
	})
}
