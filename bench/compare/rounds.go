package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"maps"
	"slices"
	"time"

	"github.com/portd/portd/internal/cli/bench/load"
)

// runGrace is how long a run may overstay before its system counts as hung.
const runGrace = time.Minute

// These are how many times the usual length a run has, if it must take in
// collections of a large heap, or snapshots at half the top rate.
const longRun, pacedRun = 4, 8

// A contender is a system that has started.
type contender struct {
	*system
	deployment
}

// A cell is one system under one load.
type cell struct {
	system   *system
	workload *workload
}

// results holds each cell's runs, indexed by round.
type results map[cell][]load.Result

// measureThroughput starts the systems, and has them take turns under the loads.
func measureThroughput(ctx context.Context, l *lab, opts options, rep *report) error {
	rep.note("Rounds: %d, of %v a run. Figures are their median (min-max).", opts.rounds, opts.runLength)
	var contenders []contender
	for _, sys := range opts.systems {
		if len(intersect(sys.workloads, opts.workloads)) == 0 {
			continue
		}
		running, err := sys.start(ctx, l)
		switch {
		case errors.Is(err, errNotInstalled):
			rep.noteSkipped(sys.name, err)
		case err != nil:
			return fmt.Errorf("start %s: %w", sys.name, err)
		default:
			rep.noteVersion(sys, running.version)
			contenders = append(contenders, contender{sys, running})
		}
	}
	measured, err := runRounds(ctx, opts, contenders)
	maps.Copy(rep.results, measured)
	return err
}

func runRounds(ctx context.Context, opts options, contenders []contender) (results, error) {
	all := results{}
	for round := range opts.rounds {
		for _, w := range opts.workloads {
			for i := range contenders {
				// The order rotates, so that no system always goes first.
				c := contenders[(i+round)%len(contenders)]
				if !slices.Contains(c.workloads, w) {
					continue
				}
				result, err := c.run(ctx, w, opts.runLength, w.shareOfTop*all.topRate(c.system, round))
				if err != nil {
					return nil, fmt.Errorf("%s under %s: %w", c.name, w, err)
				}
				log.Printf("round %d/%d  %-5s  %-12s %8.0f ops/s  median %-9v p99 %v",
					round+1, opts.rounds, w, c.name, result.OpsPerSecond(),
					result.Median.Round(time.Microsecond), result.P99.Round(time.Microsecond))
				key := cell{c.system, w}
				all[key] = append(all[key], result)
			}
		}
	}
	return all, nil
}

// run applies w for length, at rate if that is not zero.
func (c contender) run(ctx context.Context, w *workload, length time.Duration, rate float64) (load.Result, error) {
	if rate > 0 && c.snapshots != nil {
		length *= pacedRun
		defer c.countSnapshots()()
	}
	ctx, cancel := context.WithTimeoutCause(ctx, length+runGrace, errors.New("the run did not end in time"))
	defer cancel()
	addrs, err := c.locate(ctx)
	if err != nil {
		return load.Result{}, err
	}
	return load.Run(ctx, load.Config{
		Dial:              c.dial,
		Addrs:             addrs,
		Conns:             w.conns,
		Batch:             w.batch,
		Duration:          length,
		Rate:              rate,
		AllowDoubleGrants: c.canned,
	})
}

// countSnapshots returns a function that logs how many groups have taken one since.
func (c contender) countSnapshots() func() {
	before := c.snapshots()
	return func() {
		taken := slices.DeleteFunc(c.snapshots(), func(name string) bool { return slices.Contains(before, name) })
		log.Printf("shards that took a snapshot in the paced run: %d", len(taken))
	}
}

// topRate is the best that sys has done so far in a round, without batches.
func (r results) topRate(sys *system, round int) float64 {
	var top float64
	for key, runs := range r {
		if key.system == sys && key.workload.batch == 0 && round < len(runs) {
			top = max(top, runs[round].OpsPerSecond())
		}
	}
	return top
}
