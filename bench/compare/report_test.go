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
			{etcd, c256}:    runsAt(5000, 5000, 2000),
			{portd, c256}:   runsAt(10_000, 40_000, 20_000),
			{portd, paced}:  runsAt(5000, 20_000, 10_000),
			{redis, paced}:  {{Ops: 5000, Elapsed: time.Second, P99: 4 * time.Millisecond}},
		},
	}, tunings: map[cell]tuning{{ceiling, c256}: {yield: true}}}
	wantNone(t, rep.markdown(), "|  |", "C = 256, to Redis", "killed", "idle")
	wantAll(t, rep.markdown(),
		"| C = 256 | ceiling | 100,000 (80,000-200,000) | 1.00 | 5.00 | yields |\n",
		"to the ceiling | 0.20 (0.10-0.25) | ≥ 0.5 | ≥ 0.75 | **no** |\n",
		"C = 256, to etcd | 8.00 (2.00-10.00) | ≥ 4.5 | ≥ 7 | goal |\n",
		"half of portd's top rate | 1.25 | ≤ 2.5 | ≤ 1 | floor |\n",
	)
}

func TestReportGivesFailoverAndIdleInTheirUnits(t *testing.T) {
	rep := report{findings: findings{
		outages: []time.Duration{3 * time.Second, 500 * time.Millisecond, 800 * time.Millisecond},
		idle:    series{1.25},
	}}
	wantNone(t, rep.markdown(), "Throughput")
	wantAll(t, rep.markdown(),
		"killed, median | 0.80 s (0.50-3.00) | ≤ 0.9 s | ≤ 0.5 s | floor |\n",
		"one core | 1.25% | ≤ 3% | ≤ 1.5% | goal |\n",
	)
}

func TestMedianOfAnEvenSeries(t *testing.T) {
	if got := (series{9, 1, 4, 2}).median(); got != 3 {
		t.Errorf("got %v, want 3", got)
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

func TestReportGivesTheHistorysRowsWithItsSlowestQuestion(t *testing.T) {
	rep := report{findings: findings{history: historyFindings{
		notKept: series{100, 200, 400}, kept: series{80, 190, 400}, followed: series{40, 95, 400}, eventBytes: series{25},
		searches: map[*question]series{questions[0]: {1, 2, 900}, questions[1]: {50, 60, 70}},
	}}}
	wantAll(t, rep.markdown(),
		"to `--history 0` | 0.95 (0.80-1.00) | ≥ 0.9 | ≥ 0.97 | floor |",
		"of the load | 25 B | ≤ 120 B | ≤ 30 B | goal |",
		"question | 60.00 ms (50.00-70.00) | ≤ 1000 ms | ≤ 50 ms | floor |",
		"to none | 0.50 (0.50-1.00) | ≥ 0.7 | ≥ 0.9 | **no** |")
}

func TestAFollowerWithOtherEventsFailsTheRun(t *testing.T) {
	all := &followers{ctx: t.Context()}
	all.answered[7].add(7000)
	all.seen[7].addPorts([]byte(`{"items":[{"object":{"ports":[{"hostPort":7000}]}}],"next":"x"}`))
	if _, err := all.awaitCaughtUp(t.Context()); err != nil {
		t.Fatal(err)
	}
	all.seen[7].add(7000)
	if _, err := all.awaitCaughtUp(t.Context()); err == nil {
		t.Error("a repeated event went unnoticed")
	}
}
