package sets

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func (f fleet) awaitWaiters(want int) {
	f.t.Helper()
	eventually(f.t, "the waiters", float64(want), func() (all float64) {
		for _, member := range f.members {
			all += portdtest.Must(member.Metrics())(f.t)["portd_claim_waiters"]
		}
		return all
	})
}

func TestWaitingClaimsAreServedOldestFirst(t *testing.T) {
	f := serveThree(t, 10)
	f.put("lobby", 3)
	servers := f.await("lobby", tally{"Starting": 3})
	// A set that cannot be read for a second is taken to exist, and the claim then waits.
	eventually(t, "whether sets that do not exist are refused without a wait", true, func() bool {
		asked := time.Now()
		refusal := api.AsError(f.try("POST", "/v1/claim", `{"sets":["loby","typo"],"wait":"10s"}`))
		return refusal.Reason == api.ReasonNoSuchSet && time.Since(asked) < 10*time.Second
	})
	began := time.Now()
	err := f.try("POST", "/v1/claim", `{"sets":["typo","lobby"],"wait":"100ms"}`)
	equal(t, "the error of a wait in vain", fmt.Sprint(api.AsError(err).Code, api.AsError(err).Reason), "no_server_ready")
	notBefore(t, "that error", began, 100*time.Millisecond)

	f.awaitWaiters(0)
	impatient, hangUp := context.WithCancel(t.Context())
	var claims errgroup.Group
	claims.Go(func() error {
		for {
			request, err := http.NewRequestWithContext(impatient, "POST", "http://"+f.members[0].Addr+"/v1/claim", strings.NewReader(`{"sets":["lobby"],"wait":"5m"}`))
			if err != nil {
				return err
			}
			answer, err := f.members[0].Do(request)
			if impatient.Err() != nil {
				return nil
			}
			if err == nil && !portdtest.Unanswered(answer.Err()) {
				return fmt.Errorf("the claim that was to hang up got %s", answer.Body)
			}
		}
	})
	waiters := 1
	f.awaitWaiters(waiters)
	for i, sets := range []string{`"other","lobby"`, `"lobby"`, `"lobby","other"`} {
		claims.Go(func() error {
			return f.try("POST", "/v1/claim", fmt.Sprintf(`{"sets":[%s],"id":"%d","wait":"5m"}`, sets, i))
		})
		waiters += 1 + strings.Count(sets, ",")
		f.awaitWaiters(waiters)
	}
	hangUp()
	f.awaitWaiters(waiters - 1)
	stalled := false
	for i, s := range servers {
		reported := time.Now()
		// A repeat may find it claimed.
		if err := f.try("POST", pathOf(s), `{"state":"Ready"}`); !errors.Is(err, api.ErrConflict) {
			portdtest.NoError(t, err)
		}
		f.awaitState(s, api.ServerAllocated)
		// A new leader keeps a waiter's place for only 500 ms, and an offer lapses too.
		if stalled = stalled || time.Since(reported) > 500*time.Millisecond; !stalled {
			equal(t, "the claim of the next server", f.reread(s).Claim.ID, fmt.Sprint(i))
		}
	}
	portdtest.NoError(t, claims.Wait())
}

func TestAnIDHoldsOneServerWhateverTheListOfSets(t *testing.T) {
	f := serveThree(t, 30)
	sets := []string{"a", "b", "lobby"}
	for _, set := range sets {
		f.warm(set, 30)
	}
	claim := func(id, list string) string { return fmt.Sprintf(`{"id":%q,"sets":[%s]}`, id, list) }
	first := f.claim(claim("grown", `"b"`))
	equal(t, "a repeat with more sets", f.claim(claim("grown", `"a","missing","b"`)), first)
	first = f.claim(claim("late", `"lobby","a"`))
	equal(t, "a late copy with one of them", f.claim(claim("late", `"a"`)), first)

	var copies errgroup.Group
	for id := range 20 {
		for _, list := range []string{`"a","b","lobby"`, `"lobby","b","a"`, `"b","a"`, `"a"`} {
			copies.Go(func() error { return f.try("POST", "/v1/claim", claim(fmt.Sprint(id), list)) })
		}
	}
	portdtest.NoError(t, copies.Wait())
	allocated := 0
	for _, set := range sets {
		allocated += f.set(set).Status.AllocatedReplicas
	}
	equal(t, "the servers that 22 ids hold", allocated, 22)
}

func TestAClaimEndsUnconfirmedOrAtItsMaxDuration(t *testing.T) {
	f := serve(t, "n1")
	// The two limits are far enough apart that a stall does not make both due at once.
	f.warm("lobby", 2, `"claims":{"maxDuration":"5s"}`)
	began := time.Now()
	unconfirmed, long := f.claim(`{"sets":["lobby"],"confirmWithin":"200ms"}`), f.claim(`{"sets":["lobby"]}`)
	f.awaitState(long, api.ServerShutdown)
	notBefore(t, "the end", began, 5*time.Second)
	equal(t, "the reasons", []api.ServerReason{f.reread(unconfirmed).Reason, f.reread(long).Reason}, []api.ServerReason{api.ReasonClaimExpired, api.ReasonMaxDuration})
	f.awaitOneToOne("lobby")
}

func TestAnAutoscalerOnChangeReplacesClaimsButNotEndedMatches(t *testing.T) {
	f := serve(t, "n1")
	f.warm("lobby", 2, `"stopGrace":"1h"`)
	f.text("PUT", "/v1/autoscalers/lobby", `{"policy":{"type":"Buffer","buffer":{"bufferSize":2,"maxReplicas":9}},"sync":{"type":"OnChange","fixedInterval":{"seconds":3600}}}`)
	match := f.claim(`{"sets":["lobby"]}`)
	f.await("lobby", tally{"Allocated": 1, "Ready": 1, "Starting": 1})
	f.report(match, `{"state":"Shutdown"}`)
	eventually(t, "the replicas", 2, func() int { return *f.set("lobby").Replicas })
	equal(t, "the events", eventsOf(f.set("lobby")), []string{"Normal SuccessfulCreate x1: created 2 servers", "Normal SuccessfulCreate x1: created 1 server"})
}
