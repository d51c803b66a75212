package serverset

import (
	"fmt"
	"strings"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func TestWhichStateMayFollowWhich(t *testing.T) {
	// The columns are Ready, Reserved, Allocated, Error, Unhealthy and Shutdown. v needs ifVersion.
	for from, row := range map[api.ServerState]string{
		api.ServerPending:   "- - - y y y",
		api.ServerStarting:  "y y y y y y",
		api.ServerReady:     "y y y y y y",
		api.ServerReserved:  "y y y y y y",
		api.ServerAllocated: "v v y y y y",
		api.ServerError:     "- - - y y y",
		api.ServerUnhealthy: "- - - - y y",
		api.ServerShutdown:  "- - - - - y",
	} {
		s := &api.Server{Name: "s", State: from, Version: "7"}
		refusedFor := func(to api.ServerState, ifVersion string) string {
			err := checkChange(s, &api.ServerChange{State: to, IfVersion: ifVersion})
			if err == nil {
				return ""
			}
			portdtest.Fails(t, err, api.ErrConflict)
			return api.AsError(err).Field
		}
		for i, to := range append(api.ServerStates()[2:], "") {
			want := map[string][]string{"y": {"", "", "ifVersion"}, "v": {"ifVersion", "", "ifVersion"}, "-": {"state", "state", "ifVersion"}}
			portdtest.Equal(t, fmt.Sprintf("%s to %q with no, the right and a wrong version", from, to),
				[]string{refusedFor(to, ""), refusedFor(to, "7"), refusedFor(to, "6")}, want[strings.Fields(row + " y")[i]])
		}
	}
}

func TestARepeatedReportWritesNothing(t *testing.T) {
	r := newRig(t, `"replicas":1`)
	r.addAll("Starting")
	const body = `{"state":"Ready","labels":{"a":"b"},"players":{"count":1},"counters":{"x":{"count":2}},"lists":{"l":{"addValues":["v"]}}}`
	first := r.report("s00", body)
	r.failOver()
	portdtest.Equal(t, "the repeat", r.report("s00", body), first)
	portdtest.Equal(t, "its writes", r.flush(), 0)
}

func TestAClaimsIDHoldsWhileItsServerStaysAllocated(t *testing.T) {
	const match = `"id":"match","counters":{"x":{"action":"Increment"}}`
	r := newRig(t, `"replicas":2`)
	r.addAll("2 Ready")
	portdtest.Equal(t, "the claim", r.claimed(match), "s00")
	r.report("s00", `{"labels":{"a":"b"}}`)
	r.failOver()
	portdtest.Equal(t, "the repeat", r.claimed(match), "s00")
	portdtest.Equal(t, "its writes", r.flush(), 0)

	r.report("s00", fmt.Sprintf(`{"state":"Ready","ifVersion":%q}`, r.set.servers["s00"].Version))
	portdtest.Equal(t, "another's claim", r.claimed(""), "s00")
	portdtest.Equal(t, "the id again, before its old record has gone", r.claimed(match), "s01")
	r.failOver()
	portdtest.Equal(t, "its repeat", r.claimed(match), "s01")

	r.drop(r.set.servers["s01"].Lease)
	r.flush()
	for stored := range claimKind.All(r.log.View()) {
		t.Errorf("the claim %s has outlived its server", stored.Name)
	}
}

func TestALapsedClaimStaysSoThoughItsRecordIsLeft(t *testing.T) {
	r := newRig(t, `"replicas":1`)
	r.addAll("Ready")
	r.supports = func(int) bool { return false } // so that each id has a record
	r.claimed(`"id":"first"`)
	r.report("s00", fmt.Sprintf(`{"state":"Ready","ifVersion":%q}`, r.set.servers["s00"].Version))
	r.claimed(`"id":"second"`)
	r.lapsedClaims = nil // as if the batch had been full
	r.failOver()
	portdtest.Equal(t, "the two ids", []string{r.claimed(`"id":"first"`), r.claimed(`"id":"second"`)}, []string{"", "s00"})
}
