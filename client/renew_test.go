package client

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

// renewTogether makes renewals with serials for n1 share a request, and returns their results.
func renewTogether(t *testing.T, m *mockMember, renewals ...api.RenewRequest) (results []string) {
	c := patientClient(t, m.addr)
	c.renewals.format.gatherFor = portdtest.Patience
	busy := laneKey[renewalKey]{c.members[0], renewalKey{"n1", true}}
	c.renewals.enter(busy, nil, 0)
	var pending []<-chan string
	for _, renew := range renewals {
		pending = append(pending, gathered(t, c.renewals, func() (any, error) { return c.RenewWith(t.Context(), renew) }))
	}
	c.renewals.leave(busy)
	for _, result := range pending {
		results = append(results, <-result)
	}
	return results
}

func renewalOf(id string, serial uint64) api.RenewRequest {
	return api.RenewRequest{Node: "n1", IDs: []string{id}, Serials: []uint64{serial}}
}

func TestSharedRenewalsGetTheirOwnResults(t *testing.T) {
	t.Parallel()
	m := newMock(t, replyWith(`{"renewed":2,"missing":["b"],"needsSync":true}`))
	repeats := api.RenewRequest{Node: "N1", IDs: []string{"b", "c", "c"}, Serials: []uint64{2, 3, 3}}
	portdtest.Equal(t, "the results", renewTogether(t, m, renewalOf("a", 1), renewalOf("b", 2), repeats),
		[]string{"{1 [] true false}", "{0 [b] true false}", "{1 [b] true false}"})
	portdtest.Equal(t, "the requests", m.requests(),
		[]seenRequest{{"POST", "/v1/renew", `{"node":"n1","ids":["a","b","b","c"],"serials":[1,2,2,3]}`}})
}

func TestRenewalsOfOneIDWithTwoSerialsAreToldApart(t *testing.T) {
	t.Parallel()
	m := newMock(t, replyWith(`{"renewed":2,"missing":["a"]}`), func(w http.ResponseWriter, r *http.Request) {
		if bodyOf(r) == `{"node":"n1","ids":["a"],"serials":[1]}` {
			replyWith(`{"renewed":0,"missing":["a"]}`)(w, r)
		} else {
			renewed(w, r)
		}
	})
	portdtest.Equal(t, "the results", renewTogether(t, m, renewalOf("a", 1), renewalOf("a", 2), renewalOf("b", 3)),
		[]string{"{0 [a] false false}", "{1 [] false false}", "{1 [] false false}"})
	portdtest.Equal(t, "the requests", len(m.requests()), 3)
}

func TestASharedRenewalDoesNotReadItsCallersSlices(t *testing.T) {
	t.Parallel()
	stale := renewalOf("a", 1)
	m := newMock(t, replyWith(`{"renewed":1,"missing":["a"]}`), renewed)
	c := patientClient(t, m.addr)
	c.renewals.format.gatherFor = portdtest.Patience
	c.renewals.format.split = func(parts []api.RenewRequest, answer []byte) ([]outcome, bool) {
		stale.IDs[0] = "b"
		return splitRenewal(parts, answer)
	}
	busy := laneKey[renewalKey]{c.members[0], renewalKey{"n1", true}}
	c.renewals.enter(busy, nil, 0)
	earlier := gathered(t, c.renewals, func() (any, error) { return c.RenewWith(t.Context(), stale) })
	current := gathered(t, c.renewals, func() (any, error) { return c.RenewWith(t.Context(), renewalOf("a", 2)) })
	c.renewals.leave(busy)
	portdtest.Equal(t, "the renewal of the current lease", <-current, "{1 [] false false}")
	<-earlier
}

func TestSerialsThatAMemberRefusesAreNotSentAgainOneByOne(t *testing.T) {
	t.Parallel()
	m := newMock(t, func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, `{"error":{"code":"invalid","field":"serials"}}`, http.StatusBadRequest)
	}, renewed)
	portdtest.Equal(t, "the results", renewTogether(t, m, renewalOf("a", 1), renewalOf("b", 2)), []string{"{1 [] false false}", "{1 [] false false}"})
	for _, repeat := range m.requests()[1:] {
		portdtest.Equal(t, "serials in "+repeat.Body, strings.Contains(repeat.Body, "serials"), false)
	}
}

func TestALoneRenewalIsSentAsItIsAndLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	m := newMock(t, renewed)
	c := patientClient(t, m.addr)
	portdtest.Must(c.Renew(t.Context(), "N1", "a", "a"))(t)
	portdtest.Equal(t, "the requests", m.requests(), []seenRequest{{"POST", "/v1/renew", `{"node":"N1","ids":["a","a"]}`}})
	portdtest.Equal(t, "the lanes that are left", len(c.renewals.lanes), 0)
}

func bodyOf(r *http.Request) string {
	body, _ := io.ReadAll(r.Body)
	return string(body)
}
