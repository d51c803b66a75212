package main

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

type report struct {
	machine    string
	opts       options
	contenders []contender
	skipped    []string
	results    results
}

func (r report) markdown() string {
	sections := []string{
		r.setting(),
		"## Throughput, ops/s\n\n" + r.grid(func(sys *system, w *workload) string {
			return withSpread(throughput(sys, w)(r.results), wholeNumber)
		}),
		"## Latency of a request, ms: median / 99th percentile\n\n" + r.grid(r.latencies),
		"## Targets\n\n" + r.targetTable(),
	}
	return strings.Join(sections, "\n")
}

func (r report) setting() string {
	lines := []string{
		"## Setting\n",
		"- Machine: " + r.machine,
		fmt.Sprintf("- Rounds: %d, of %v a run. Figures are their median (min-max).", r.opts.rounds, r.opts.runLength),
	}
	for _, c := range r.contenders {
		lines = append(lines, fmt.Sprintf("- %s: %s", c.title, c.version))
	}
	for _, reason := range r.skipped {
		lines = append(lines, "- Skipped "+reason)
	}
	return strings.Join(lines, "\n") + "\n"
}

// grid has a row for each system and a column for each load that was run.
func (r report) grid(describe func(*system, *workload) string) string {
	ran := func(c contender, w *workload) bool { return len(r.results[cell{c.system, w}]) > 0 }
	header := []string{"system"}
	var columns []*workload
	for _, w := range r.opts.workloads {
		if slices.ContainsFunc(r.contenders, func(c contender) bool { return ran(c, w) }) {
			header = append(header, w.title)
			columns = append(columns, w)
		}
	}
	table := tableHeader(header...)
	for _, c := range r.contenders {
		cells := make([]string, 1+len(columns))
		cells[0] = c.title
		for i, w := range columns {
			if ran(c, w) {
				cells[1+i] = describe(c.system, w)
			}
		}
		table += tableRow(cells...)
	}
	return table
}

func (r report) latencies(sys *system, w *workload) string {
	return twoDecimals(medianLatency(sys, w)(r.results).median()) + " / " +
		twoDecimals(p99Latency(sys, w)(r.results).median())
}

func (r report) targetTable() string {
	table := tableHeader("measure", "figure", "first", "goal", "met")
	for _, t := range targets {
		figure, verdict := "not measured", ""
		if ratios := t.ratios(r.results); len(ratios) > 0 {
			figure, verdict = withSpread(ratios, twoDecimals), t.verdict(ratios.median())
		}
		first, goal := fmt.Sprintf("%s %g", t.bound, t.first), fmt.Sprintf("%s %g", t.bound, t.goal)
		table += tableRow(t.title, figure, first, goal, verdict)
	}
	return table
}

func tableHeader(cells ...string) string {
	return tableRow(cells...) + strings.Repeat("|---", len(cells)) + "|\n"
}

func tableRow(cells ...string) string { return "| " + strings.Join(cells, " | ") + " |\n" }

func withSpread(s series, format func(float64) string) string {
	return fmt.Sprintf("%s (%s-%s)", format(s.median()), format(slices.Min(s)), format(slices.Max(s)))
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
