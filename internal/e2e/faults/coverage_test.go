package faults

import (
	"errors"
	"testing"

	"github.com/portd/portd/api"
)

// checkCoverage fails a round that would be linearizable for want of events.
func checkCoverage(t *testing.T, h *history) {
	t.Helper()
	counts := map[string]int{}
	for _, o := range h.operations {
		counts[outcomeOf(o)]++
	}
	t.Logf("%d faults, %d requests: %v", len(h.episodes), len(h.operations), counts)

	if len(h.episodes) < len(faults) {
		t.Errorf("only %d faults were injected, of %d kinds", len(h.episodes), len(faults))
	}
	for _, outcome := range []string{
		"granted", "repeated", "freed", "not_freed", "listed", "looked_up", "unknown",
		string(api.ErrPortConflict), string(api.ErrIDConflict), string(api.ErrRangeExhausted),
	} {
		if counts[outcome] == 0 {
			t.Errorf("the round proves too little: no request had the outcome %q", outcome)
		}
	}
}

func outcomeOf(o operation) string {
	switch a := o.answer.(type) {
	case lease:
		if a.origin == o.request.(allocate).origin {
			return "granted"
		}
		return "repeated"
	case freed:
		if a {
			return "freed"
		}
		return "not_freed"
	case refusal:
		return string(a.code)
	case leases:
		return "listed"
	case heldBy:
		return "looked_up"
	case unknown:
		return "unknown"
	}
	if refused, ok := errors.AsType[*api.Error](o.err); ok {
		return string(refused.Code)
	}
	return "unanswered"
}
