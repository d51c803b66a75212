package balancer

import (
	"context"
	"time"

	"github.com/portd/portd/api"
)

// worker reconciles one service name, one step at a time.
type worker struct {
	*balancer
	name  string
	woken chan struct{}

	record
	deriver deriver
	// followed has the sets whose feeds wake the worker.
	followed []string
	// written, if set, is the result of a report that the list may not show yet.
	written *written
	// refusals counts the reports in a row that failed.
	refusals int
	// announce says that the next ensure is reported as an event, even if it changes nothing.
	announce bool
	// acknowledged is the unchangedSince of the last list of servers that led to an acknowledgement.
	acknowledged time.Time
	// acknowledgeFailures counts the acknowledgements in a row that failed.
	acknowledgeFailures int
	// warnedSilent says that the warning of the present silence has been reported.
	warnedSilent bool
}

// written is a service's finalizer and ingress as a report has left them.
type written struct {
	uid     string
	at      time.Time
	held    bool
	ingress []api.Ingress
}

func (w *worker) run(ctx context.Context) {
	for ctx.Err() == nil {
		f := w.observe(ctx)
		w.noteServed(f)
		next, due := decide(&w.record, f, time.Now())
		switch {
		case next != idle:
			w.take(ctx, next)
		case !f.wanted && !f.held && w.given == nil && w.written == nil && w.retire(w):
			return
		default:
			w.wait(ctx, due)
		}
	}
}

func (w *worker) wait(ctx context.Context, due time.Time) {
	var timer <-chan time.Time
	if !due.IsZero() {
		timer = time.After(time.Until(due))
	}
	select {
	case <-ctx.Done():
	case <-w.woken:
	case <-timer:
	}
}

// observe returns the latest facts. The worker's own last report overrides the list, until a
// list is read that must include it.
func (w *worker) observe(ctx context.Context) (f facts) {
	list := w.services.latest()
	listed := named(list.items, w.name)
	if w.written != nil && (listed == nil || listed.UID != w.written.uid || list.readAt.After(w.written.at)) {
		w.written = nil
	}
	if listed == nil {
		w.follow(ctx, nil)
		return f
	}
	// A copy, so that no record keeps a whole list alive.
	f = facts{service: new(*listed), wanted: listed.WantsBalancer(w.Class), held: w.holds(listed), ingress: listed.Status.Ingress}
	if w.written != nil {
		f.held, f.ingress = w.written.held, w.written.ingress
	}
	if f.wanted {
		f.backends = w.deriver.derive(f.service, w.nodes, w.follow(ctx, w.setsOf(listed)))
	} else {
		w.follow(ctx, nil)
		w.deriver = deriver{withRunning: w.deriver.withRunning}
	}
	return f
}

// take waits for a free slot, and then takes the step if it is still the right one.
func (w *worker) take(ctx context.Context, next step) {
	slots := w.reports
	if next.callsProvider() {
		slots = w.calls
	}
	if slots.Acquire(ctx, 1) != nil {
		return
	}
	defer slots.Release(1)
	f := w.observe(ctx)
	still, _ := decide(&w.record, f, time.Now())
	switch {
	case still != next:
	case next.callsProvider():
		w.call(ctx, next, f)
		// A set that changes all the time has moved on by the next look.
		w.noteServed(f)
	case next == acknowledge:
		w.sendAcknowledgement(ctx, f)
	default:
		w.report(ctx, next, f)
	}
}
