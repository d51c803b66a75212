package faults

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

// The followers read the history of a real member, behind a proxy that has one bug.
func TestPlantedBugsOfEventsAreCaught(t *testing.T) {
	t.Parallel()
	r := newRoundWithBug(t, "", forwarded)
	l := &load{round: r, clients: r.newGroup(), workload: newWorkload(t, r.cluster, r.history, r.random)}
	matchClients(l)
	portdtest.Eventually(t, func() error {
		if r.history.events()["claim_without_id"] == 0 {
			return errors.New("no server has been claimed")
		}
		return nil
	})
	l.clients.stop()
	leaseClients(l)
	l.workload.awaitProgress(r.everyMember())
	l.workload.stop()
	member := r.cluster[0].Client
	final := portdtest.Must(takeCensus(t.Context(), member))(t)

	type events = []api.ChangeEvent
	lacking := func(kind api.Kind, action api.Action) bug {
		return withEvents(func(items events) events {
			return slices.DeleteFunc(items, func(e api.ChangeEvent) bool { return e.Kind == kind && e.Action == action })
		})
	}
	for _, c := range []struct {
		name string
		bug  bug
		want []error
	}{
		{"events come twice", withEvents(func(items events) events { return slices.Repeat(items[:min(len(items), 100)], 2) }), []error{errEventOutOfTurn}},
		{"events come backwards", withEvents(func(items events) events { slices.Reverse(items); return items }), []error{errEventOutOfTurn}},
		{"grants have no events", lacking(api.KindLease, api.ActionGranted), []error{errEventMissing, errNotRebuilt}},
		{"claims have no events", lacking(api.KindServer, api.ActionChanged), []error{errEventMissing, errNotRebuilt}},
		{"a filter is ignored", func(m message, forward func(message) portdtest.Response) portdtest.Response {
			m.target = strings.Replace(m.target, "set="+packedSet, "", 1)
			return forward(m)
		}, []error{errFiltered}},
	} {
		proxied := &portdtest.Member{Client: newBuggyProxy(t, member, "GET /v1/events", c.bug)}
		all := (&round{t: t, cluster: portdtest.Cluster{proxied}, history: r.history, random: r.random}).newFollowers()
		all.catchUp()
		rebuilt, anomalies := rebuild(all.each[0].changes, all.since)
		found := errors.Join(slices.Concat(anomalies, all.judgeAnswers(), rebuilt.differences(final), all.judgeFilters())...)
		for _, want := range c.want {
			if !errors.Is(found, want) {
				t.Errorf("%s, and no check has found that %v", c.name, want)
			}
		}
	}
}

// withEvents edits each page of events.
func withEvents(edit func([]api.ChangeEvent) []api.ChangeEvent) bug {
	return func(m message, forward func(message) portdtest.Response) portdtest.Response {
		response := forward(m)
		var page api.ChangeEvents
		if err := json.Unmarshal([]byte(response.Body), &page); err != nil {
			panic(err)
		}
		page.Items = edit(page.Items)
		edited, err := json.Marshal(page)
		if err != nil {
			panic(err)
		}
		response.Body = string(edited)
		return response
	}
}
