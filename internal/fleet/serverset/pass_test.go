package serverset

import (
	"fmt"
	"strings"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func TestOnePass(t *testing.T) {
	const small, defaults = `"limits":{"maxCreate":3,"maxInFlight":3,"maxDelete":3}`, `"limits":{}`
	for _, row := range []struct {
		limits, servers     string
		replicas, add, stop int
		partial             bool
	}{
		{small, "", 0, 0, 0, false},
		{small, "Ready", 3, 2, 0, false},
		{small, "Ready", 30, 3, 0, true},
		{small, "Pending, Starting", 30, 1, 0, true},
		{small, "2 Pending, 2 Starting, 2 Error", 10, 0, 0, true},
		{small, "2 Ready, Reserved", 1, 0, 2, false},
		{small, "6 Ready", 1, 0, 3, true},
		{small, "Ready, 2 Allocated", 0, 0, 1, false},
		{small, "Ready, 2 Reserved", 0, 0, 1, false},
		{small, "Ready, 2 Shutdown", 4, 3, 0, false},
		{small, "Ready, 2 Unhealthy", 3, 2, 2, false},
		{small, "Ready, 2 old Error", 3, 2, 2, false},
		{small, "Ready, 3 Unhealthy, 3 old Error", 3, 2, 3, true},
		{small, "4 Ready, Unhealthy", 2, 0, 2, false},
		{small, "stranded Ready, stranded Starting, stranded Allocated, stranded Reserved", 4, 2, 2, false},
		{defaults, "4 Ready, old Error", 10, 6, 1, false},
		{defaults, "4 Ready, Error", 10, 5, 0, false},
		{defaults, "15 Ready", 10, 0, 5, false},
		{defaults, "10 Ready, 2 Starting", 10, 0, 2, false},
		{defaults, "", 100, 64, 0, true},
		{defaults, "100 Ready", 0, 0, 64, true},
	} {
		t.Run(fmt.Sprintf("%s to %d", row.servers, row.replicas), func(t *testing.T) {
			r := newRig(t, fmt.Sprintf(`"replicas":%d,%s`, row.replicas, row.limits))
			r.addAll(row.servers)
			r.flush()
			portdtest.Equal(t, "partial", plan(r.set.count, &r.set.setRecord, false).partial, row.partial)

			protectedBefore := namesOf(r.set.withRole(protected, protected))
			added, stopped := r.onePass()
			portdtest.Equal(t, "added and stopped", []int{added, len(stopped)}, []int{row.add, row.stop})
			portdtest.Equal(t, "protected servers", r.set.count[protected], len(protectedBefore))

			var reasons, want []string
			for _, event := range r.set.Events {
				reasons = append(reasons, event.Reason)
			}
			if row.stop > 0 {
				want = append(want, "SuccessfulDelete")
			}
			if row.add > 0 {
				want = append(want, "SuccessfulCreate")
			}
			portdtest.Equal(t, "events", reasons, want)
			portdtest.Equal(t, "whether it wrote", r.flush() > 0, row.add+row.stop > 0)
		})
	}
}

func TestAPassStopsTheDoomedAndThenTheLeastReady(t *testing.T) {
	for servers, want := range map[string][]string{
		"10 Ready, 2 Starting":           {"s10", "s11"},
		"11 Ready, Pending":              {"s00", "s11"},
		"11 Ready, Starting, Unhealthy":  {"s11", "s12"},
		"2 Allocated, 10 Ready, 3 Error": {"s02", "s03", "s12", "s13", "s14"},
	} {
		r := newRig(t, `"replicas":10`)
		r.addAll(servers)
		_, stopped := r.onePass()
		portdtest.Equal(t, "stopped of "+servers, stopped, want)
	}
}

func TestADeletedSetGoesWithItsLastServer(t *testing.T) {
	r := newRig(t, `"replicas":5`)
	r.addAll("Ready, Allocated, Reserved, Pending")
	portdtest.Must(r.delete(deleteRequest{Set: "lobby"}))(t)
	added, stopped := r.onePass()
	portdtest.Equal(t, "added", added, 0)
	portdtest.Equal(t, "stopped", stopped, []string{"s00", "s03"})

	portdtest.Must(r.delete(deleteRequest{Set: "lobby", Force: true}))(t)
	portdtest.Must(r.delete(deleteRequest{Set: "lobby"}))(t)
	r.failOver()
	_, stopped = r.onePass()
	portdtest.Equal(t, "stopped by force", stopped, []string{"s01", "s02"})

	for _, s := range r.set.withRole(doomed, ignored) {
		r.pass(r.set)
		portdtest.Equal(t, "sets while a server is left", len(r.sets), 1)
		r.drop(s.Lease)
	}
	r.pass(r.set)
	r.failOver()
	portdtest.Equal(t, "sets", len(r.sets), 0)
}

func TestServerNamesAreNames(t *testing.T) {
	for _, set := range []string{"a", strings.Repeat("a", api.MaxNameBytes)} {
		name := newServerName(set, randomNamePart())
		portdtest.Equal(t, "the normal form", portdtest.Must(api.NormalizeName("server", name))(t), name)
		portdtest.Equal(t, "the server of its lease", serverOf(api.ServerLeaseID(set, name)), serverRef{set, name})
	}
}
