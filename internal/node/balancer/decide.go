package balancer

import (
	"maps"
	"slices"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/retry"
)

// step is one call of the provider, or one report to portd.
type step string

const (
	rest step = "rest"

	ensure step = "ensure"
	update step = "update"
	remove step = "delete"

	// hold sets the finalizer, and release clears it.
	hold    step = "hold"
	release step = "release"
	// tell reports an ingress or an event.
	tell step = "tell"
)

func (s step) callsProvider() bool { return s == ensure || s == update || s == remove }

// facts are what portd says of one name.
type facts struct {
	// service is nil if there is none.
	service *api.Service
	// wanted says that it wants a balancer of this class, and held that the class has its finalizer.
	wanted, held bool
	ingress      []api.Ingress
	// backends is nil until they are known.
	backends *backends
}

// record is what a worker has done for one name.
type record struct {
	// given is the service that the provider may have a balancer for, and digest that of its backends.
	given  *api.Service
	digest uint64
	// ensured says that the last ensure succeeded, and no delete has been tried since.
	ensured  bool
	resyncAt time.Time
	ingress  []api.Ingress
	// removed is the UID of a service whose balancer has gone, and whose finalizer has not.
	removed string

	// failures counts those in a row of the step failed.
	failures int
	failed   step
	retryAt  time.Time

	// owed is what portd has yet to be told. No report is sent before reportAt.
	owed     api.ServiceReport
	reportAt time.Time
}

// decide returns the step to take now. With rest comes the time to decide again
// if the facts stay as they are, or zero for never.
func decide(r *record, f facts, now time.Time) (step, time.Time) {
	var due time.Time
	reached := func(at time.Time) bool {
		if at.After(now) && (due.IsZero() || at.Before(due)) {
			due = at
		}
		return !at.After(now)
	}
	if report := nextReport(r, f); report != rest && reached(r.reportAt) {
		return report, time.Time{}
	}
	call := nextCall(r, f)
	if f.wanted && f.held && f.backends != nil && r.ensured && call != remove && reached(r.resyncAt) {
		call = ensure
	}
	// Only the very call that failed waits. Another may be the cure.
	if r.repeats(call, f) && (call == remove || r.digest == f.backends.digest) && !reached(r.retryAt) {
		call = rest
	}
	if call != rest {
		return call, time.Time{}
	}
	return rest, due
}

func nextReport(r *record, f facts) step {
	switch {
	case f.service == nil:
		return rest
	case !f.wanted && f.held && r.removed == f.service.UID:
		return release
	case r.owed.UID == f.service.UID:
		return tell
	case r.orphaned(f) || !f.wanted:
		return rest
	case !f.held:
		return hold
	// An ingress that is merely another is left until the next ensure, or two balancers would fight over it.
	case len(f.ingress) == 0 && len(r.ingress) > 0:
		return tell
	default:
		return rest
	}
}

func nextCall(r *record, f facts) step {
	switch {
	case r.orphaned(f), !f.wanted && (r.given != nil || f.held && r.removed != f.service.UID):
		return remove
	case !f.wanted || !f.held || f.backends == nil:
		return rest
	case !r.ensured || !sameSpec(r.given, f.service):
		return ensure
	case r.digest != f.backends.digest || r.failures > 0:
		return update
	default:
		return rest
	}
}

// orphaned reports whether the provider has a balancer for a service that is no more.
func (r *record) orphaned(f facts) bool {
	return r.given != nil && (f.service == nil || f.service.UID != r.given.UID)
}

// repeats reports whether a call is the one that failed last, backends aside.
func (r *record) repeats(call step, f facts) bool {
	return r.failures > 0 && call == r.failed && (call == remove || sameSpec(r.given, f.service))
}

// sameSpec compares the fields whose change calls for an ensure.
func sameSpec(a, b *api.Service) bool {
	return a.UID == b.UID && slices.Equal(a.Ports, b.Ports) && a.ExternalTrafficPolicy == b.ExternalTrafficPolicy &&
		a.HealthCheckNodePort == b.HealthCheckNodePort && a.SessionAffinity == b.SessionAffinity &&
		a.LoadBalancerIP == b.LoadBalancerIP && slices.Equal(a.ExternalIPs, b.ExternalIPs) &&
		slices.Equal(a.LoadBalancerSourceRanges, b.LoadBalancerSourceRanges) && maps.Equal(a.Annotations, b.Annotations)
}

// backOff returns the pause after some failures in a row.
func backOff(failures int, first, longest time.Duration) time.Duration {
	pauses := retry.NewBackoff(first, max(first, longest))
	return pauses.After(failures)
}
