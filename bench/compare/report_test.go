package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/portd/portd/internal/cli/bench/load"
)

func wantAll(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

func wantNone(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("%q in:\n%s", part, text)
		}
	}
}

func runsAt(rates ...int) []load.Result {
	runs := make([]load.Result, len(rates))
	for i, rate := range rates {
		runs[i] = load.Result{Ops: rate, Elapsed: time.Second, Median: time.Millisecond, P99: 5 * time.Millisecond}
	}
	return runs
}

func TestReportTakesRatiosWithinRounds(t *testing.T) {
	rep := report{findings: findings{
		results: results{
			{ceiling, c256}: runsAt(100_000, 200_000, 80_000),
			{etcd, c256}:    runsAt(5000, 10_000, 2000),
			{portd, c256}:   runsAt(10_000, 40_000, 20_000),
			{portd, paced}:  runsAt(5000, 20_000, 10_000),
		},
	}}
	wantNone(t, rep.markdown(), "|  |", "Redis", "killed", "idle")
	wantAll(t, rep.markdown(),
		"| C = 256 | ceiling | 100,000 (80,000-200,000) | 1.00 | 5.00 |\n",
		"to the ceiling | 0.20 (0.10-0.25) | ≥ 0.35 | ≥ 0.6 | **no** |\n",
		"C = 256, to etcd | 4.00 (2.00-10.00) | ≥ 2 | ≥ 3.5 | goal |\n",
		"half the top rate | 5.00 (5.00-5.00) | ≤ 10 | ≤ 4 | floor |\n",
	)
}

func TestFallingBehindThePaceMissesTheLatencyTarget(t *testing.T) {
	backlogged := load.Result{Ops: 20_000, Elapsed: time.Second, Median: 200 * time.Millisecond, P99: 400 * time.Millisecond}
	rep := report{findings: findings{results: results{{portd, paced}: {backlogged}}}}
	wantAll(t, rep.markdown(), "half the top rate | ∞ | ≤ 10 | ≤ 4 | **no** |\n")
}

func TestReportGivesFailoverAndIdleInTheirUnits(t *testing.T) {
	rep := report{findings: findings{
		outages: []time.Duration{3 * time.Second, 500 * time.Millisecond, time.Second},
		idle:    series{2.5},
	}}
	wantNone(t, rep.markdown(), "Throughput")
	wantAll(t, rep.markdown(),
		"killed, median | 1.00 s (0.50-3.00) | ≤ 2 s | ≤ 0.8 s | floor |\n",
		"one core | 2.50% | ≤ 10% | ≤ 3% | goal |\n",
	)
}

func TestMedianOfAnEvenSeries(t *testing.T) {
	if got := (series{9, 1, 4, 2}).median(); got != 3 {
		t.Errorf("got %v, want 3", got)
	}
}

func TestTopRateIgnoresBatchesOtherSystemsAndOtherRounds(t *testing.T) {
	r := results{
		{portd, c64}:     runsAt(90, 30),
		{portd, c256}:    runsAt(80, 20),
		{portd, paced}:   runsAt(45),
		{portd, batches}: runsAt(500, 500),
		{ceiling, c256}:  runsAt(100, 100),
	}
	if got := r.topRate(portd, 1); got != 30 {
		t.Errorf("got %v, want 30", got)
	}
}

func TestReportReadsGoBenchmarksByRound(t *testing.T) {
	rep := report{findings: findings{readings: readings{}}}
	for _, full := range []string{"150", "300", "90"} {
		rep.readings.add("goos: linux\nBenchmarkBitmap/empty" + coresSuffix + " \t 1000\t 100.0 ns/op\t 0 B/op\t 0 allocs/op\n" +
			"BenchmarkBitmap/99%-full" + coresSuffix + " \t 1000\t " + full + " ns/op\nPASS\n")
	}
	wantAll(t, rep.markdown(), "| a bitmap claim and release | 0 allocations (0-0) | ", "to an empty one | 1.50 (0.90-3.00) | ≤ 3 | ≤ 2 | goal |")
	wantNone(t, rep.markdown(), "placements", "Scale", "Churn")
}

func TestChartScalesItsBarsToTheLargest(t *testing.T) {
	rep := report{findings: findings{results: results{{ceiling, c256}: runsAt(40_000), {portd, c256}: runsAt(20_000)}}}
	path := filepath.Join(t.TempDir(), "chart.svg")
	if err := rep.writeChart(path); err != nil {
		t.Fatal(err)
	}
	svg, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	wantAll(t, string(svg), `x="230" y="40" width="230.0"`, `x="230" y="40" width="115.0"`, ">20,000<", ">1 / 5<")
	wantNone(t, string(svg), "Redis")
}
