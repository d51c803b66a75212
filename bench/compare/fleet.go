package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math"
	"time"
)

// An outcome is what one run of a scenario measured.
type outcome struct {
	cpu, elapsed time.Duration
	// idleClaim and busyClaim are median latencies, in the claims scenario only.
	idleClaim, busyClaim time.Duration
	// creation is how long the servers of the rollout scenario took to create.
	creation time.Duration
	// ownMemory is in bytes, in the supervisors scenario only.
	ownMemory float64
	// windows has an outcome for each round, if the scenario is inWindows.
	windows []outcome
	// timedOut says that the run reached -limit. Its figures then count as infinite.
	timedOut bool
}

// scenarioRuns holds a scenario's outcomes by round, at a tenth of its size and at its size.
type scenarioRuns struct {
	size         int
	small, large []outcome
}

// measureFleet runs each scenario in rounds, each run on a new member.
func measureFleet(ctx context.Context, l *lab, opts options, rep *report) error {
	version, err := portdVersion(l.portd)
	if err != nil {
		return err
	}
	rep.noteVersion(portd, version)
	rep.note("Fleet: %d rounds, each run on a new member. A run that takes over %v counts as ∞, and ends its scenario.", opts.rounds, opts.limit)
	rep.fleet = map[*scenario]scenarioRuns{}
	for round := range opts.rounds {
		for _, s := range opts.scenarios {
			runs := rep.fleet[s]
			if round > 0 && (s.inWindows || runs.large[len(runs.large)-1].timedOut) {
				continue
			}
			runs.size = s.shrunk(opts.shrink)
			small, large, err := s.runRound(ctx, l, runs.size, opts)
			if errors.Is(err, errors.ErrUnsupported) {
				rep.noteSkipped("the fleet", err)
				return nil
			}
			if err != nil {
				return fmt.Errorf("scenario %s: %w", s, err)
			}
			runs.small, runs.large = append(runs.small, small), append(runs.large, large)
			if len(large.windows) > 0 {
				runs.large = large.windows
			}
			rep.fleet[s] = runs
		}
	}
	return nil
}

// shrunk returns the scenario's size under -shrink. A tenth of it is at least 1.
func (s *scenario) shrunk(divisor int) int { return max(s.size/divisor, 10) }

func (s *scenario) runRound(ctx context.Context, l *lab, size int, opts options) (small, large outcome, err error) {
	if s.measuresGrowth() {
		if small, err = s.runOnNewMember(ctx, l, size/10, opts); err != nil || small.timedOut {
			return small, small, err
		}
	}
	large, err = s.runOnNewMember(ctx, l, size, opts)
	return small, large, err
}

func (s *scenario) runOnNewMember(ctx context.Context, l *lab, size int, opts options) (outcome, error) {
	member, err := startPortd(ctx, l)
	if err != nil {
		return outcome{}, err
	}
	limit := opts.limit
	if s.inWindows {
		limit += time.Duration(opts.rounds+1) * opts.window
	}
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	result, err := s.run(limited, newDriver(member, l, opts), size)
	switch {
	case err == nil && result.elapsed == 0:
		log.Printf("%-20s %7d  done", s, size)
	case err == nil:
		log.Printf("%-20s %7d  %6.2f CPU-s in %v", s, size, result.cpu.Seconds(), result.elapsed.Round(time.Millisecond))
	case limited.Err() != nil && ctx.Err() == nil:
		log.Printf("%-20s %7d  not done after %v: %v", s, size, limit, err)
		result = outcome{timedOut: true}
	default:
		return outcome{}, member.process.withOutput(err)
	}
	return result, l.kill(member.process)
}

func figuresOf(outcomes []outcome, figure func(outcome) float64) (s series) {
	for _, o := range outcomes {
		if o.timedOut {
			s = append(s, math.Inf(1))
		} else {
			s = append(s, figure(o))
		}
	}
	return s
}

func cpuSeconds(o outcome) float64      { return o.cpu.Seconds() }
func elapsedSeconds(o outcome) float64  { return o.elapsed.Seconds() }
func creationSeconds(o outcome) float64 { return o.creation.Seconds() }
func corePercent(o outcome) float64     { return 100 * cpuSeconds(o) / elapsedSeconds(o) }
func ownMegabytes(o outcome) float64    { return o.ownMemory / megabyte }
func idleClaimMillis(o outcome) float64 { return milliseconds(o.idleClaim) }
func busyClaimMillis(o outcome) float64 { return milliseconds(o.busyClaim) }

// cpuGrowth is a scenario's CPU time at its size, to that at a tenth of it.
func cpuGrowth(s *scenario) func(findings) series {
	return func(f findings) series {
		runs := f.fleet[s]
		growth := figuresOf(runs.large, cpuSeconds)
		for round, small := range runs.small {
			if !small.timedOut {
				growth[round] /= cpuSeconds(small)
			}
		}
		return growth
	}
}

func atFullSize(s *scenario, figure func(outcome) float64) func(findings) series {
	return func(f findings) series { return figuresOf(f.fleet[s].large, figure) }
}

// fleetTargets are the targets that the fleet part measures.
func fleetTargets() (all []target) {
	for _, s := range allScenarios {
		if s.measuresGrowth() {
			all = append(all, target{title: "CPU for ten times the work: " + s.title, figures: cpuGrowth(s), bound: atMost, floor: 20, goal: 12})
		}
	}
	return append(all, target{
		title:   "a set from 0 to 100,000 servers on 5,000 nodes",
		figures: atFullSize(serversAdded, elapsedSeconds), unit: seconds,
		bound: atMost, floor: 10, goal: 4,
	}, target{
		title:   "median claim on another set of the shard while that one halves, to idle",
		figures: atFullSize(claimsBesideScaleDown, func(o outcome) float64 { return busyClaimMillis(o) / idleClaimMillis(o) }),
		bound:   atMost, floor: 5, goal: 2,
	}, target{
		title:   "a rollout of 10,000 servers that turn Ready at once, to creating them",
		figures: atFullSize(rollout, func(o outcome) float64 { return elapsedSeconds(o) / creationSeconds(o) }),
		bound:   atMost, floor: 6, goal: 3,
	}, target{
		title:   "own memory of one server's supervisor",
		figures: atFullSize(supervisors, ownMegabytes), unit: megabytes,
		bound: atMost, floor: 3, goal: 2,
	}, target{
		title:   "own memory of one server's supervisor, with the SDK in use",
		figures: atFullSize(supervisorsWithSDK, ownMegabytes), unit: megabytes,
		bound: atMost, floor: 12, goal: 5,
	}, target{
		title:   "5,000 agents' traffic for 100,000 idle servers, share of one core of the member",
		figures: atFullSize(idleAgents, corePercent), unit: percent,
		bound: atMost, floor: 50, goal: 15,
	})
}

// fleetRows has the figures that the fleet's ratios come from.
func (r *report) fleetRows() (rows []string) {
	for _, s := range allScenarios {
		runs, measured := r.fleet[s]
		if !measured {
			continue
		}
		row := func(outcomes []outcome, size int, name string, figure func(outcome) float64) {
			rows = append(rows, tableRow(s.title, wholeNumber(float64(size)), name, withSpread(figuresOf(outcomes, figure), twoDecimals, "")))
		}
		for _, f := range s.figures {
			row(runs.large, runs.size, f.name, f.of)
		}
		if s.measuresGrowth() {
			row(runs.small, runs.size/10, "CPU time, s", cpuSeconds)
			row(runs.large, runs.size, "CPU time, s", cpuSeconds)
		}
	}
	return rows
}
