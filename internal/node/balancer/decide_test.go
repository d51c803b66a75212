package balancer

import (
	"errors"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func TestDecide(t *testing.T) {
	now := time.Unix(1000, 0)
	soon, later := now.Add(time.Second), now.Add(time.Minute)
	ingress := []api.Ingress{{IP: "192.0.2.1"}}
	serving := &api.ServerListVersion{Set: "lobby", Version: "7"}
	failed := func(r *record, call step, retryAt time.Time) {
		r.failures, r.failed, r.retryAt, r.ensured = 1, call, retryAt, call == update
	}

	// Each case starts from a service that is served as it wants to be.
	for name, c := range map[string]struct {
		change func(*record, *facts)
		want   step
		due    time.Time
	}{
		"all is done":                  {func(*record, *facts) {}, idle, later},
		"new":                          {func(r *record, f *facts) { *r, f.held = record{}, false }, addFinalizer, time.Time{}},
		"no call before the finalizer": {func(r *record, f *facts) { *r, f.held = record{reportAt: soon}, false }, idle, soon},
		"held":                         {func(r *record, _ *facts) { *r = record{} }, ensure, time.Time{}},
		"backends not known":           {func(r *record, f *facts) { *r, f.backends = record{}, nil }, idle, time.Time{}},
		"other backends":               {func(_ *record, f *facts) { f.backends.digest++ }, update, time.Time{}},
		"other ports and backends":     {func(_ *record, f *facts) { f.service.Ports, f.backends.digest = nil, 9 }, ensure, time.Time{}},
		"other labels":                 {func(_ *record, f *facts) { f.service.Labels = api.Labels{"a": "b"} }, idle, later},
		"resync":                       {func(r *record, _ *facts) { r.resyncAt = now }, ensure, time.Time{}},
		"lost finalizer":               {func(_ *record, f *facts) { f.held = false }, addFinalizer, time.Time{}},
		"lost ingress":                 {func(_ *record, f *facts) { f.ingress = nil }, reportStatus, time.Time{}},
		"another's ingress":            {func(_ *record, f *facts) { f.ingress = []api.Ingress{{IP: "192.0.2.2"}} }, idle, later},

		"report before a call":      {func(r *record, f *facts) { r.pending.UID, f.backends.digest = "u1", 9 }, reportStatus, time.Time{}},
		"call while a report waits": {func(r *record, f *facts) { r.pending.UID, r.reportAt, f.backends.digest = "u1", soon, 9 }, update, time.Time{}},
		"report for an earlier uid": {func(r *record, _ *facts) { r.pending.UID = "u0" }, idle, later},

		"acknowledgement before all": {func(r *record, f *facts) { r.serving, r.pending.UID, f.backends.digest = serving, "u1", 9 }, acknowledge, time.Time{}},
		"acknowledgement waits":      {func(r *record, _ *facts) { r.serving, r.acknowledgeAt = serving, soon }, idle, soon},
		"none for a new uid":         {func(r *record, f *facts) { r.serving, f.service.UID = serving, "u2" }, remove, time.Time{}},

		"unwanted":                 {func(_ *record, f *facts) { f.wanted = false }, remove, time.Time{}},
		"unwanted after a restart": {func(r *record, f *facts) { *r, f.wanted = record{}, false }, remove, time.Time{}},
		"removed":                  {func(r *record, f *facts) { *r, f.wanted = record{removed: "u1"}, false }, removeFinalizer, time.Time{}},
		"removed only once":        {func(r *record, f *facts) { *r, f.wanted = record{removed: "u1", reportAt: soon}, false }, idle, soon},
		"wanted again":             {func(r *record, _ *facts) { *r = record{removed: "u1"} }, ensure, time.Time{}},
		"never ours":               {func(r *record, f *facts) { *r, f.wanted, f.held = record{}, false, false }, idle, time.Time{}},
		"vanished":                 {func(_ *record, f *facts) { *f = facts{} }, remove, time.Time{}},
		"vanished and removed":     {func(r *record, f *facts) { *r, *f = record{removed: "u1"}, facts{} }, idle, time.Time{}},
		"new uid":                  {func(_ *record, f *facts) { f.service.UID, f.held = "u2", false }, remove, time.Time{}},
		"new uid at a resync":      {func(r *record, f *facts) { f.service.UID, r.resyncAt = "u2", now }, remove, time.Time{}},

		"failed ensure waits":          {func(r *record, _ *facts) { failed(r, ensure, soon) }, idle, soon},
		"failed ensure is retried":     {func(r *record, _ *facts) { failed(r, ensure, now) }, ensure, time.Time{}},
		"failed ensure, other ports":   {func(r *record, f *facts) { failed(r, ensure, soon); f.service.Ports = nil }, ensure, time.Time{}},
		"failed ensure, other backend": {func(r *record, f *facts) { failed(r, ensure, soon); f.backends.digest++ }, ensure, time.Time{}},
		"failed ensure, unwanted":      {func(r *record, f *facts) { failed(r, ensure, soon); f.wanted = false }, remove, time.Time{}},
		"failed update waits":          {func(r *record, _ *facts) { failed(r, update, soon) }, idle, soon},
		"failed update is retried":     {func(r *record, _ *facts) { failed(r, update, now) }, update, time.Time{}},
		"failed delete waits":          {func(r *record, f *facts) { failed(r, remove, soon); f.wanted = false }, idle, soon},
		"failed delete, new uid":       {func(r *record, f *facts) { failed(r, remove, soon); f.service.UID = "u2" }, idle, soon},
		"failed delete, wanted again":  {func(r *record, _ *facts) { failed(r, remove, soon) }, ensure, time.Time{}},
	} {
		service := api.Service{UID: "u1", Ports: []api.ServicePort{{Port: 80}}}
		r := record{given: new(service), digest: 1, ensured: true, resyncAt: later, ingress: ingress}
		f := facts{service: new(service), wanted: true, held: true, ingress: ingress, backends: &backends{digest: 1}}
		c.change(&r, &f)
		if got, due := decide(&r, f, now); got != c.want || !due.Equal(c.due) {
			t.Errorf("%s: got %s until %v, want %s until %v", name, got, due, c.want, c.due)
		}
	}
}

func TestBackOff(t *testing.T) {
	var seconds []float64
	for _, failures := range []int{1, 2, 3, 4, 5, 6, 7, 8, 1000} {
		seconds = append(seconds, backOff(failures, DefaultRetry, longestRetry).Seconds())
	}
	portdtest.Equal(t, "the pauses", seconds, []float64{5, 10, 20, 40, 80, 160, 300, 300, 300})
}

func TestAnyFailureFitsAnEvent(t *testing.T) {
	for _, text := range []string{"", "a\xffb", strings.Repeat("\xff.", 5000), strings.Repeat("€", 5000), "." + strings.Repeat("€", 5000)} {
		report := api.ServiceReport{UID: "u1", Event: failureEvent(ensure, errors.New(text))}
		if err := report.Normalize(); err != nil || !utf8.ValidString(report.Event.Message) {
			t.Errorf("%.20q became %.60q: %v", text, report.Event.Message, err)
		}
	}
}
