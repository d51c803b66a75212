package autoscalers

import (
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

const scaled = ", Normal AutoScalingSet"

func TestBufferWaitsForItsSetAndRefills(t *testing.T) {
	t.Parallel()
	m := serve(t)
	m.put("lobby", everySecond(buffer(2, 0, 3)))
	events := ", Warning FailedGetSet"
	m.awaitState("lobby", "unable"+events)

	before := time.Now().Truncate(time.Second)
	call[api.Set](m, http.MethodPut, "/v1/sets/lobby", `{"replicas":0,`+rooms+`}`)
	status := m.awaitState("lobby", "2>2 Buffer"+events+scaled).Status
	if status.LastScaleTime.Before(before) || status.LastScaleTime.After(time.Now()) {
		t.Errorf("lastScaleTime is %v, want one from %v until now", status.LastScaleTime, before)
	}

	m.claim("")
	m.awaitState("lobby", "3>3 Buffer"+events+scaled+scaled)
	m.claim("")
	limited := m.awaitState("lobby", "3>3 Buffer L"+events+scaled+scaled+", Warning ScalingLimited")
	portdtest.Contains(t, limited.Events[3].Message, "maxReplicas", "3")
	portdtest.Equal(t, "runs that scaled", m.metric(runs("scaled")), 2)
}

func TestCounterAndListFollowTheServers(t *testing.T) {
	t.Parallel()
	m := serve(t)
	m.putSet("lobby", 6)
	m.claim(`,"counters":{"rooms":{"action":"Increment","amount":8}},"lists":{"players":{"addValues":["a","b","c"]}}`)

	// The claimed server has 2 rooms and 1 place left, and stays.
	m.put("lobby", once(`"type":"Counter","counter":{"key":"rooms","bufferSize":12,"maxCapacity":100}`))
	m.awaitState("lobby", "6>2 Counter"+scaled)
	m.awaitSize("lobby", 2)
	m.put("lobby", once(`"type":"List","list":{"key":"players","bufferSize":"80%","maxCapacity":100}`))
	m.awaitState("lobby", "2>4 List"+scaled+scaled)
	m.awaitSize("lobby", 4)

	m.put("lobby", once(`"type":"List","list":{"key":"rooms","bufferSize":1,"maxCapacity":100}`))
	failed := m.awaitState("lobby", "unable"+scaled+scaled+", Warning PolicyFailed")
	portdtest.Contains(t, failed.Events[2].Message, `no list "rooms"`)
	portdtest.Equal(t, "replicas", *m.set("lobby").Replicas, 4)
}

func scheduled(from time.Time, policy string) string {
	return fmt.Sprintf(`"type":"Schedule","schedule":{"between":{"start":%q},"policy":{%s}}`, from.Format(time.RFC3339), policy)
}

func TestSchedulesAndChains(t *testing.T) {
	t.Parallel()
	m := serve(t)
	m.putSet("lobby", 0)
	present, future := scheduled(time.Now().Add(-time.Hour), buffer(2, 0, 9)), scheduled(time.Now().Add(time.Hour), buffer(9, 0, 9))
	m.put("lobby", once(`"type":"Chain","chain":[{`+future+`},{"type":"Counter","counter":{"key":"none","bufferSize":1,"maxCapacity":1}},{"id":"now",`+present+`}]`))
	before := m.awaitState("lobby", "0>2 Chain:now:Schedule"+scaled)

	m.put("lobby", everySecond(future))
	m.awaitRuns(1, "idle")
	after := m.autoscaler("lobby")
	portdtest.Equal(t, "the status", after.Status, before.Status)
	portdtest.Equal(t, "the events", after.Events, before.Events)
	portdtest.Equal(t, "replicas", *m.set("lobby").Replicas, 2)
}

func TestSetThatIsBeingDeletedIsLeftAlone(t *testing.T) {
	t.Parallel()
	m := serve(t)
	m.putSet("lobby", 2)
	m.claim("")
	m.put("lobby", once(buffer(1, 0, 9)))
	m.awaitState("lobby", "2>2 Buffer")
	call[api.DeleteResponse](m, http.MethodDelete, "/v1/sets/lobby", "")
	replicas := *m.set("lobby").Replicas

	written := m.put("lobby", everySecond(buffer(5, 0, 9)))
	m.awaitRuns(1, "idle")
	portdtest.Equal(t, "the autoscaler", m.autoscaler("lobby"), written)
	portdtest.Equal(t, "replicas", *m.set("lobby").Replicas, replicas)
}

// The set is replaced while the webhook thinks, so its answer is about a set that has gone.
func TestFailedWriteIsRetried(t *testing.T) {
	t.Parallel()
	asked, answers := make(chan struct{}, 1), make(chan int)
	hook := mock(t, deciding(func(r *http.Request, _ api.WebhookRequest) (replicas int) {
		asked <- struct{}{}
		select {
		case replicas = <-answers:
		case <-r.Context().Done():
		}
		return replicas
	}))
	m := serve(t, "--webhook-allow", hook)
	m.putSet("lobby", 0)
	m.put("lobby", once(webhook("http://"+hook)))
	<-asked
	call[api.DeleteResponse](m, http.MethodDelete, "/v1/sets/lobby", "")
	m.await("0", func() string {
		return fmt.Sprint(len(call[api.List[api.Set]](m, http.MethodGet, "/v1/sets", "").Items))
	})
	m.putSet("lobby", 1)

	answers <- 9
	m.awaitState("lobby", "unable, Warning AutoScalingSetError")
	portdtest.Equal(t, "replicas", *m.set("lobby").Replicas, 1)
	answers <- 2
	m.awaitState("lobby", "1>2 Webhook, Warning AutoScalingSetError"+scaled)
}

func TestSettledAutoscalersWriteNothing(t *testing.T) {
	t.Parallel()
	hook := mock(t, http.NotFoundHandler())
	m := serve(t, "--webhook-allow", hook, "--shards", "1")
	cases := []struct{ name, policy, state string }{
		{"plain", buffer(2, 0, 9), "2>2 Buffer"},
		{"limited", buffer(1, 2, 9), "2>2 Buffer L, Warning ScalingLimited"},
		{"failing", webhook("http://" + hook), "unable, Warning PolicyFailed"},
		{"lonely", buffer(2, 0, 9), "unable, Warning FailedGetSet"},
	}
	for _, c := range cases {
		if c.name != "lonely" {
			m.putSet(c.name, 2)
		}
		m.put(c.name, everySecond(c.policy))
		m.awaitState(c.name, c.state)
	}
	m.awaitRuns(2, "no_set") // by when the sets have settled too; the run that was just seen may count as one

	const commits = "portd_commit_batch_size_count"
	before := m.metric(commits)
	for _, c := range cases {
		m.put(c.name, everySecond(c.policy))
	}
	m.awaitRuns(3, "unchanged", "policy_failed", "no_set")
	portdtest.Equal(t, "commits", m.metric(commits), before)
	for state, want := range map[string]int{"able": 1, "limited": 1, "unable": 2} {
		portdtest.Equal(t, state, m.metric(fmt.Sprintf(`portd_autoscalers{shard="0",state=%q}`, state)), want)
	}
}

func TestFailover(t *testing.T) {
	t.Parallel()
	var wanted atomic.Int32
	wanted.Store(5)
	hook := mock(t, deciding(func(*http.Request, api.WebhookRequest) int { return int(wanted.Load()) }))
	var members []member
	for _, m := range portdtest.ServeCluster(t, 3, "--shards", "1", "--webhook-allow", hook) {
		members = append(members, member{m, t})
	}
	members[0].putSet("lobby", 0)
	members[1].put("lobby", `{"policy":{`+webhook("http://"+hook)+`},"sync":{"fixedInterval":{"seconds":1}},"scaleDownDelay":"1h"}`)
	before := members[2].awaitState("lobby", "5>5 Webhook"+scaled)

	wanted.Store(1)
	leader := leaderOf(members)
	members[leader].Kill()
	survivors := slices.Delete(members, leader, leader+1)
	// The lead may move again, so the runs of both count.
	unchanged := func() int { return survivors[0].metric(runs("unchanged")) + survivors[1].metric(runs("unchanged")) }
	goal := unchanged() + 2
	survivors[0].await("true", func() string { return fmt.Sprint(unchanged() >= goal) })
	follower := survivors[1-leaderOf(survivors)]
	portdtest.Equal(t, "the autoscaler", follower.autoscaler("lobby"), before)

	call[api.Autoscaler](follower, http.MethodPatch, "/v1/autoscalers/lobby", `{"scaleDownDelay":null,"sync":{"fixedInterval":{"seconds":3600}}}`)
	follower.awaitSize("lobby", 1)
	wanted.Store(3)
	follower.put("lobby", once(webhook("http://"+hook))) // the same again, so only a poke can reach the leader
	follower.awaitSize("lobby", 3)
}

func leaderOf(members []member) (index int) {
	portdtest.Eventually(members[0].t, func() error {
		for index = range members {
			if members[index].metric(`portd_shard_leader{shard="0"}`) == 1 {
				return nil
			}
		}
		return api.ErrUnavailable
	})
	return index
}
