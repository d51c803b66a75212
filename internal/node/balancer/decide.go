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
	idle step = "idle"

	ensure step = "ensure"
	update step = "update"
	remove step = "delete"

	addFinalizer    step = "add finalizer"
	removeFinalizer step = "remove finalizer"
	// reportStatus reports an ingress or an event.
	reportStatus step = "report status"
	// acknowledge reports which list of servers is served, so that its stopped ones need not wait.
	acknowledge step = "acknowledge"
)

func (s step) callsProvider() bool { return s == ensure || s == update || s == remove }

// facts is what portd currently says about one service name.
type facts struct {
	// service is nil if there is none.
	service *api.Service
	// wanted says that the service wants a balancer of this class. held says that it has this
	// class's finalizer.
	wanted, held bool
	ingress      []api.Ingress
	// backends is nil until they are known.
	backends *backends
}

// record is what a worker has done for one name.
type record struct {
	// given is the service that the provider may have a balancer for, and digest and eligible are those of its backends.
	given            *api.Service
	digest, eligible uint64
	// ensured says that the last ensure succeeded, and no delete has been tried since.
	ensured  bool
	resyncAt time.Time
	ingress  []api.Ingress
	// removed is the UID of a service whose balancer has gone, and whose finalizer has not.
	removed string

	// failures counts how many times in a row the step in failed has failed.
	failures int
	failed   step
	retryAt  time.Time

	// pending is the report that has yet to be sent. No report is sent before reportAt.
	pending  api.ServiceReport
	reportAt time.Time
	// serving is the acknowledgement that has yet to be sent. It is not sent before acknowledgeAt.
	serving       *api.ServerListVersion
	acknowledgeAt time.Time
}

// decide returns the step to take now. With idle, it also returns when to decide again if the
// facts do not change, or zero for never.
func decide(r *record, f facts, now time.Time) (step, time.Time) {
	var due time.Time
	reached := func(at time.Time) bool {
		if at.After(now) && (due.IsZero() || at.Before(due)) {
			due = at
		}
		return !at.After(now)
	}
	if r.serving != nil && f.wanted && !r.orphaned(f) && reached(r.acknowledgeAt) {
		return acknowledge, time.Time{}
	}
	if report := nextReport(r, f); report != idle && reached(r.reportAt) {
		return report, time.Time{}
	}
	call := nextCall(r, f)
	if f.wanted && f.held && f.backends != nil && r.ensured && call != remove && reached(r.resyncAt) {
		call = ensure
	}
	// Back off only from a repeat of the call that failed. A different call may fix the failure.
	if r.repeats(call, f) && (call == remove || r.digest == f.backends.digest) && !reached(r.retryAt) {
		call = idle
	}
	if call != idle {
		return call, time.Time{}
	}
	return idle, due
}

func nextReport(r *record, f facts) step {
	switch {
	case f.service == nil:
		return idle
	case !f.wanted && f.held && r.removed == f.service.UID:
		return removeFinalizer
	case r.pending.UID == f.service.UID:
		return reportStatus
	case r.orphaned(f) || !f.wanted:
		return idle
	case !f.held:
		return addFinalizer
		// Only a missing ingress is reported at once. A different one is left until the next
		// ensure, or two balancers would keep overwriting each other.
	case len(f.ingress) == 0 && len(r.ingress) > 0:
		return reportStatus
	default:
		return idle
	}
}

func nextCall(r *record, f facts) step {
	switch {
	case r.orphaned(f), !f.wanted && (r.given != nil || f.held && r.removed != f.service.UID):
		return remove
	case !f.wanted || !f.held || f.backends == nil:
		return idle
	case !r.ensured || !sameSpec(r.given, f.service):
		return ensure
	case r.digest != f.backends.digest || r.failures > 0:
		return update
	default:
		return idle
	}
}

// orphaned reports whether the provider has a balancer for a service that no longer exists.
func (r *record) orphaned(f facts) bool {
	return r.given != nil && (f.service == nil || f.service.UID != r.given.UID)
}

// serves reports whether the provider serves a service and its backends just as the facts have them.
func (r *record) serves(f facts) bool {
	return f.wanted && f.backends != nil && r.ensured && r.failures == 0 && sameSpec(r.given, f.service) && r.digest == f.backends.digest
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
