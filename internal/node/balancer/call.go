package balancer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/portd/portd/api"
)

const longestRetry = 300 * time.Second

// call makes one call of the provider, and records how it went.
func (w *worker) call(ctx context.Context, call step, f facts) {
	earlier := 0
	if w.repeats(call, f) {
		earlier = w.failures
	}
	var err error
	switch call {
	case ensure:
		err = w.ensure(ctx, f)
	case update:
		err = w.update(ctx, f)
	default:
		err = w.remove(ctx, f)
	}
	w.failures = 0
	if err == nil || ctx.Err() != nil {
		return
	}
	pause := backOff(earlier+1, w.Retry, longestRetry)
	w.failures, w.failed, w.retryAt = earlier+1, call, time.Now().Add(pause)
	w.Log.Warn("cannot "+string(call)+" the balancer", "service", w.name, "retry", pause, "error", err)
	if f.wanted || f.held {
		w.pendingReport(f).Event = failureEvent(call, err)
	}
}

// prepareCall records which service and backends the provider is given, and returns the service
// with its backends.
func (w *worker) prepareCall(f facts) api.Service {
	w.given, w.removed = f.service, ""
	w.digest, w.eligible = f.backends.digest, f.backends.eligible
	service := *f.service
	service.Status = api.ServiceStatus{Ingress: f.ingress, Backends: f.backends.of(f.service)}
	service.Finalizer = true
	if !w.holds(&service) {
		service.FinalizerClasses = append(slices.Clip(service.FinalizerClasses), w.Class)
	}
	return service
}

func (w *worker) ensure(ctx context.Context, f facts) error {
	// Only a change is reported as an event: not a resync that changes nothing, nor the first
	// ensure after a restart.
	changed := w.announce || w.failures > 0
	if w.ensured {
		changed = changed || !sameSpec(w.given, f.service) || w.eligible != f.backends.eligible
	} else {
		changed = changed || !lastWentWell(f.service)
	}

	ingress, err := w.Provider.Ensure(ctx, w.prepareCall(f))
	checked := api.ServiceReport{UID: f.service.UID, Ingress: append([]api.Ingress{}, ingress...)}
	if invalid := checked.Normalize(); invalid != nil {
		err = fmt.Errorf("the provider's %s", api.AsError(invalid).Message)
	} else if err == nil || ingress != nil {
		w.ingress = checked.Ingress
		// Report the ingress even if it looks unchanged, when what portd shows may be another
		// class's or that of a report whose outcome is unknown.
		if !slices.Equal(w.ingress, f.ingress) || w.announce && len(w.ingress) > 0 && err == nil || w.pending.Ingress != nil {
			w.pendingReport(f).Ingress, changed = w.ingress, true
		}
	}
	err = errors.Join(err, w.endFlows(ctx, f))
	w.ensured = err == nil
	if err != nil {
		return err
	}
	w.resyncAt, w.announce = time.Now().Add(w.Resync), false
	if changed {
		w.Log.Info("ensured the balancer", "service", w.name)
		w.pendingReport(f).Event = &ensuredEvent
	}
	return nil
}

func (w *worker) update(ctx context.Context, f facts) error {
	changed := w.eligible != f.backends.eligible || w.failures > 0
	service := w.prepareCall(f)
	err := w.Provider.Update(ctx, service)
	err = errors.Join(err, w.endFlows(ctx, f))
	if err == nil && changed {
		w.Log.Info("updated the balancer", "service", w.name, "backends", len(service.Status.Backends))
		w.pendingReport(f).Event = &updatedEvent
	}
	return err
}

func (w *worker) endFlows(ctx context.Context, f facts) error {
	if w.flows == nil {
		return nil
	}
	return w.flows.EndFlows(ctx, *f.service, f.backends.runningOf(f.service))
}

func (w *worker) remove(ctx context.Context, f facts) error {
	if !w.orphaned(f) {
		w.given = f.service
	}
	w.ensured, w.ingress, w.pending, w.announce = false, nil, api.ServiceReport{}, true
	w.serving, w.acknowledged, w.warnedSilent = nil, time.Time{}, false
	if err := w.Provider.Delete(ctx, *w.given); err != nil {
		return err
	}
	w.Log.Info("deleted the balancer", "service", w.name)
	w.given, w.removed = nil, w.given.UID
	return nil
}
