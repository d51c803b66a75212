package e2e

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

// serveUnchanging returns a cluster where n1 has the lease "held" on port 7000,
// and fails the test if its leases or ranges have changed by the end.
func serveUnchanging(t *testing.T) *portdtest.Member {
	t.Helper()
	m := serve(t)
	must(m.Allocate("n1", "held", dynamic))(t)
	leases, ranges := must(m.LeasePage(""))(t), must(m.RangePage(""))(t)
	t.Cleanup(func() {
		equal(t, "leases", must(m.LeasePage(""))(t), leases)
		equal(t, "ranges", must(m.RangePage(""))(t), ranges)
		equal(t, "the next pick", hostPorts(t, m, "n1", "next", dynamic), []int{7001})
	})
	return m
}

// badBody is a body, and the field that its error must name.
type badBody struct{ body, field string }

func refusesAll(t *testing.T, m *portdtest.Member, method, path string, bodies []badBody) {
	t.Helper()
	for _, bad := range bodies {
		t.Run(fmt.Sprintf("%s %s %.80s", method, path, bad.body), func(t *testing.T) {
			refused(t, must(m.Send(method, path, bad.body))(t).Err(), invalid(bad.field))
		})
	}
}

func repeated(item string, n int) string { return strings.TrimSuffix(strings.Repeat(item+",", n), ",") }

func TestBrokenJSON(t *testing.T) {
	m := serveUnchanging(t)
	const deep = 200_000
	for _, route := range []string{
		"POST /v1/allocate", "POST /v1/free", "POST /v1/batch", "POST /v1/renew", "POST /v1/sync", "POST /v1/fit",
		"PUT /v1/ranges/default", "PATCH /v1/ranges/default", "PUT /v1/nodes/n1", "PATCH /v1/nodes/n1", "PUT /v1/placements/p",
	} {
		method, path, _ := strings.Cut(route, " ")
		refusesAll(t, m, method, path, []badBody{
			{``, ""}, {`null`, ""}, {`[]`, ""}, {`{`, ""}, {`{,}`, ""}, {`{}{}`, ""}, {`{'a':1}`, ""},
			{`node=n1&id=a`, ""},
			{"{\"\xff\":1}", ""},
			{"{\x00}\x00", ""},
			{strings.Repeat("[", deep), ""},
			{`{"extra":1}`, "extra"},
		})
	}
	refusesAll(t, m, "POST", "/v1/allocate", []badBody{
		{`{"ports":` + strings.Repeat("[", deep), "ports[0]"},
		{`{"labels":` + strings.Repeat(`{"a":`, deep), ""},
		{`{"ports":[` + repeated("{}", 100) + "," + strings.Repeat("[", deep), "ports[100]"},
		{`{"ports":[` + repeated("{}", 200) + "," + strings.Repeat("[", deep), ""}, // so far in, it is only skipped
	})
}

func TestBadAllocate(t *testing.T) {
	m := serveUnchanging(t)
	with := func(field string) string { return `{"node":"n1","id":"a","ports":[{}],` + field + `}` }
	var manyLabels []string
	for i := range api.MaxLabels + 1 {
		manyLabels = append(manyLabels, fmt.Sprintf(`"k%d":""`, i))
	}
	tooLong := strings.Repeat("x", 254)
	refusesAll(t, m, "POST", "/v1/allocate", []badBody{
		{`{"id":"a","ports":[]}`, "node"},
		{`{"node":1,"id":"a","ports":[]}`, "node"},
		{`{"node":"-n1","id":"a","ports":[]}`, "node"},
		{`{"node":"n 1","id":"a","ports":[]}`, "node"},
		{`{"node":"` + tooLong + `","id":"a","ports":[]}`, "node"},
		{`{"Node":"n1","id":"a","ports":[]}`, "Node"},
		{`{"node":"n1","ports":[]}`, "id"},
		{`{"node":"n1","id":"a\n","ports":[]}`, "id"},
		{`{"node":"n1","id":"placement/a","ports":[]}`, "id"},
		{`{"node":"n1","id":"set/a","ports":[]}`, "id"},
		{`{"node":"n1","id":"` + tooLong + `","ports":[]}`, "id"},
		{`{"node":"n1","id":"a"}`, "ports"},
		{`{"node":"n1","id":"a","ports":null}`, "ports"},
		{`{"node":"n1","id":"a","ports":{}}`, "ports"},
		{`{"node":"n1","id":"a","ports":[` + repeated("{}", 65) + `]}`, "ports"},
		{`{"node":"n1","id":"a","ports":[` + repeated("{}", 100_000) + `]}`, "ports"},
		{with(`"id":"b"`), "id"},
		{with(`"ports":[]`), "ports"},
		{with(`"ttl":30`), "ttl"},
		{with(`"ttl":"30"`), "ttl"},
		{with(`"ttl":"0s"`), "ttl"},
		{with(`"ttl":"999ms"`), "ttl"},
		{with(`"wait":"-1s"`), "wait"},
		{with(`"wait":"5m1s"`), "wait"},
		{with(`"labels":["a"]`), "labels"},
		{with(`"labels":{"a":1}`), "labels.a"},
		{with(`"labels":{"a":null}`), "labels.a"},
		{with(`"labels":{"a":"1","a":"2"}`), "labels.a"},
		{with(`"labels":{"a":"` + strings.Repeat("x", 4096) + `"}`), "labels"},
		{with(`"labels":{` + strings.Join(manyLabels, ",") + `}`), "labels"},
	})
}

