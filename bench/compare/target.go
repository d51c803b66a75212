package main

import (
	"slices"
	"time"

	"github.com/portd/portd/internal/cli/bench/load"
)

// A series is one figure from each round or trial.
type series []float64

func (s series) median() float64 {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[(len(s)-1)/2] + sorted[len(s)/2]) / 2
}

// over pairs two series by round, which cancels the machine's slow drift.
func (s series) over(below series) series {
	ratios := make(series, min(len(s), len(below)))
	for round := range ratios {
		ratios[round] = s[round] / below[round]
	}
	return ratios
}

// A metric reads a series from the results. It is empty if its cell was not run.
type metric func(results) series

func metricOf(key cell, figure func(load.Result) float64) metric {
	return func(r results) series {
		var s series
		for _, run := range r[key] {
			s = append(s, figure(run))
		}
		return s
	}
}

func throughput(sys *system, w *workload) metric {
	return metricOf(cell{sys, w}, load.Result.OpsPerSecond)
}

func medianLatency(sys *system, w *workload) metric {
	return metricOf(cell{sys, w}, func(r load.Result) float64 { return milliseconds(r.Median) })
}

func p99Latency(sys *system, w *workload) metric {
	return metricOf(cell{sys, w}, func(r load.Result) float64 { return milliseconds(r.P99) })
}

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

// A bound says on which side of a limit a figure should be.
type bound string

const (
	atLeast bound = "≥"
	atMost  bound = "≤"
)

func (b bound) holds(figure, limit float64) bool {
	if b == atMost {
		return figure <= limit
	}
	return figure >= limit
}

// A unit is written after a figure. A ratio has none.
type unit string

const (
	seconds        unit = " s"
	inMilliseconds unit = " ms"
	percent        unit = "%"
	megabytes      unit = " MB"
	inBytes        unit = " B"
	allocations    unit = " allocations"
)

// A target is a figure that portd must reach (floor) and that tuning aims for (goal).
type target struct {
	title       string
	figures     func(findings) series // empty if it was not measured
	unit        unit
	bound       bound
	floor, goal float64
}

// findings are all that the parts have measured.
type findings struct {
	results      results
	outages      []time.Duration
	idle         series // percent of a core
	readings     readings
	heap         map[*population]series // bytes a lease
	small, large *size
	churn        []churnSample
	history      historyFindings
	fleet        map[*scenario]scenarioRuns
}

func (f findings) outageSeconds() series {
	var s series
	for _, outage := range f.outages {
		s = append(s, outage.Seconds())
	}
	return s
}

// ratio is empty unless both sides were run.
func ratio(of, to metric) func(findings) series {
	return func(f findings) series { return of(f.results).over(to(f.results)) }
}

func (t target) verdict(figure float64) string {
	switch {
	case t.bound.holds(figure, t.goal):
		return "goal"
	case t.bound.holds(figure, t.floor):
		return "floor"
	default:
		return "**no**"
	}
}
