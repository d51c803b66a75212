package faults

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/portd/portd/api"
)

var (
	errClaimedTwice = errors.New("a server was claimed twice")
	errTookTwo      = errors.New("one claim took two servers")
	errRepeatActed  = errors.New("the repeat of a claim with an id took effect again")
	errRefusedTook  = errors.New("a refused claim took a server")
	errDeadServer   = errors.New("a claim returned a server that had been stopped or removed")
)

// claimShown is what an Allocated server shows of its latest claim.
type claimShown struct {
	server         string
	match, attempt string
	claims         int64
}

func claimShownBy(s api.Server) claimShown {
	return claimShown{server: s.Name, match: s.Labels[matchLabel], attempt: s.Labels[attemptLabel], claims: s.Counters[claimsCounter].Count}
}

func (c claimShown) isOfSet(set string) bool { return strings.HasPrefix(c.server, set+"-") }

// attempt is one sending of a claim.
type attempt struct {
	span
	name, match         string
	hasID               bool
	sets                []string
	wait, confirmWithin time.Duration
	got                 claimShown
	err                 error
}

func (a attempt) String() string {
	return fmt.Sprintf("%.3fs-%.3fs claim %s on %v got %+v, error %v", a.from.Seconds(), a.to.Seconds(), a.name, a.sets, a.got, a.err)
}

// matchEnd is the moment before a client sent the end of a match, or gave up on its claim.
type matchEnd struct {
	at time.Duration
	// reuse says that it asked for the server to be Ready again.
	reuse bool
	// left says that the client is done, so anyone may stop the servers that still show the match.
	left bool
}

// claimLog is all that clients have learnt about claims.
type claimLog struct {
	attempts []attempt
	// sightings have the time by which a list first showed a claim.
	sightings map[claimShown]time.Duration
	// ends are by match.
	ends map[string]matchEnd
	// serverEnds have, by server, the time by which it was known to be stopped or removed.
	serverEnds map[string]time.Duration
	// endings are by server.
	endings map[string]ending
	// confirmed has the attempts whose servers have reported themselves Allocated, or Ready again.
	confirmed map[string]bool
}

func newClaimLog() claimLog {
	return claimLog{
		sightings: map[claimShown]time.Duration{}, ends: map[string]matchEnd{}, serverEnds: map[string]time.Duration{},
		endings: map[string]ending{}, confirmed: map[string]bool{},
	}
}

func (log claimLog) attemptsByName() map[string]attempt {
	attempts := map[string]attempt{}
	for _, a := range log.attempts {
		attempts[a.name] = a
	}
	return attempts
}

func (h *history) addSightings(servers []api.Server, when span) {
	h.update(func() {
		for _, s := range servers {
			shown := claimShownBy(s)
			if _, seen := h.claims.sightings[shown]; !seen && shown.attempt != "" {
				h.claims.sightings[shown] = when.to
			}
		}
	})
}

func (h *history) endServer(name string) {
	h.update(func() { h.claims.serverEnds[name] = cmp.Or(h.claims.serverEnds[name], h.now()) })
}

func (h *history) endMatch(name string, reuse bool) {
	h.update(func() { h.claims.ends[name] = matchEnd{at: h.now(), reuse: reuse} })
}

func (h *history) leaveMatch(name string) {
	h.update(func() {
		end := h.claims.ends[name]
		h.claims.ends[name] = matchEnd{at: cmp.Or(end.at, h.now()), reuse: end.reuse, left: true}
	})
}

func (h *history) leaveAllMatches() {
	var attempts []attempt
	h.update(func() { attempts = slices.Clone(h.claims.attempts) })
	for _, a := range attempts {
		h.leaveMatch(a.match)
	}
}

func (h *history) isLeft(match string) (left bool) {
	h.update(func() { left = h.claims.ends[match].left })
	return left
}

func (log claimLog) judge() []error {
	answered := slices.DeleteFunc(slices.Clone(log.attempts), func(a attempt) bool { return a.err != nil })
	slices.SortFunc(answered, func(a, b attempt) int { return cmp.Compare(a.to, b.to) })
	return slices.Concat(log.judgeAnswers(answered), log.judgeEffects(answered), log.judgeWaits(), log.judgeEndings())
}

