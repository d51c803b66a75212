package autoscale

import (
	"context"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

var lobby = api.Set{Name: "lobby", Replicas: new(4), Status: api.SetStatus{Replicas: 3, ReadyReplicas: 2, AllocatedReplicas: 1}}

// mockHook returns a server that has not been started. The test fails if it is left with a connection.
func mockHook(t *testing.T, handle http.HandlerFunc) (*httptest.Server, webhooks) {
	server := httptest.NewUnstartedServer(handle)
	var open atomic.Int32
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		open.Add(map[http.ConnState]int32{http.StateNew: 1, http.StateClosed: -1, http.StateHijacked: -1}[state])
	}
	t.Cleanup(func() {
		portdtest.Eventually(t, func() error {
			if n := open.Load(); n != 0 {
				return fmt.Errorf("%d connections are open", n)
			}
			return nil
		})
		server.Close()
	})
	return server, webhooks{allowed: []string{server.Listener.Addr().String()}, timeout: portdtest.Patience}
}

// answering answers with a body, in which UID stands for the request's.
func answering(body string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var review api.WebhookReview
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		_, _ = io.WriteString(w, strings.ReplaceAll(body, "UID", review.Request.UID))
	}
}

const seven = `{"response":{"uid":"UID","scale":true,"replicas":7}}`

func TestWebhookRequest(t *testing.T) {
	seen := make(chan string, 1)
	server, hooks := mockHook(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		seen <- fmt.Sprintln(r.Method, r.URL, r.Header.Get("Content-Type"), string(body))
		_, _ = io.WriteString(w, `{"response":{"scale":false}}`)
	})
	server.Start()
	portdtest.Must(hooks.ask(t.Context(), &api.WebhookPolicy{URL: server.URL + "/scale?a=b"}, lobby))(t)
	uuid := regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)
	portdtest.Equal(t, "the request", uuid.ReplaceAllString(<-seen, "UID"), `POST /scale?a=b application/json {"request":{"uid":"UID","name":"lobby","namespace":"default",`+
		`"status":{"replicas":3,"readyReplicas":2,"reservedReplicas":0,"allocatedReplicas":1,"shutdownReplicas":0,"pendingReplicas":0,"startingReplicas":0,"updatedReplicas":0,"allocations":0,"conditions":null}},"response":null}`+"\n")

	tagged := lobby
	tagged.Namespace, tagged.Labels, tagged.Annotations = "prod", api.Labels{"tier": "gold"}, map[string]string{"buffer": "4"}
	portdtest.Must(hooks.ask(t.Context(), &api.WebhookPolicy{URL: server.URL}, tagged))(t)
	portdtest.Contains(t, <-seen, `"namespace":"prod","labels":{"tier":"gold"},"annotations":{"buffer":"4"},`)
}

func TestWebhookAnswers(t *testing.T) {
	const bare = `{"response":{"scale":true,"replicas":7}}`
	for name, test := range map[string]struct {
		body string
		want result
	}{
		"scale":          {seven, result{replicas: 7}},
		"to nothing":     {`{"response":{"uid":"UID","scale":true,"replicas":0}}`, result{}},
		"do not scale":   {`{"response":{"uid":"UID","scale":false,"replicas":7}}`, result{replicas: 4, keep: true}},
		"no scale":       {`{"response":{"uid":"UID","replicas":7}}`, result{replicas: 4, keep: true}},
		"only scale":     {`{"response":{"scale":false}}`, result{replicas: 4, keep: true}},
		"no replicas":    {`{"response":{"uid":"UID","scale":true}}`, result{}},
		"another uid":    {`{"response":{"uid":"UID-2","scale":true,"replicas":7}}`, result{replicas: 7}},
		"no uid":         {bare, result{replicas: 7}},
		"unknown fields": {`{"request":{"status":7},"response":{"uid":"UID","scale":true,"replicas":7,"annotations":{}}}`, result{replicas: 7}},
		"1 MiB":          {bare + strings.Repeat(" ", 1<<20-len(bare)), result{replicas: 7}},
	} {
		server, hooks := mockHook(t, answering(test.body))
		server.Start()
		if got, err := hooks.ask(t.Context(), &api.WebhookPolicy{URL: server.URL}, lobby); err != nil || got != test.want {
			t.Errorf("%s: got %+v and %v, want %+v", name, got, err, test.want)
		}
	}
}

