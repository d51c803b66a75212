package faults

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

// wantedEvents are those without which some check would pass for want of anything to check.
var wantedEvents = []string{
	"granted", "repeated", "freed", "not_freed", "listed", "looked_up", "unknown",
	string(api.ErrPortConflict), string(api.ErrIDConflict), string(api.ErrRangeExhausted),
	"wait_granted", "wait_ran_out", "wait_called_off",
	"lease_outlived_ttl", "lease_expired",
	"placement_expired", "placement_deleted", "placement_refused", "placement_moved",
	"placement_claimed_twice_at_once", "placement_claim_uncertain", "placement_claimed_after_failure",
}

// awaitCoverage lets the clients go on until the round has had every wanted
// event, so that a slow machine makes it longer and not weaker.
func awaitCoverage(t *testing.T, h *history) {
	t.Helper()
	if len(h.episodes) < len(faults) {
		t.Errorf("only %d faults were injected, of %d kinds", len(h.episodes), len(faults))
	}
	portdtest.Eventually(t, func() error {
		operations, visits := h.soFar()
		counts := tally{}
		counts.addOperations(operations)
		for who, b := range biographies(visits) {
			counts.addBiography(who, b)
		}
		for _, event := range wantedEvents {
			if counts[event] == 0 && !t.Failed() {
				return fmt.Errorf("the round proves too little: it has no %q among %v", event, counts)
			}
		}
		t.Logf("%d faults, %d requests: %v", len(h.episodes), len(operations)+len(visits), counts)
		return nil
	})
}

// tally counts events by name.
type tally map[string]int

func (t tally) addIf(event string, happened bool) {
	if happened {
		t[event]++
	}
}

func (t tally) addOperations(operations []operation) {
	for _, ofNode := range byNode(operations) {
		for _, o := range ofNode {
			t[outcomeOf(o)]++
			if waitOf(o.request) > 0 {
				t.addIf("wait_granted", outcomeOf(o) == "granted" && slices.ContainsFunc(ofNode, o.gotPortSeenHeldBy))
				t.addIf("wait_ran_out", worthWaiting(o.answer))
			}
		}
	}
}

func (t tally) addBiography(who tenant, b biography) {
	kind := "lease_"
	if who.placement {
		kind = "placement_"
	}
	var last visit // the latest that was answered
	for i, v := range b {
		if who.placement && v.verb == claim {
			before := b[max(i-1, 0)]
			t.addIf(kind+"claim_uncertain", v.finding == uncertain)
			t.addIf(kind+"refused", v.finding == absent)
			t.addIf(kind+"claimed_after_failure", v.finding == present && before.verb == claim && !before.answered())
			t.addIf(kind+"claimed_twice_at_once", i == 1 && v.finding == present && before.finding == present && v.overlaps(before.span))
		}
		if !v.answered() {
			continue
		}
		if last.finding == present && last.verb != release {
			t.addIf(kind+"moved", last.node == "" && v.node != "")
			t.addIf(kind+"deleted", v.verb == release && v.finding == present)
			t.addIf(kind+"expired", v.verb == look && v.finding == absent)
			t.addIf(kind+"outlived_ttl", who.ttl != 0 && v.verb == claim && v.finding == present && v.from > b[0].to+who.ttl)
		}
		last = v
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
		if a == calledOff {
			return "wait_called_off"
		}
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
