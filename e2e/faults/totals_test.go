package faults

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
)

// totals sums up all rounds of a run. They run one after another.
var totals = summary{faults: tally{}, events: tally{}}

type summary struct {
	rounds, requests int
	faults, events   tally
}

func TestMain(m *testing.M) {
	m.Run()
	if totals.rounds > 0 {
		fmt.Print(totals)
	}
}

func (s *summary) add(h *history) {
	s.requests += len(h.operations) + h.requests
	for _, e := range h.episodes {
		s.faults[e.fault.name]++
	}
	for event, count := range h.events() {
		s.events[event] += count
	}
}

func (s summary) String() string {
	return fmt.Sprintf("events: %v\nfaults: %v\nin all: %d rounds, %d faults, %d requests\n", s.events, s.faults, s.rounds, s.faults.sum(), s.requests)
}

// tally counts events by name.
type tally map[string]int

func (t tally) addIf(event string, happened bool) {
	if happened {
		t[event]++
	}
}

func (t tally) sum() (sum int) {
	for _, count := range t {
		sum += count
	}
	return sum
}

func (t tally) String() string {
	var parts []string
	for _, event := range slices.Sorted(maps.Keys(t)) {
		parts = append(parts, fmt.Sprintf("%s %d", event, t[event]))
	}
	return strings.Join(parts, ", ")
}
