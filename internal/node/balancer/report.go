package balancer

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/portd/portd/api"
)

// The bounds of the pause before a report is sent again.
const (
	firstReportPause   = 100 * time.Millisecond
	longestReportPause = 5 * time.Second
)

// The messages are constant, so that portd counts repeats as one event and they do not push a
// warning out of the service's history.
var (
	ensuredEvent = api.Event{Type: api.Normal, Reason: "EnsuredLoadBalancer", Message: "the balancer serves the service"}
	updatedEvent = api.Event{Type: api.Normal, Reason: "UpdatedLoadBalancer", Message: "the balancer has the new backends"}
	deletedEvent = api.Event{Type: api.Normal, Reason: "DeletedLoadBalancer", Message: "the balancer has been removed"}
	silentEvent  = api.BackendsSilentEvent()
)

func failureEvent(call step, err error) *api.Event {
	message := strings.ToValidUTF8("cannot "+string(call)+" the balancer: "+err.Error(), "\uFFFD")
	if len(message) > api.MaxEventMessageBytes {
		const mark = "..."
		message = strings.ToValidUTF8(message[:api.MaxEventMessageBytes-len(mark)], "") + mark
	}
	return &api.Event{Type: api.Warning, Reason: "SyncLoadBalancerFailed", Message: message}
}

// lastWentWell reports whether a service's events say that its balancer works.
func lastWentWell(service *api.Service) bool {
	for _, event := range slices.Backward(service.Events) {
		if event.Reason != silentEvent.Reason {
			return event.Reason == ensuredEvent.Reason || event.Reason == updatedEvent.Reason
		}
	}
	return false
}

// noteServed prepares the reports that follow from the backends, once the provider serves those.
func (w *worker) noteServed(f facts) {
	if !w.serves(f) {
		return
	}
	if servers := f.backends.servers; f.backends.stopping && !servers.unchangedSince.Equal(w.acknowledged) {
		w.serving, w.acknowledged = &api.ServerListVersion{Set: f.service.Set, Version: servers.version}, servers.unchangedSince
	}
	if !f.backends.silent {
		w.warnedSilent = false
	} else if !w.warnedSilent && w.pending.Event == nil {
		w.pendingReport(f).Event = &silentEvent
	}
}

// sendAcknowledgement sends a report of its own, as a member that has not been upgraded refuses
// the field. Such a member holds back no server, so that refusal is final.
func (w *worker) sendAcknowledgement(ctx context.Context, f facts) {
	_, err := w.Client.ReportService(ctx, w.name, api.ServiceReport{UID: f.service.UID, Class: &w.Class, Serving: w.serving})
	if err == nil || errors.Is(err, api.ErrInvalid) || errors.Is(err, api.ErrNotFound) || errors.Is(err, api.ErrConflict) {
		w.serving, w.acknowledgeFailures = nil, 0
		return
	}
	if ctx.Err() == nil {
		w.warn("report on "+w.name, err)
	}
	w.acknowledgeFailures++
	w.acknowledgeAt = time.Now().Add(backOff(w.acknowledgeFailures, firstReportPause, longestReportPause))
}

// pendingReport returns the report that is yet to be sent for the service, for the caller to add to.
func (w *worker) pendingReport(f facts) *api.ServiceReport {
	if w.pending.UID != f.service.UID {
		w.pending = api.ServiceReport{UID: f.service.UID}
	}
	return &w.pending
}

// report sends one report, and records how it went.
func (w *worker) report(ctx context.Context, kind step, f facts) {
	report := api.ServiceReport{UID: f.service.UID, Class: &w.Class}
	left := written{uid: f.service.UID, held: f.held, ingress: f.ingress}
	switch kind {
	case addFinalizer:
		report.Finalizer, left.held = new(true), true
	case removeFinalizer:
		report.Finalizer, report.Ingress, report.Event, left.held = new(false), []api.Ingress{}, &deletedEvent, false
	default:
		pending := w.pendingReport(f)
		if len(f.ingress) == 0 && len(w.ingress) > 0 {
			pending.Ingress = w.ingress
		}
		report.Ingress, report.Event = pending.Ingress, pending.Event
	}

	if _, err := w.Client.ReportService(ctx, w.name, report); err != nil {
		// A service that has vanished or been replaced is no failure: the next list says so.
		if !errors.Is(err, api.ErrNotFound) && !errors.Is(err, api.ErrConflict) && ctx.Err() == nil {
			w.warn("report on "+w.name, err)
		}
		w.refusals++
		w.reportAt = time.Now().Add(backOff(w.refusals, firstReportPause, longestReportPause))
		return
	}
	left.at = time.Now()
	w.warnedSilent = w.warnedSilent || report.Event == &silentEvent
	if report.Ingress != nil {
		left.ingress = report.Ingress
	}
	w.written, w.refusals, w.pending = &left, 0, api.ServiceReport{}
	if kind != reportStatus {
		w.removed, w.announce = "", true
	}
}
