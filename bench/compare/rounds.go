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

// longRun is how many times the usual length a run has, if it must take in
// collections of a large heap, or snapshots at half the top rate.
const longRun = 4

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
			if opts.repeat && running.isTransient != nil {
				running = running.repeating()
			}
			contenders = append(contenders, contender{sys, running})
		}
	}
	for _, c := range contenders {
		for _, w := range intersect(c.workloads, opts.workloads) {
			best, err := c.tune(ctx, w, opts.runLength/trialsPerRun)
			if err != nil {
				return fmt.Errorf("tune %s under %s: %w", c.name, w, err)
			}
			rep.tunings[cell{c.system, w}] = best
		}
	}
	measured, err := runRounds(ctx, opts, contenders, rep.tunings)
	maps.Copy(rep.results, measured)
	return err
}

func runRounds(ctx context.Context, opts options, contenders []contender, tunings map[cell]tuning) (results, error) {
	all := results{}
	for round := range opts.rounds {
		for _, w := range opts.workloads {
			for i := range contenders {
				// The order rotates, so that no system always goes first.
				c := contenders[(i+round)%len(contenders)]
				if !slices.Contains(c.workloads, w) {
					continue
				}
				key, rate := cell{c.system, w}, 0.0
				if w.shareOfTop > 0 {
					rate = w.shareOfTop * all[cell{portd, c256}][round].OpsPerSecond()
				}
				result, err := c.run(ctx, w, tunings[key], opts.runLength, rate)
				if err != nil {
					return nil, fmt.Errorf("%s under %s: %w", c.name, w, err)
				}
				log.Printf("round %d/%d  %-5s  %-12s %8.0f ops/s  median %-9v p99 %v",
					round+1, opts.rounds, w, c.name, result.OpsPerSecond(),
					result.Median.Round(time.Microsecond), result.P99.Round(time.Microsecond))
				all[key] = append(all[key], result)
			}
		}
	}
	return all, nil
}

// run applies w for length, at rate if that is not zero.
func (c contender) run(ctx context.Context, w *workload, t tuning, length time.Duration, rate float64) (load.Result, error) {
	if rate > 0 {
		length *= longRun
	}
	if rate > 0 && c.snapshots != nil {
		defer c.countSnapshots()()
	}
	defer t.useThreads()()
	ctx, cancel := context.WithTimeoutCause(ctx, length+runGrace, errors.New("the run did not end in time"))
	defer cancel()
	var addrs []string
	err := poll(ctx, func() (err error) { // until an election has ended
		addrs, err = c.locate(ctx)
		return err
	})
	if err != nil {
		return load.Result{}, err
	}
	return load.Run(ctx, load.Config{
		Dial:              func(ctx context.Context, addr string) (load.Conn, error) { return c.dial(ctx, addr, t) },
		Addrs:             addrs,
		Conns:             w.conns,
		Batch:             w.batch,
		Renew:             w.renew,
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