func TestWebhookFailures(t *testing.T) {
	for name, test := range map[string]struct {
		handle http.HandlerFunc
		want   string
	}{
		"empty":             {answering(``), "not the JSON of a review"},
		"a page":            {answering(`<html>UID`), "not the JSON of a review"},
		"trailing text":     {answering(seven + "x"), "not the JSON of a review"},
		"replicas as text":  {answering(`{"response":{"scale":true,"replicas":"7"}}`), "response.replicas"},
		"no response":       {answering(`{"response":null}`), "has no response"},
		"negative replicas": {answering(`{"response":{"uid":"UID","scale":true,"replicas":-1}}`), "from 0 to"},
		"too many replicas": {answering(`{"response":{"uid":"UID","scale":true,"replicas":2147483648}}`), "from 0 to"},
		"not 200":           {func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusCreated) }, "status 201"},
		"a redirect": {func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/moved" {
				answering(seven)(w, r)
			} else {
				http.Redirect(w, r, "/moved", http.StatusTemporaryRedirect)
			}
		}, "status 307; a redirect is not followed"},
		"endless": {func(w http.ResponseWriter, _ *http.Request) {
			for err := error(nil); err == nil; {
				_, err = w.Write(make([]byte, 64<<10))
			}
		}, "over 1 MiB"},
		"cut short": {func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Length", "1000")
			answering(seven)(w, r)
		}, "broke off"},
		"a reset": {func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
				_ = conn.(*net.TCPConn).SetLinger(0)
				_ = conn.Close()
			}
		}, "cannot be called"},
	} {
		t.Run(name, func(t *testing.T) {
			server, hooks := mockHook(t, test.handle)
			server.Start()
			_, first := hooks.ask(t.Context(), &api.WebhookPolicy{URL: server.URL}, lobby)
			_, second := hooks.ask(t.Context(), &api.WebhookPolicy{URL: server.URL}, lobby)
			portdtest.Fails(t, first, nil, test.want)
			portdtest.Equal(t, "the same failure again", fmt.Sprint(second), fmt.Sprint(first))
		})
	}
}

func TestSlowWebhookIsCutOff(t *testing.T) {
	for _, startsToAnswer := range []bool{false, true} {
		server, hooks := mockHook(t, func(w http.ResponseWriter, r *http.Request) {
			if answering(`{"response":`)(w, r); startsToAnswer {
				_ = http.NewResponseController(w).Flush()
			}
			<-r.Context().Done()
		})
		server.Start()
		hooks.timeout = 100 * time.Millisecond
		_, err := hooks.ask(t.Context(), &api.WebhookPolicy{URL: server.URL}, lobby)
		portdtest.Fails(t, err, nil, "did not answer within 100ms")
	}
}

func TestStalledHandshakeLeavesNoConnection(t *testing.T) {
	listener := portdtest.Must(net.Listen("tcp", "127.0.0.1:0"))(t)
	defer listener.Close()
	hooks := webhooks{allowed: []string{listener.Addr().String()}, timeout: time.Hour}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	go func() { _, _ = hooks.ask(ctx, &api.WebhookPolicy{URL: "https://" + hooks.allowed[0]}, lobby) }()

	conn := portdtest.Must(listener.Accept())(t)
	defer conn.Close()
	portdtest.NoError(t, conn.SetDeadline(time.Now().Add(portdtest.Patience)))
	portdtest.Must(conn.Read(make([]byte, 1)))(t)
	cancel()
	portdtest.Must(io.Copy(io.Discard, conn))(t)
}

func TestWebhookOverTLS(t *testing.T) {
	server, hooks := mockHook(t, answering(seven))
	server.StartTLS()
	bundle := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	for _, caBundle := range []string{string(bundle), strings.ReplaceAll(string(bundle), "\n", "\r\n"), base64.StdEncoding.EncodeToString(bundle)} {
		r := portdtest.Must(hooks.ask(t.Context(), &api.WebhookPolicy{URL: server.URL, CABundle: caBundle}, lobby))(t)
		portdtest.Equal(t, "replicas", r.replicas, 7)
	}
	_, err := hooks.ask(t.Context(), &api.WebhookPolicy{URL: server.URL}, lobby)
	portdtest.Fails(t, err, nil, "certificate")

	_, err = server.Certificate().Verify(x509.VerifyOptions{CurrentTime: server.Certificate().NotAfter.Add(time.Hour)})
	portdtest.Equal(t, "an expired certificate", stableCause(err).Error(), "its certificate has expired, or is not valid yet")
}

func TestOnlyAllowedAddressesAreCalled(t *testing.T) {
	server, _ := mockHook(t, func(http.ResponseWriter, *http.Request) { t.Error("the webhook was called") })
	server.Start()
	port := server.Listener.Addr().(*net.TCPAddr).Port
	for _, allowed := range [][]string{nil, {portdtest.Loopback(port + 1)}, {fmt.Sprint("localhost:", port)}} {
		_, err := webhooks{allowed: allowed, timeout: portdtest.Patience}.ask(t.Context(), &api.WebhookPolicy{URL: server.URL}, lobby)
		portdtest.Fails(t, err, nil, portdtest.Loopback(port)+" is not allowed", "--webhook-allow")
	}
	portdtest.Equal(t, "names in either case", sameAddress("Hooks.Example:443", "hooks.example:443"), true)
	portdtest.Equal(t, "two spellings of an address", sameAddress("[::1]:80", "[0:0::1]:80"), true)
	portdtest.Equal(t, "two names", sameAddress("a.example:80", "b.example:80"), false)
}
