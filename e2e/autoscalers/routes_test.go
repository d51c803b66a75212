package autoscalers

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func TestRoutes(t *testing.T) {
	t.Parallel()
	m := serve(t)
	const path = "/v1/autoscalers/lobby"
	m.putSet("lobby", 0)
	created := portdtest.Must(m.Send(http.MethodPut, "/v1/autoscalers/Lobby", once(buffer(2, 0, 9))))(t)
	portdtest.Contains(t, created.Body, `"name":"lobby"`, `"events":[]`,
		`"status":{"currentReplicas":0,"desiredReplicas":0,"ableToScale":false,"scalingLimited":false}`)
	first := m.awaitState("lobby", "0>2 Buffer"+scaled)
	m.awaitSize("lobby", 2)

	// What GET gave changes nothing when it is PUT back, but has the autoscaler run.
	portdtest.Equal(t, "the answer", m.put("lobby", portdtest.Must(m.Send(http.MethodGet, path, ""))(t).Body), first)
	watched := call[api.Autoscaler](m, http.MethodGet, path+"?wait=1m&after="+first.Version, "")
	portdtest.Equal(t, "the status after a watch", summary(watched.Status), "2>2 Buffer")

	patched := call[api.Autoscaler](m, http.MethodPatch, path, `{"policy":{"buffer":{"bufferSize":3}},"uid":"mine","events":[]}`)
	portdtest.Equal(t, "the policy", *patched.Policy.Buffer, api.BufferPolicy{BufferSize: api.BufferSize{Value: 3}, MaxReplicas: 9})
	portdtest.Equal(t, "the uid", patched.UID, first.UID)
	portdtest.Equal(t, "the events", patched.Events, first.Events)
	m.awaitSize("lobby", 3)

	m.put("arena", once(buffer(1, 0, 9)))
	page := call[api.List[api.Autoscaler]](m, http.MethodGet, "/v1/autoscalers?limit=1", "")
	rest := call[api.List[api.Autoscaler]](m, http.MethodGet, "/v1/autoscalers?cursor="+page.Next, "")
	portdtest.Equal(t, "the pages", fmt.Sprintln(len(page.Items), page.Items[0].Name, len(rest.Items), rest.Items[0].Name), "1 arena 1 lobby\n")

	for _, want := range []bool{true, false} {
		portdtest.Equal(t, "deleted", call[api.DeleteResponse](m, http.MethodDelete, path, "").Deleted, want)
	}
	portdtest.Fails(t, portdtest.ErrorOf(portdtest.Call[api.Autoscaler](m.Client, http.MethodGet, path, "")), api.ErrNotFound, "lobby")
	portdtest.Fails(t, portdtest.ErrorOf(portdtest.Call[api.Autoscaler](m.Client, http.MethodPatch, path, "{}")), api.ErrNotFound, "lobby")
	portdtest.Equal(t, "replicas after the delete", *m.set("lobby").Replicas, 3)
	if again := m.put("lobby", once(buffer(3, 0, 9))); again.UID == first.UID || len(again.Events) != 0 {
		t.Errorf("a new autoscaler has something of the old: %+v", again)
	}
}

func TestBadRequestsChangeNothing(t *testing.T) {
	t.Parallel()
	m := serve(t)
	m.put("lobby", once(buffer(2, 0, 9)))
	before := m.awaitState("lobby", "unable, Warning FailedGetSet")
	for body, want := range map[string]string{
		`{"name":"arena"}`:                                     "name",
		`{"policy":{"type":"Wasm"}}`:                           "policy.type",
		`{"policy":{"type":"Buffer","bufer":{}}}`:              "policy.bufer is not a field",
		`{"policy":{"buffer":{"bufferSize":"5"}}}`:             `policy.buffer.bufferSize must be a whole number, or a percentage such as "20%"`,
		`{"policy":{"buffer":{"bufferSize":2.5}}}`:             "policy.buffer.bufferSize must be a whole number, or",
		`{"policy":{"webhook":{"service":{"name":"hook"}}}}`:   "policy.webhook.service",
		`{"policy":{"schedule":{"between":{"end":"Friday"}}}}`: "policy.schedule.between.end must be an RFC 3339 time",
		`{"policy":{"type":"Chain","chain":[null]}}`:           "policy.chain[0]",
		`{"scaleDownDelay":30}`:                                "scaleDownDelay must be a duration",

		once(buffer(2, 1, 9)):     "policy.buffer.minReplicas",
		once(webhook("hooks/up")): "policy.webhook.url",
		once(`"type":"Chain","chain":[{}` + strings.Repeat(",{}", 5000) + `]`): "policy.chain has more than 256 entries",

		once(`"type":"Schedule","schedule":{"activePeriod":{"timezone":"Mars"},"policy":{` + buffer(2, 0, 9) + `}}`): "policy.schedule.activePeriod.timezone",
	} {
		for _, method := range []string{http.MethodPut, http.MethodPatch} {
			portdtest.Fails(t, portdtest.ErrorOf(portdtest.Call[api.Autoscaler](m.Client, method, "/v1/autoscalers/lobby", body)), api.ErrInvalid, want)
		}
	}
	portdtest.Equal(t, "the autoscaler", m.autoscaler("lobby"), before)
}

func TestBackupCarriesAutoscalers(t *testing.T) {
	t.Parallel()
	old := serve(t)
	old.put("lobby", everySecond(buffer(2, 0, 9)))
	saved := old.awaitState("lobby", "unable, Warning FailedGetSet")

	file, m := filepath.Join(t.TempDir(), "backup"), member{portdtest.NewMember(t), t}
	for _, args := range [][]string{{"snapshot", "save", file, "--addr", old.Addr}, {"snapshot", "restore", file, "--data-dir", m.DataDir, "--shards", "3"}} {
		if exit := portdtest.Run(t, args...); exit.Code != 0 {
			t.Fatalf("portd %v: %+v", args, exit)
		}
	}
	m.Restart()
	call[api.Set](m, http.MethodPut, "/v1/sets/lobby", `{"replicas":0,`+rooms+`}`)
	portdtest.Equal(t, "the uid", m.awaitState("lobby", "2>2 Buffer, Warning FailedGetSet"+scaled).UID, saved.UID)
}