func TestBadPortEntry(t *testing.T) {
	m := serveUnchanging(t)
	entries := []badBody{
		{`null`, ""},
		{`80`, ""},
		{`{"port":80}`, ".port"},
		{`{"hostPort":80,"hostPort":81}`, ".hostPort"},
		{`{"hostPort":"80"}`, ".hostPort"},
		{`{"hostPort":80.5}`, ".hostPort"},
		{`{"hostPort":-1}`, ".hostPort"},
		{`{"hostPort":65536}`, ".hostPort"},
		{`{"hostPort":4294967376}`, ".hostPort"},
		{`{"hostPort":0,"portPolicy":"Static"}`, ".hostPort"},
		{`{"hostPort":80,"portPolicy":"Dynamic"}`, ".hostPort"},
		{`{"hostPort":80,"portPolicy":"Passthrough"}`, ".hostPort"},
		{`{"hostPort":6999,"count":2}`, ".hostPort"},
		{`{"containerPort":-1}`, ".containerPort"},
		{`{"containerPort":65536}`, ".containerPort"},
		{`{"containerPort":80,"portPolicy":"Passthrough"}`, ".containerPort"},
		{`{"count":0}`, ".count"},
		{`{"count":-1}`, ".count"},
		{`{"count":9223372036854775807}`, ".count"},
		{`{"count":99999999999999999999}`, ".count"},
		{`{"count":2,"hostPort":65535}`, ".count"},
		{`{"align":0}`, ".align"},
		{`{"protocol":"ICMP"}`, ".protocol"},
		{`{"protocol":6}`, ".protocol"},
		{`{"portPolicy":"Random"}`, ".portPolicy"},
		{`{"hostIP":"localhost"}`, ".hostIP"},
		{`{"range":"unknown"}`, ".range"},
		{`{"name":"first"}`, ".name"},
	}
	// The first entry conflicts with a lease, and invalid must come before that.
	for i, entry := range entries {
		entries[i] = badBody{`{"ports":[{"name":"first","hostPort":7000},` + entry.body + `],"node":"n1","id":"a"}`, "ports[1]" + entry.field}
	}
	refusesAll(t, m, "POST", "/v1/allocate", entries)
}

func TestBadFree(t *testing.T) {
	refusesAll(t, serveUnchanging(t), "POST", "/v1/free", []badBody{
		{`{"id":"held"}`, "node"},
		{`{"node":"n1"}`, "id"},
		{`{"node":"n1","id":"held","serial":"1"}`, "serial"},
		{`{"node":"n1","id":"held","serial":-1}`, "serial"},
		{`{"node":"n1","id":"held","busy":"yes"}`, "busy"},
	})
}

