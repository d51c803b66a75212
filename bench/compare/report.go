package main

import (
	"fmt"
	"log"
	"math"
	"slices"
	"strconv"
	"strings"
)

type report struct {
	findings
	setting []string
	tunings map[cell]tuning
}

// note adds a line to the setting, unless an earlier part already has.
func (r *report) note(format string, args ...any) {
	if line := fmt.Sprintf(format, args...); !slices.Contains(r.setting, line) {
		r.setting = append(r.setting, line)
	}
}

func (r *report) noteVersion(sys *system, version string) { r.note("%s: %s", sys.title, version) }

func (r *report) noteSkipped(what string, reason error) {
	log.Printf("skipping %s: %v", what, reason)
	r.note("Skipped %s: %v", what, reason)
}

func (r *report) markdown() string {
	return "## Setting\n\n- " + strings.Join(r.setting, "\n- ") + "\n" +
		section("Throughput and latency", r.runRows(), "load", "system", "ops/s", "median, ms", "99th percentile, ms", "the load's best tuning") +
		section("Scale", r.scaleRows(), "measure", r.small.title(), r.large.title()) +
		section("Churn", r.churnRows(), "after", "ops", "live heap, MB", "resident memory, MB", "data directory, MB", "of that history, MB") +
		section("History", r.historyRows(), "measure", "figure") +
		section("Fleet", r.fleetRows(), "scenario", "size", "measure", "figure") +
		section("Targets", r.targetRows(), "measure", "figure", "floor", "goal", "met")
}

// runRows has a row for each system under each load that it was given.
func (r *report) runRows() (rows []string) {
	for _, w := range allWorkloads {
		for _, sys := range allSystems {
			if rates := throughput(sys, w)(r.results); len(rates) > 0 {
				rows = append(rows, tableRow(w.title, sys.title, withSpread(rates, wholeNumber, ""),
					twoDecimals(medianLatency(sys, w)(r.results).median()),
					twoDecimals(p99Latency(sys, w)(r.results).median()), r.tunings[cell{sys, w}].String()))
			}
		}
	}
	return rows
}

// targetRows has a row for each target that was measured.
func (r *report) targetRows() (rows []string) {
	for _, t := range targets {
		if figures := t.figures(r.findings); len(figures) > 0 {
			limit := func(x float64) string { return fmt.Sprintf("%s %g%s", t.bound, x, t.unit) }
			rows = append(rows, tableRow(t.title, withSpread(figures, t.unit.format, t.unit),
				limit(t.floor), limit(t.goal), t.verdict(figures.median())))
		}
	}
	return rows
}

// section is a table under a heading, or nothing if it has no rows.
func section(heading string, rows []string, columns ...string) string {
	if len(rows) == 0 {
		return ""
	}
	return "\n## " + heading + "\n\n" + tableHeader(columns...) + strings.Join(rows, "")
}

func tableHeader(cells ...string) string {
	return tableRow(cells...) + strings.Repeat("|---", len(cells)) + "|\n"
}

func tableRow(cells ...string) string { return "| " + strings.Join(cells, " | ") + " |\n" }

func withSpread(s series, format func(float64) string, u unit) string {
	median := format(s.median()) + string(u)
	if len(s) == 1 {
		return median
	}
	return fmt.Sprintf("%s (%s-%s)", median, format(slices.Min(s)), format(slices.Max(s)))
}

func (u unit) format(x float64) string {
	if u == inBytes || u == allocations {
		return wholeNumber(x)
	}
	return twoDecimals(x)
}

func twoDecimals(x float64) string {
	if math.IsInf(x, 1) {
		return "∞"
	}
	return strconv.FormatFloat(x, 'f', 2, 64)
}

func wholeNumber(x float64) string {
	digits := strconv.FormatFloat(x, 'f', 0, 64)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}
