package sets

import (
	"fmt"
	"strings"
	"testing"

	"github.com/portd/portd/api"
)

// joined returns count entries, of a format that may use their number.
func joined(count int, format string) string {
	entries := make([]string, count)
	for i := range entries {
		entries[i] = strings.ReplaceAll(format, "#", fmt.Sprint(i))
	}
	return strings.Join(entries, ",")
}

func TestBadInputNamesItsFieldAndChangesNothing(t *testing.T) {
	f := serve(t, "n1")
	server := pathOf(f.warm("lobby", 1)[0])
	before := f.text("GET", "/v1/sets", "")
	const many = 20000
	both := [][2]string{
		{"", ``}, {"", `[]`}, {"", `{"labels":`},
		{"labels.a", `{"labels":{"a":1}}`},
		{"counters", `{"counters":[]}`},
		{"counters", `{"counters":{"":{}}}`},
		{"counters", `{"counters":{` + joined(many, `"#":{}`) + `}}`},
		{"counters.c", `{"counters":{"c":1}}`},
		{"counters.c", `{"counters":{"c":null}}`},
		{"counters.c", `{"counters":{"c":{},"c":{}}}`},
		{"counters.c.count", `{"counters":{"c":{"count":9223372036854775808}}}`},
		{"counters.c.count", `{"counters":{"c":{"count":1.5}}}`},
		{"counters.c.count", `{"counters":{"c":{"count":1001}}}`},
		{"counters.c.action", `{"counters":{"c":{"amount":1}}}`},
		{"lists", `{"lists":{` + joined(many, `"#":{}`) + `}}`},
		{"lists.l.values", `{"lists":{"l":{"values":[]}}}`},
		{"lists.l.capacity", `{"lists":{"l":{"capacity":1001}}}`},
		{"lists.l.addValues", `{"lists":{"l":{"addValues":"a"}}}`},
		{"lists.l.addValues[1]", `{"lists":{"l":{"addValues":["a",null]}}}`},
		{"lists.l.deleteValues", `{"lists":{"l":{"deleteValues":[` + joined(many, `"#"`) + `]}}}`},
		{"lists", `{"lists":{"l":{"addValues":[` + joined(100, `"#`+strings.Repeat("v", 4000)+`"`) + `]}}}`},
	}
	for _, test := range both {
		f.refuses(api.ErrInvalid, test[0], "POST", server, test[1])
		f.refuses(api.ErrInvalid, test[0], "POST", "/v1/claim", strings.Replace(test[1], "{", `{"sets":["lobby"],`, 1))
	}

	for request, tests := range map[[2]string][][2]string{
		{"POST", server}: {
			{"state", `{"state":"Starting"}`}, {"state", `{"state":"Done"}`}, {"State", `{"State":"Ready"}`}, {"ifVersion", `{"ifVersion":7}`},
			{"reserveFor", `{"reserveFor":"1s"}`}, {"reserveFor", `{"state":"Reserved","reserveFor":30}`}, {"players.count", `{"players":{"count":-1}}`},
		},
		{"POST", "/v1/claim"}: {
			{"sets", `{}`}, {"sets", `{"sets":[]}`}, {"sets", `{"sets":"lobby"}`}, {"set", `{"set":"lobby"}`}, {"sets[1]", `{"sets":["lobby","a b"]}`},
			{"sets", `{"sets":[` + joined(many, `"s#"`) + `]}`},
			{"id", `{"sets":["lobby"],"id":"a\nb"}`},
			{"selectors", `{"sets":["lobby"],"selectors":[` + joined(many, `{}`) + `]}`},
			{"selectors[0]", `{"sets":["lobby"],"selectors":[null]}`},
			{"selectors[0].gameServerState", `{"sets":["lobby"],"selectors":[{"gameServerState":"Reserved"}]}`},
			{"selectors[0].counters", `{"sets":["lobby"],"selectors":[{"counters":{` + joined(many, `"#":{}`) + `}}]}`},
		},
		{"PUT", "/v1/sets/new"}: {
			{"name", `{"name":"other","template":{}}`}, {"replicas", `{"replicas":-1,"template":{}}`}, {"replicas", `{"replicas":"3"}`},
			{"stopGrace", `{"stopGrace":30}`}, {"scheduling", `{"scheduling":"Spread"}`}, {"template.spec", `{"template":{"spec":{}}}`},
			{"priorities", `{"priorities":[` + joined(many, `{}`) + `]}`},
			{"template.ports", `{"template":{"ports":[` + joined(many, `{}`) + `]}}`},
			{"template.ports[0].range", `{"template":{"ports":[{"range":"unknown"}]}}`},
			{"template.ports[1].name", `{"template":{"ports":[{"name":"a"},{"name":"a"}]}}`},
			{"template.counters", `{"template":{"counters":{` + joined(many, `"#":{}`) + `}}}`},
			{"template.lists.l.values[0]", `{"template":{"lists":{"l":{"values":[null]}}}}`},
		},
		{"PATCH", "/v1/sets/lobby"}: {{"replica", `{"replica":null}`}, {"replicas", `{"replicas":-1}`}, {"limits.maxDelete", `{"limits":{"maxDelete":-1}}`}},

		{"PUT", "/v1/sets/a%2Fb"}:                  {{"name", `{"template":{}}`}},
		{"GET", "/v1/sets/lobby/servers/a%20b"}:    {{"server"}},
		{"GET", "/v1/sets/lobby/servers?state=Up"}: {{"state"}},
		{"GET", "/v1/sets/lobby/servers?node="}:    {{"node"}},
		{"GET", "/v1/sets/lobby/servers?label=a"}:  {{"label"}},
		{"GET", "/v1/sets/lobby/servers?cursor=a"}: {{"cursor"}},
		{"DELETE", "/v1/sets/lobby?force=please"}:  {{"force"}},
		{"POST", "/v1/allocate"}:                   {{"id", `{"node":"n1","id":"set/lobby/mine","ports":[]}`}},
	} {
		for _, test := range tests {
			f.refuses(api.ErrInvalid, test[0], request[0], request[1], test[1])
		}
	}
	f.refuses(api.ErrMethodNotAllowed, "", "DELETE", server, "")
	equal(t, "the sets", f.text("GET", "/v1/sets", ""), before)
}

func TestTheLargestSetIsServed(t *testing.T) {
	f := serve(t, "n1")
	name, padding := strings.Repeat("s", api.MaxNameBytes), strings.Repeat("k", api.MaxNameBytes-3)
	f.warm(name, 1, fmt.Sprintf(`"template":{"ports":[%s],"counters":{%s},"lists":{"l":{"values":[%s]}}}`,
		joined(api.MaxPorts, `{}`), joined(api.MaxKeys, `"#":{}`), joined(api.DefaultCapacity, `"#`+padding+`"`)))
	s := f.claim(fmt.Sprintf(`{"sets":[%q],"id":%[1]q}`, name))
	equal(t, "its ports, counters and values", []int{len(s.Ports), len(s.Counters), len(s.Lists["l"].Values)}, []int{64, 1000, 1000})
	f.report(s, `{"state":"Shutdown"}`)
	f.free(s)
	f.awaitRemoved(s)
}
