package balancer

import (
	"context"
	"time"

	"github.com/portd/portd/api"
)

// worker takes the steps for one name, one after another.
type worker struct {
	*balancer
	name  string
	woken chan struct{}

	record
	deriver deriver
	// written, if set, is newer than the list.
	written *written
	// refusals counts the reports in a row that failed.
	refusals int
	// announce says that the next ensure deserves an event, whatever it changes.
	announce bool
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
		f := w.look()
		next, due := decide(&w.record, f, time.Now())
		switch {
		case next != rest:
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

// look returns the latest facts. Its own reports count until a list is sure to show them.
func (w *worker) look() (f facts) {
	list := w.services.latest()
	listed := named(list.items, w.name)
	if w.written != nil && (listed == nil || listed.UID != w.written.uid || list.asked.After(w.written.at)) {
		w.written = nil
	}
	if listed == nil {
		return f
	}
	// A copy, so that no record keeps a whole list alive.
	f = facts{service: new(*listed), wanted: listed.WantsBalancer(w.Class), held: w.holds(listed), ingress: listed.Status.Ingress}
	if w.written != nil {
		f.held, f.ingress = w.written.held, w.written.ingress
	}
	if f.wanted {
		f.backends = w.deriver.derive(f.service, w.nodes, w.serversOf(listed.Set))
	} else {
		w.deriver = deriver{}
	}
	return f
}

// take waits for its turn, and takes the step if that is still the one to take.
func (w *worker) take(ctx context.Context, next step) {
	turns := w.reports
	if next.callsProvider() {
		turns = w.calls
	}
	if turns.Acquire(ctx, 1) != nil {
		return
	}
	defer turns.Release(1)
	f := w.look()
	switch still, _ := decide(&w.record, f, time.Now()); {
	case still != next:
	case next.callsProvider():
		w.call(ctx, next, f)
	default:
		w.report(ctx, next, f)
	}
}
