package faults

import (
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/portd/portd/api"
)

var (
	errStoppedInUse     = errors.New("a rollout or a scale-down stopped a protected server")
	errExpiredEarly     = errors.New("a claim expired before its time")
	errConfirmedExpired = errors.New("a claim expired that was confirmed, given back or without a limit")
	errNotExpired       = errors.New("an unconfirmed claim has not ended as ClaimExpired")
)

// ending is what a server shows once it has ended.
type ending struct {
	claimShown
	reason api.ServerReason
	// allocated says that it was Allocated until then.
	allocated bool
	// by is the time of the first answer that showed it.
	by time.Duration
}

func (e ending) String() string {
	return fmt.Sprintf("by %.3fs %s had ended as %s, last claimed by %q", e.by.Seconds(), e.server, e.reason, e.attempt)
}

// readEnd reports whether a server has ended, and records why.
func (v *visitor) readEnd(set, name string) (ended bool) {
	s, o := ask[api.Server](v, http.MethodGet, serverPath(set, name), nil, api.ErrNotFound)
	if !s.State.Ended() {
		return errors.Is(o.err, api.ErrNotFound)
	}
	v.history.addRevision(revisionShown{s.Set, s.Revision, s.Build})
	v.history.update(func() {
		if _, seen := v.history.claims.endings[name]; !seen {
			v.history.claims.endings[name] = ending{claimShown: claimShownBy(s), reason: s.Reason, allocated: s.Claim != nil, by: o.to}
		}
	})
	return true
}

// judgeEndings checks that portd had the right to stop each server, for the reason that it gives.
func (log claimLog) judgeEndings() (anomalies []error) {
	attempts := log.attemptsByName()
	for _, e := range log.endings {
		if err := log.judgeEnding(e, attempts); err != nil {
			anomalies = append(anomalies, fmt.Errorf("%w: %v\n\t%v", err, e, attempts[e.attempt]))
		}
	}
	return anomalies
}

func (log claimLog) judgeEnding(e ending, attempts map[string]attempt) error {
	protected := e.allocated || e.match != "" && !log.ends[e.match].reuse
	expired := e.reason == api.ReasonClaimExpired
	a, known := attempts[e.attempt]
	switch {
	case protected && (e.reason == api.ReasonReplaced || e.reason == api.ReasonScaledDown):
		return errStoppedInUse
	case !known: // nothing has claimed it since the cluster was started or restored
		return nil
	case expired && (a.confirmWithin == 0 || log.confirmed[a.name]):
		return errConfirmedExpired
	case expired && e.by < a.from+a.confirmWithin:
		return errExpiredEarly
	case !expired && isAbandoned(a.match):
		return errNotExpired
	}
	return nil
}

func (t tally) addEndings(log claimLog) {
	for _, e := range log.endings {
		t.addIf("server_replaced", e.reason == api.ReasonReplaced)
		t.addIf("server_replaced_after_match", e.reason == api.ReasonReplaced && e.match != "")
		t.addIf("claim_expired", e.reason == api.ReasonClaimExpired)
	}
}
