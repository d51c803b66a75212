package autoscalers

import (
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func TestBadWebhooksLeaveTheirSetsAloneAndHoldUpNoOther(t *testing.T) {
	t.Parallel()
	unwanted := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("%s was called", r.URL) })
	stuck := make(chan struct{}, 1)
	routes := http.NewServeMux()
	routes.Handle("/good", deciding(func(_ *http.Request, request api.WebhookRequest) int { return request.Status.Replicas + 3 }))
	routes.Handle("/slow", deciding(func(r *http.Request, _ api.WebhookRequest) int {
		stuck <- struct{}{}
		<-r.Context().Done()
		return 9
	}))
	routes.HandleFunc("/broken", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInternalServerError) })
	routes.Handle("/redirecting", http.RedirectHandler("/elsewhere", http.StatusTemporaryRedirect))
	routes.Handle("/elsewhere", unwanted)
	routes.HandleFunc("/huge", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"response":{"scale":true,"replicas":9}}`+strings.Repeat(" ", 1<<20))
	})
	hook, other := mock(t, routes), mock(t, unwanted)

	m := member{portdtest.NewMember(t, "--shards", "1"), t}
	m.Env = []string{"PORTD_WEBHOOK_ALLOW=localhost:1, " + hook}
	m.Restart()
	start := func(name, address string) {
		m.putSet(name, 1)
		m.put(name, once(webhook(fmt.Sprintf("http://%s/%s", address, name))))
	}
	fails := func(name, cause string) {
		portdtest.Contains(t, m.awaitState(name, "unable, Warning PolicyFailed").Events[0].Message, cause)
		portdtest.Equal(t, "the replicas of "+name, *m.set(name).Replicas, 1)
	}
	start("slow", hook)
	<-stuck
	start("good", hook)
	m.awaitState("good", "1>4 Webhook"+scaled)
	m.awaitState("slow", "unable") // it has had no outcome yet

	for name, cause := range map[string]string{"broken": "status 500", "redirecting": "redirect", "huge": "over 1 MiB"} {
		start(name, hook)
		fails(name, cause)
	}
	start("forbidden", other)
	fails("forbidden", other+" is not allowed")
	fails("slow", "within 15s")
}

func TestMemberStopsDuringACall(t *testing.T) {
	t.Parallel()
	asked := make(chan struct{}, 1)
	hook := mock(t, deciding(func(r *http.Request, _ api.WebhookRequest) int {
		asked <- struct{}{}
		<-r.Context().Done()
		return 9
	}))
	m := serve(t, "--webhook-allow", hook)
	m.putSet("lobby", 1)
	written := m.put("lobby", once(webhook("http://"+hook)))
	<-asked
	m.Stop()
	m.Restart()
	<-asked
	portdtest.Equal(t, "the autoscaler", m.autoscaler("lobby"), written)
}

func TestAllowListIsChecked(t *testing.T) {
	t.Parallel()
	for _, entry := range []string{"localhost", "http://localhost:8000", ":8000", "localhost:0"} {
		exit := portdtest.Run(t, "serve", "--data-dir", filepath.Join(t.TempDir(), "data"), "--listen", "127.0.0.1:0", "--webhook-allow", entry)
		portdtest.Equal(t, "the exit status", exit.Code, 2)
		portdtest.Contains(t, exit.Stderr, "--webhook-allow", entry)
	}
}
