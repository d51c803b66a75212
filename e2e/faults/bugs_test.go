package faults

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

// message is a request to the API.
type message struct{ method, target, body string }

// bug answers a request in place of a member. It may forward it any number of times.
type bug func(m message, forward func(message) portdtest.Response) portdtest.Response

// newBuggyProxy returns the client of a proxy, which has a bug in the requests whose method and path begin with route.
func newBuggyProxy(t *testing.T, member *portdtest.Client, route string, b bug) *portdtest.Client {
	forward := func(m message) portdtest.Response {
		response, err := member.Send(m.method, m.target, m.body)
		if err != nil {
			t.Errorf("the proxy cannot reach the member: %v", err)
			return unavailable
		}
		return response
	}
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, err := io.ReadAll(request.Body)
		if err != nil {
			return // the client has hung up
		}
		serve := forwarded
		if strings.HasPrefix(request.Method+" "+request.URL.Path, route) {
			serve = b
		}
		response := serve(message{request.Method, request.RequestURI, string(body)}, forward)
		w.WriteHeader(response.Status)
		_, _ = io.WriteString(w, response.Body)
	}))
	t.Cleanup(proxy.Close)
	return portdtest.NewClient(t, proxy.Listener.Addr().String())
}

var unavailable = portdtest.Response{Status: http.StatusServiceUnavailable, Body: `{"error":{"code":"unavailable","message":"planted"}}`}

func forwarded(m message, forward func(message) portdtest.Response) portdtest.Response {
	return forward(m)
}

// retried loses the first answer, and sends the request again.
func retried(m message, forward func(message) portdtest.Response) portdtest.Response {
	forward(m)
	return forward(m)
}

// refusedAfterwards says of a request that was applied that it certainly was not.
func refusedAfterwards(m message, forward func(message) portdtest.Response) portdtest.Response {
	forward(m)
	return unavailable
}

func answeredWith(body string) bug {
	return func(message, func(message) portdtest.Response) portdtest.Response {
		return portdtest.Response{Status: http.StatusOK, Body: body}
	}
}

// cached gives each request the answer to the one before it.
func cached() bug {
	var mu sync.Mutex
	latest := map[message]portdtest.Response{}
	return func(m message, forward func(message) portdtest.Response) portdtest.Response {
		fresh := forward(m)
		mu.Lock()
		defer mu.Unlock()
		stale, found := latest[m]
		latest[m] = fresh
		if found {
			return stale
		}
		return fresh
	}
}

// replacingMatches stops a set's Allocated servers when the set is changed.
func replacingMatches(m message, forward func(message) portdtest.Response) portdtest.Response {
	var claimed api.List[api.Server]
	if err := json.Unmarshal([]byte(forward(message{http.MethodGet, m.target + "/servers?state=Allocated", ""}).Body), &claimed); err != nil {
		panic(err)
	}
	for _, s := range claimed.Items {
		forward(message{http.MethodPost, serverPath(s.Set, s.Name), `{"state":"Shutdown","reason":"Replaced"}`})
	}
	return forward(m)
}

var withIDForEachList = edited(func(body fields) {
	if id, given := body["id"]; given {
		body["id"] = fmt.Appendf(nil, `"%x"`, sha256.Sum256(slices.Concat(id, body["sets"])))
	}
}, forwarded)

type fields map[string]json.RawMessage

func without(field string, next bug) bug {
	return edited(func(body fields) { delete(body, field) }, next)
}

func with(field, value string) bug {
	return edited(func(body fields) { body[field] = json.RawMessage(value) }, forwarded)
}

func edited(edit func(fields), next bug) bug {
	return func(m message, forward func(message) portdtest.Response) portdtest.Response {
		var body fields
		if err := json.Unmarshal([]byte(m.body), &body); err != nil {
			panic(err)
		}
		edit(body)
		encoded, err := json.Marshal(body)
		if err != nil {
			panic(err)
		}
		m.body = string(encoded)
		return next(m, forward)
	}
}