// judgeAnswers needs the answered attempts in the order of their answers.
func (log claimLog) judgeAnswers(answered []attempt) (anomalies []error) {
	latestOfServer, firstOfMatch := map[string]attempt{}, map[string]attempt{}
	for _, a := range answered {
		if before, taken := latestOfServer[a.got.server]; taken && before.match != a.match {
			if end := log.ends[before.match]; !end.reuse || end.at > a.to {
				anomalies = append(anomalies, fmt.Errorf("%w:\n\t%v\n\t%v", errClaimedTwice, before, a))
			}
		}
		latestOfServer[a.got.server] = a

		if first, repeated := firstOfMatch[a.match]; !repeated {
			firstOfMatch[a.match] = a
		} else if first.got != a.got {
			anomalies = append(anomalies, fmt.Errorf("%w:\n\t%v\n\t%v", errRepeatActed, first, a))
		}
		if at, ended := log.serverEnds[a.got.server]; ended && at < a.from {
			anomalies = append(anomalies, fmt.Errorf("%w by %.3fs:\n\t%v", errDeadServer, at.Seconds(), a))
		}
	}
	return anomalies
}

// judgeEffects checks what the servers' labels show, also of claims that were never answered.
func (log claimLog) judgeEffects(answered []attempt) (anomalies []error) {
	attempts := log.attemptsByName()
	serverOfAttempt, serverOfMatch := map[string]string{}, map[string]string{}
	observe := func(shown claimShown, by time.Duration) {
		a, known := attempts[shown.attempt]
		if known && a.err != nil && !inDoubt(a.err) {
			anomalies = append(anomalies, fmt.Errorf("%w, %s:\n\t%v", errRefusedTook, shown.server, a))
		}
		if other := cmp.Or(serverOfAttempt[shown.attempt], shown.server); other != shown.server {
			anomalies = append(anomalies, fmt.Errorf("%w, %s and %s:\n\t%v", errTookTwo, other, shown.server, a))
		}
		serverOfAttempt[shown.attempt] = shown.server

		// Once a match is over, a late copy of its claim may take another server.
		if end, over := log.ends[shown.match]; a.hasID && (!over || by < end.at) {
			if other := cmp.Or(serverOfMatch[shown.match], shown.server); other != shown.server {
				anomalies = append(anomalies, fmt.Errorf("%w: %s has %s and %s", errRepeatActed, shown.match, other, shown.server))
			}
			serverOfMatch[shown.match] = shown.server
		}
	}
	for _, a := range answered {
		observe(a.got, a.to)
	}
	for shown, by := range log.sightings {
		observe(shown, by)
	}
	return anomalies
}

func (t tally) addClaims(log claimLog, episodes []episode) {
	matchOfServer, doubted := map[string]string{}, map[string]bool{}
	for _, a := range log.attempts {
		t.addIf("claim_refused", errors.Is(a.err, api.ErrNoServerReady))
		t.addIf("claim_wait_ran_out", errors.Is(a.err, api.ErrNoServerReady) && a.wait > 0)
		if inDoubt(a.err) {
			t["claim_uncertain"]++
			doubted[a.name] = true
		}
		if a.err != nil {
			continue
		}
		t.addIf("claim_with_id", a.hasID)
		t.addIf("claim_without_id", !a.hasID)
		t.addIf("claim_repeated", a.got.attempt != a.name)
		t.addIf("claim_recovered_by_id", doubted[a.got.attempt])
		t.addIf("claim_repeated_without_its_set", !slices.ContainsFunc(a.sets, a.got.isOfSet))
		// The server was still in use when the claim was sent.
		waited := a.wait > 0 && matchOfServer[a.got.server] != a.match && log.ends[matchOfServer[a.got.server]].at > a.from
		t.addIf("claim_waited", waited)
		t.addIf("claim_waited_in_fault", waited && a.meetsAny(episodes))
		t.addIf("server_reused", cmp.Or(matchOfServer[a.got.server], a.match) != a.match)
		matchOfServer[a.got.server] = a.match
	}
	for shown := range log.sightings {
		t.addIf("claim_uncertain_landed", doubted[shown.attempt])
	}
}
