package main

import (
	"strings"
	"testing"
	"time"

	"github.com/portd/portd/internal/portdtest"
)

func runFleet(t *testing.T, flags ...string) string {
	t.Helper()
	opts, err := parseOptions(append([]string{"-portd", portdtest.Binary(t), "-dir", diskDir(t), "-parts=fleet"}, flags...))
	portdtest.NoError(t, err)
	var out strings.Builder
	portdtest.NoError(t, compare(t.Context(), opts, &out))
	if strings.Contains(out.String(), "Skipped the fleet") {
		portdtest.Lacks(t, "a way to read a process's CPU time")
	}
	return out.String()
}

func TestEveryScenarioFinishes(t *testing.T) {
	for _, s := range allScenarios {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			out := runFleet(t, "-scenarios", s.name, "-rounds=1", "-shrink=100", "-window=500ms")
			wantAll(t, out, "| "+s.title+" | "+wholeNumber(float64(s.shrunk(100)))+" | ", "## Targets")
			if strings.Contains(out, "| ∞") || strings.Contains(out, "NaN") {
				t.Errorf("a figure is missing:\n%s", out)
			}
		})
	}
}

func TestASlowScenarioIsReportedAndNotRepeated(t *testing.T) {
	out := runFleet(t, "-scenarios=added", "-rounds=3", "-limit=1ms")
	wantAll(t, out, "servers added | ∞ | ≤ 20 | ≤ 12 | **no** |", "5,000 nodes | ∞ s | ≤ 10 s | ≤ 4 s | **no** |")
}

func TestFleetRatiosAreTakenWithinARound(t *testing.T) {
	rep := report{findings: findings{fleet: map[*scenario]scenarioRuns{
		serversAdded: {
			size:  100_000,
			small: []outcome{{cpu: time.Second}, {cpu: 2 * time.Second}, {cpu: 4 * time.Second}},
			large: []outcome{{cpu: 30 * time.Second, elapsed: time.Second}, {cpu: 20 * time.Second, elapsed: 3 * time.Second}, {cpu: 60 * time.Second, elapsed: 5 * time.Second}},
		},
		claimsBesideScaleDown: {size: 100_000, large: []outcome{{idleClaim: time.Millisecond, busyClaim: 6 * time.Millisecond}}},
		rollout:               {size: 10_000, large: []outcome{{creation: 2 * time.Second, elapsed: 7 * time.Second}}},
		supervisors:           {size: 20, large: []outcome{{ownMemory: 1_500_000}}},
		idleAgents:            {size: 100_000, large: []outcome{{cpu: 9 * time.Second, elapsed: 15 * time.Second}}},
	}}}
	wantAll(t, rep.markdown(),
		"| servers added | 10,000 | CPU time, s | 2.00 (1.00-4.00) |",
		"servers added | 15.00 (10.00-30.00) | ≤ 20 | ≤ 12 | floor |",
		"5,000 nodes | 3.00 s (1.00-5.00) | ≤ 10 s | ≤ 4 s | goal |",
		"to idle | 6.00 | ≤ 5 | ≤ 2 | **no** |",
		"to creating them | 3.50 | ≤ 6 | ≤ 3 | floor |",
		"supervisor | 1.50 MB | ≤ 3 MB | ≤ 2 MB | goal |",
		"of the member | 60.00% | ≤ 50% | ≤ 15% | **no** |")
}
