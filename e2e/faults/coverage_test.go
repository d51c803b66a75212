package faults

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

// Without one of these events, some check would pass for want of anything to check.
var (
	// basicEvents are wanted of every round.
	basicEvents = []string{"granted", "freed", "placement_kept", "service_kept", "claim_with_id", "claim_without_id", "increment", "autoscaler_written"}
	// level2Events are those of the clients that the released version cannot serve.
	level2Events = []string{"server_replaced", "claim_waited", "claim_expired", "followed_all", "followed_node", "followed_set", "followed_port", "page_cut_short"}
	// rareEvents are wanted of a round that has had every fault.
	rareEvents = []string{
		"repeated", "not_freed", "listed", "looked_up", "unknown", "hung_up", "repeated_elsewhere",
		string(api.ErrPortConflict), string(api.ErrIDConflict), string(api.ErrRangeExhausted),
		"wait_granted", "wait_ran_out", "wait_called_off", "lease_outlived_ttl", "lease_expired",

		"placement_expired", "placement_deleted", "placement_refused", "placement_moved",
		"placement_claimed_twice_at_once", "placement_claim_uncertain", "placement_claimed_after_failure",
		"service_deleted", "service_refused", "service_claim_uncertain",

		"set_grew", "set_shrank", "set_deleted", "autoscaled_up", "autoscaled_down",
		"server_reused", "server_unhealthy", "server_pending", "process_started",
		"evicted_by_free", "evicted_by_deleted_node", "evicted_by_unready_node",
		"claim_refused", "claim_repeated", "claim_uncertain", "claim_uncertain_landed", "claim_recovered_by_id",
		"match_claimed_twice_at_once", "match_deleted", "increment_stale", "increment_uncertain",

		"rollout_spared_match", "rollout_undone", "rollout_in_fault", "server_replaced_after_match",
		"claim_wait_ran_out", "claim_waited_in_fault", "claim_repeated_without_its_set",
		"claim_outlived_limit", "claim_given_back_unconfirmed",
	}
)

// awaitCoverage goes on with the faults until the round has had every wanted
// event, so that a slow machine makes it longer and not weaker.
func (n *nemesis) awaitCoverage(wanted ...[]string) {
	n.t.Helper()
	for limit := n.dealt + 3*len(faults); !n.t.Failed(); n.inflictNext(1) {
		counts := n.history.events()
		missing := slices.DeleteFunc(slices.Concat(wanted...), func(event string) bool { return counts[event] > 0 })
		if len(missing) == 0 {
			return
		}
		if n.dealt >= limit {
			n.t.Fatalf("the round proves too little: it has none of %q among %v", missing, counts)
		}
		n.t.Logf("%6.2fs: going on for %q", n.history.now().Seconds(), missing)
	}
}

// awaitNote waits until the clients have seen an event so many times in all.
func (r *round) awaitNote(event string, count int) {
	r.t.Helper()
	portdtest.Eventually(r.t, func() error {
		if seen := r.history.noted(event); seen < count {
			return fmt.Errorf("the clients have seen %q %d times, want %d", event, seen, count)
		}
		return nil
	})
}

// events may be called while the clients run.
func (h *history) events() (counts tally) {
	var operations []operation
	var visits []visit
	h.update(func() {
		counts, operations, visits = maps.Clone(h.notes), h.operations, h.visits
		counts.addClaims(h.claims, h.episodes)
		counts.addEndings(h.claims)
		counts.addIf("rollout_in_fault", slices.ContainsFunc(h.rollouts.progressing, func(s span) bool { return s.meetsAny(h.episodes) }))
		counts.addCounts(h.counts)
	})
	counts.addOperations(operations)
	for who, b := range biographies(visits) {
		counts.addBiography(who, b)
	}
	return counts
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
	kind := string(who.kind) + "_"
	var last visit // the latest that was answered
	for i, v := range b {
		if who.kind != leaseKind && v.verb == claim {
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