func TestBadBatch(t *testing.T) {
	const free = `{"free":{"node":"n1","id":"held"}}`
	after := func(op string) string { return `{"ops":[` + free + "," + op + `]}` }
	refusesAll(t, serveUnchanging(t), "POST", "/v1/batch", []badBody{
		{`{}`, "ops"},
		{`{"ops":` + free + `}`, "ops"},
		{`{"ops":[` + repeated(free, 1001) + `]}`, "ops"},
		{after(`null`), "ops[1]"},
		{after(`{"renew":{}}`), "ops[1].renew"},
		{after(`{"allocate":{"wait":1}}`), "ops[1].allocate.wait"},
		{after(`{"allocate":{"ttl":"soon"}}`), "ops[1].allocate.ttl"},
		{after(`{"allocate":{"ports":[{"count":"2"}]}}`), "ops[1].allocate.ports[0].count"},
		{after(`{"free":{"busy":1}}`), "ops[1].free.busy"},
	})
}

func TestBadRange(t *testing.T) {
	m := serveUnchanging(t)
	for _, method := range []string{"PUT", "PATCH"} {
		refusesAll(t, m, method, "/v1/ranges/default", []badBody{
			{`{"ports":null}`, "ports"},
			{`{"ports":""}`, "ports"},
			{`{"ports":80}`, "ports"},
			{`{"ports":"0"}`, "ports"},
			{`{"ports":"-1"}`, "ports"},
			{`{"ports":"1-65536"}`, "ports"},
			{`{"ports":"9-1"}`, "ports"},
			{`{"ports":"1,,2"}`, "ports"},
			{`{"ports":"` + repeated("1", 257) + `"}`, "ports"},
			{`{"ports":"1","ports":"2"}`, "ports"},
			{`{"ports":"1","name":"other"}`, "name"},
			{`{"ports":"1","cooldown":"-1s"}`, "cooldown"},
		})
	}
}

func TestBadURL(t *testing.T) {
	m := serveUnchanging(t)
	for route, field := range map[string]string{
		"GET /v1/leases?nodes=n1":              "nodes",
		"GET /v1/leases?node=":                 "node",
		"GET /v1/leases?node=a&node=b":         "node",
		"GET /v1/leases?id=":                   "id",
		"GET /v1/leases?port=0":                "port",
		"GET /v1/leases?label=app":             "label",
		"GET /v1/leases?limit=0":               "limit",
		"GET /v1/leases?limit=many":            "limit",
		"GET /v1/leases?cursor=n1":             "cursor",
		"GET /v1/leases?stale=maybe":           "stale",
		"GET /v1/leases?after=1&wait=6m":       "wait",
		"GET /v1/ranges/default?wait=30":       "wait",
		"GET /v1/nodes/n1/ports/0":             "port",
		"GET /v1/nodes/n1/ports/-1":            "port",
		"GET /v1/nodes/n1/ports/65536":         "port",
		"GET /v1/nodes/a%2Fb/ports/80":         "name",
		"DELETE /v1/ranges/default%20":         "name",
		"DELETE /v1/ranges/default?dryRun=yes": "dryRun",
	} {
		method, path, _ := strings.Cut(route, " ")
		refusesAll(t, m, method, path, []badBody{{"", field}})
	}
}

func TestBodyLimit(t *testing.T) {
	m := serveUnchanging(t)
	padded := func(id string, size int) string {
		body := `{"node":"n1","id":"` + id + `"}`
		return body + strings.Repeat(" ", size-len(body))
	}
	answers(t, m, "POST", "/v1/free", padded("missing", 4<<20), `{"freed":false}`)

	for name, test := range map[string]struct {
		body   io.Reader
		expect string
	}{
		"one byte over":       {body: strings.NewReader(padded("held", 4<<20+1))},
		"still being sent":    {body: strings.NewReader(padded("held", 16<<20))},
		"chunked":             {body: io.MultiReader(strings.NewReader(padded("held", 5<<20)))},
		"after 100, Continue": {body: strings.NewReader(padded("held", 5<<20)), expect: "100-continue"},
	} {
		t.Run(name, func(t *testing.T) {
			request := must(http.NewRequest("POST", "http://"+m.Addr+"/v1/free", test.body))(t)
			if test.expect != "" {
				request.Header.Set("Expect", test.expect)
			}
			refused(t, must(m.Do(request))(t).Err(), api.Error{Code: api.ErrTooLarge, Message: "4 MiB"})
		})
	}
}
