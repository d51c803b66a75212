package autoscalers

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

// rooms is a template whose servers have ten rooms each.
const rooms = `"template":{"ports":[{}],"counters":{"rooms":{"capacity":10}},"lists":{"players":{"capacity":4}}}`

func buffer(size, least, most int) string {
	return fmt.Sprintf(`"type":"Buffer","buffer":{"bufferSize":%d,"minReplicas":%d,"maxReplicas":%d}`, size, least, most)
}

func webhook(url string) string { return fmt.Sprintf(`"type":"Webhook","webhook":{"url":%q}`, url) }

// once is an autoscaler that runs only when it is written.
func once(policy string) string {
	return fmt.Sprintf(`{"policy":{%s},"sync":{"fixedInterval":{"seconds":3600}}}`, policy)
}

func everySecond(policy string) string {
	return fmt.Sprintf(`{"policy":{%s},"sync":{"fixedInterval":{"seconds":1}}}`, policy)
}

type member struct {
	*portdtest.Member
	t *testing.T
}

func serve(t *testing.T, flags ...string) member {
	t.Helper()
	return member{portdtest.Serve(t, flags...), t}
}

func call[A any](m member, method, path, body string) A {
	m.t.Helper()
	return portdtest.Must(portdtest.Persist(func() (A, error) { return portdtest.Call[A](m.Client, method, path, body) }))(m.t)
}

func (m member) put(name, body string) api.Autoscaler {
	m.t.Helper()
	return call[api.Autoscaler](m, http.MethodPut, "/v1/autoscalers/"+name, body)
}

func (m member) autoscaler(name string) api.Autoscaler {
	m.t.Helper()
	return call[api.Autoscaler](m, http.MethodGet, "/v1/autoscalers/"+name, "")
}

func (m member) set(name string) api.Set {
	m.t.Helper()
	return call[api.Set](m, http.MethodGet, "/v1/sets/"+name, "")
}

// putSet returns once the set has its servers.
func (m member) putSet(name string, replicas int) {
	m.t.Helper()
	call[api.Set](m, http.MethodPut, "/v1/sets/"+name, fmt.Sprintf(`{"replicas":%d,%s}`, replicas, rooms))
	m.awaitSize(name, replicas)
}

func (m member) awaitSize(name string, want int) {
	m.t.Helper()
	m.await(fmt.Sprintf("%d replicas", want), func() string {
		set := m.set(name)
		if set.Status.Replicas != *set.Replicas {
			return fmt.Sprintf("%d of %d replicas", set.Status.Replicas, *set.Replicas)
		}
		return fmt.Sprintf("%d replicas", *set.Replicas)
	})
}

// claim gives the servers of the set lobby a node, reports one Ready as its agent would, and claims it.
func (m member) claim(changes string) {
	m.t.Helper()
	call[api.Node](m, http.MethodPut, "/v1/nodes/n1", `{"address":"127.0.0.1"}`)
	var starting []api.Server
	m.await("true", func() string {
		starting = call[api.List[api.Server]](m, http.MethodGet, "/v1/sets/lobby/servers?state=Starting", "").Items
		return fmt.Sprint(len(starting) > 0)
	})
	call[api.Server](m, http.MethodPost, "/v1/sets/lobby/servers/"+starting[0].Name, `{"state":"Ready"}`)
	call[struct{}](m, http.MethodPost, "/v1/claim", fmt.Sprintf(`{"sets":["lobby"],"id":%q%s}`, starting[0].Name, changes))
}

func (m member) await(want string, read func() string) {
	m.t.Helper()
	portdtest.Eventually(m.t, func() error {
		if got := read(); got != want {
			return fmt.Errorf("got %q, want %q", got, want)
		}
		return nil
	})
}

// summary is a status as "CURRENT>DESIRED POLICY", with " L" if it is limited, or "unable".
func summary(status api.AutoscalerStatus) string {
	if status.LastScaleTime = (time.Time{}); status == (api.AutoscalerStatus{}) {
		return "unable"
	}
	text := fmt.Sprintf("%d>%d %s", status.CurrentReplicas, status.DesiredReplicas, status.LastAppliedPolicy)
	if !status.AbleToScale {
		text += " but not able"
	}
	if status.ScalingLimited {
		text += " L"
	}
	return text
}

// awaitState waits for the summary of a status, followed by ", TYPE REASON" for each event.
func (m member) awaitState(name, want string) (autoscaler api.Autoscaler) {
	m.t.Helper()
	m.await(want, func() string {
		autoscaler = m.autoscaler(name)
		state := summary(autoscaler.Status)
		for _, event := range autoscaler.Events {
			state += fmt.Sprintf(", %s %s", event.Type, event.Reason)
		}
		return state
	})
	return autoscaler
}

func (m member) metric(series string) int {
	m.t.Helper()
	return int(portdtest.Must(m.Metrics())(m.t).Sum(series))
}

func runs(outcome string) string {
	return fmt.Sprintf(`portd_autoscaler_runs_total{outcome=%q}`, outcome)
}

// awaitRuns waits until more runs have ended with each outcome.
func (m member) awaitRuns(more int, outcomes ...string) {
	m.t.Helper()
	before := portdtest.Must(m.Metrics())(m.t)
	for _, outcome := range outcomes {
		m.await("true", func() string { return fmt.Sprint(m.metric(runs(outcome)) >= int(before[runs(outcome)])+more) })
	}
}

// mock starts a server, and returns its address.
func mock(t *testing.T, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

// deciding is a webhook that answers with what decide returns.
func deciding(decide func(*http.Request, api.WebhookRequest) int) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var review api.WebhookReview
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		review.Response = &api.WebhookResponse{UID: review.Request.UID, Scale: new(true), Replicas: new(decide(r, *review.Request))}
		_ = json.NewEncoder(w).Encode(review)
	}
}
