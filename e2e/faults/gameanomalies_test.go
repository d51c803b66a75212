package faults

import (
	"testing"
	"time"

	"github.com/portd/portd/api"
)

func TestEndingsNeedTheirCause(t *testing.T) {
	const limit, unlimited = 2 * time.Second, 0
	// ended has a server that a match claimed in the first second, and whose end was seen at another.
	ended := func(match string, confirmWithin time.Duration, reason api.ServerReason, second time.Duration, edits ...func(*claimLog)) claimLog {
		log, shown := newClaimLog(), claimShown{"s1", match, "a.1", 1}
		log.attempts = []attempt{{span: during(0), name: "a.1", match: match, confirmWithin: confirmWithin, got: shown}}
		log.endings["s1"] = ending{claimShown: shown, reason: reason, by: second * time.Second}
		for _, edit := range edits {
			edit(&log)
		}
		return log
	}
	confirmed := func(log *claimLog) { log.confirmed["a.1"] = true }
	givenBack := func(log *claimLog) { log.ends["a"] = matchEnd{at: time.Second, reuse: true} }
	stillAllocated := func(log *claimLog) { log.endings["s1"] = ending{reason: api.ReasonReplaced, allocated: true} }
	for _, c := range []struct {
		name string
		want error
		log  claimLog
	}{
		{"a server that is replaced after its match", nil, ended("a", unlimited, api.ReasonReplaced, 3, givenBack)},
		{"a match that stops its server", nil, ended("a", limit, api.ReasonRequested, 1)},
		{"a claim that expires before its answer is that old", nil, ended(abandonedPrefix, limit, api.ReasonClaimExpired, 2)},

		{"a server that is replaced during its match", errStoppedInUse, ended("a", unlimited, api.ReasonReplaced, 3)},
		{"a server that is scaled down during its match", errStoppedInUse, ended("a", unlimited, api.ReasonScaledDown, 3)},
		{"a server that is replaced before it is Ready again", errStoppedInUse, ended("a", unlimited, api.ReasonReplaced, 3, givenBack, stillAllocated)},
		{"a claim that expires early", errExpiredEarly, ended("a", limit, api.ReasonClaimExpired, 1)},
		{"a confirmed claim that expires", errConfirmedExpired, ended("a", limit, api.ReasonClaimExpired, 3, confirmed)},
		{"a claim that expires by the limit of an earlier one", errConfirmedExpired, ended("a", unlimited, api.ReasonClaimExpired, 3)},
		{"an unconfirmed claim that ends for another reason", errNotExpired, ended(abandonedPrefix, limit, api.ReasonMaxDuration, 3)},
	} {
		t.Run(c.name, func(t *testing.T) { wantVerdict(t, c.want, c.log.judge()...) })
	}
}

func TestAWaitingClaimEndsNeitherEarlyNorLate(t *testing.T) {
	for _, c := range []struct {
		name       string
		want       error
		wait, took time.Duration
		err        error
	}{
		{"it is refused after its wait", nil, claimWait, claimWait, api.ErrNoServerReady},
		{"its shard has no leader", nil, claimWait, 0, api.ErrUnavailable},
		{"it is served in its turn", nil, longWait, time.Second, nil},

		{"it is refused early", errWaitTooShort, claimWait, claimWait / 2, api.ErrNoServerReady},
		{"it is served only by its last look", errWaitTooLong, longWait, longWait, nil},
		{"it is never answered", errWaitTooLong, claimWait, longWait, errNoAnswer},
	} {
		t.Run(c.name, func(t *testing.T) {
			wantVerdict(t, c.want, claimLog{attempts: []attempt{{span: span{to: c.took}, wait: c.wait, err: c.err}}}.judge()...)
		})
	}
}

func TestARevisionStandsForOneTemplate(t *testing.T) {
	log := rolloutLog{revisions: map[revisionShown]bool{{"a", 1, ""}: true, {"a", 2, "x"}: true, {"b", 2, "y"}: true}}
	wantVerdict(t, nil, log.judge()...)
	log.revisions[revisionShown{"a", 2, "y"}] = true
	wantVerdict(t, errRevisionReused, log.judge()...)
}
