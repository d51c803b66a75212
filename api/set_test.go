package api_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"testing"
	"time"

	"github.com/portd/portd/api"
)

// fromJSON takes the fields of a value, without the braces.
func fromJSON[T any](t *testing.T, fields string) *T {
	t.Helper()
	value := new(T)
	if err := json.Unmarshal([]byte("{"+fields+"}"), value); err != nil {
		t.Fatal(err)
	}
	return value
}

func keyed[V any](count int) map[string]V {
	entries := map[string]V{}
	for i := range count {
		entries[strconv.Itoa(i)] = *new(V)
	}
	return entries
}

// longValues returns values of the greatest length, which hold that many bytes in all.
func longValues(bytes int) (values []string) {
	for i := range bytes / api.MaxLabelBytes {
		values = append(values, fmt.Sprintf("%0*d", api.MaxLabelBytes, i))
	}
	return values
}

func TestSetBecomesCanonical(t *testing.T) {
	thousand := new(int64(1000))
	checkNormalized(t, fromJSON[api.Set](t, `"name":"Lobby","priorities":[{"type":"list","key":"Guests"}],
		"template":{"ports":[{}],"players":{},"counters":{"Rooms":{"count":2},"none":{"capacity":0}},"lists":{"l":{"values":["b","a","b"]}}},
		"uid":"u","deleting":true,"status":{"replicas":3},"events":[{}],"version":"7"`,
	), &api.Set{
		Name: "lobby", Scheduling: api.Packed, Priorities: []api.Priority{{Type: api.ByList, Key: "Guests", Order: api.Ascending}},
		StopGrace: new(api.Duration(30 * time.Second)), StartTimeout: api.Duration(5 * time.Minute),
		Limits: api.SetLimits{MaxCreate: 64, MaxInFlight: 5000, MaxDelete: 64},
		Template: &api.Template{
			Ports: ports{anyPort}, Players: &api.TemplatePlayers{InitialCapacity: thousand},
			Counters: map[string]api.TemplateCounter{"Rooms": {Count: 2, Capacity: thousand}, "none": {Capacity: new(int64(0))}},
			Lists:    map[string]api.TemplateList{"l": {Capacity: thousand, Values: []string{"b", "a"}}},
		},
	})
}

func TestSetRules(t *testing.T) {
	set := func(fields string) *api.Set { return fromJSON[api.Set](t, `"name":"a",`+fields) }
	template := func(fields string) *api.Set { return set(`"template":{` + fields + `}`) }
	with := func(template api.Template) *api.Set { return &api.Set{Name: "a", Template: &template} }
	faults{
		{"name", &api.Set{}},
		{"", set(`"replicas":0,"stopGrace":"0s"`)},
		{"replicas", set(`"replicas":-1`)},
		{"replicas", set(`"replicas":2147483648`)},
		{"scheduling", set(`"scheduling":"Spread"`)},
		{"nodeSelector", &api.Set{Name: "a", NodeSelector: badLabels}},
		{"priorities", &api.Set{Name: "a", Priorities: make([]api.Priority, api.MaxPriorities+1)}},
		{"priorities[0].type", set(`"priorities":[{"key":"k"}]`)},
		{"priorities[1].key", set(`"priorities":[{"type":"List","key":"k"},{"type":"List"}]`)},
		{"priorities[0].order", set(`"priorities":[{"type":"List","key":"k","order":"Up"}]`)},
		{"stopGrace", set(`"stopGrace":"-1s"`)},
		{"startTimeout", set(`"startTimeout":"100000h"`)},
		{"limits.maxCreate", set(`"limits":{"maxCreate":-1}`)},
		{"limits.maxInFlight", set(`"limits":{"maxInFlight":-1}`)},
		{"limits.maxDelete", set(`"limits":{"maxDelete":-1}`)},
		{"template.labels", with(api.Template{Labels: badLabels})},
		{"template.ports[0].protocol", template(`"ports":[{"protocol":"QUIC"}]`)},
		{"template.players.initialCapacity", template(`"players":{"initialCapacity":-1}`)},
		{"template.counters", template(`"counters":{"":{}}`)},
		{"template.counters", template(`"counters":{"a\n":{}}`)},
		{"", with(api.Template{Counters: keyed[api.TemplateCounter](api.MaxKeys)})},
		{"template.counters", with(api.Template{Counters: keyed[api.TemplateCounter](api.MaxKeys + 1)})},
		{"template.counters.k.count", template(`"counters":{"k":{"count":1001}}`)},
		{"template.counters.k.count", template(`"counters":{"k":{"count":-1}}`)},
		{"template.counters.k.capacity", template(`"counters":{"k":{"capacity":-1}}`)},
		{"template.lists.k.capacity", template(`"lists":{"k":{"capacity":-1}}`)},
		{"", template(`"lists":{"k":{"capacity":1,"values":["a","a"]}}`)},
		{"template.lists.k.values", template(`"lists":{"k":{"capacity":1,"values":["a","b"]}}`)},
		{"template.lists.k.values[1]", template(`"lists":{"k":{"values":["a","\u0000"]}}`)},
		{"", with(api.Template{Lists: map[string]api.TemplateList{"k": {Values: longValues(api.MaxListBytes)}}})},
		{"template.lists", with(api.Template{Lists: map[string]api.TemplateList{"k": {Values: longValues(api.MaxListBytes)}, "l": {Values: []string{"a"}}}})},
	}.check(t)
}

func TestServerChangeRules(t *testing.T) {
	change := func(fields string) *api.ServerChange { return fromJSON[api.ServerChange](t, fields) }
	faults{
		{"", change(``)},
		{"", change(`"state":"reserved","reserveFor":"1s"`)},
		{"state", change(`"state":"Pending"`)},
		{"state", change(`"state":"Starting"`)},
		{"reserveFor", change(`"state":"Ready","reserveFor":"1s"`)},
		{"reserveFor", change(`"state":"Reserved","reserveFor":"-1s"`)},
		{"labels", &api.ServerChange{Labels: badLabels}},
		{"players.count", change(`"players":{"count":-1}`)},
		{"players.capacity", change(`"players":{"capacity":-1}`)},
		{"counters.k.action", change(`"counters":{"k":{"amount":1}}`)},
		{"counters.k.action", change(`"counters":{"k":{"action":"Double"}}`)},
		{"counters.k.amount", change(`"counters":{"k":{"action":"Increment","amount":-1}}`)},
		{"lists.k.capacity", change(`"lists":{"k":{"capacity":-1}}`)},
		{"lists.k.deleteValues[0]", change(`"lists":{"k":{"deleteValues":["\t"]}}`)},
		{"lists.k.addValues", &api.ServerChange{Lists: map[string]api.ListChange{"k": {AddValues: make([]string, api.MaxValues+1)}}}},
		{"state", &api.ServerFilter{State: "Busy"}},
		{"node", &api.ServerFilter{Node: "a b"}},
	}.check(t)
}

func TestEdit(t *testing.T) {
	const original = `"labels":{"a":"1"},"players":{"count":4,"capacity":8},"counters":{"c":{"count":5,"capacity":10}},"lists":{"l":{"capacity":3,"values":["x","y"]}}`
	for fields, changed := range map[string]string{
		`"labels":{"a":"2","b":""}`:                                        `"labels":{"a":"2","b":""}`,
		`"removeLabels":["a","absent"]`:                                    `"labels":null`,
		`"annotations":{"a":"two\nlines"}`:                                 `"annotations":{"a":"two\nlines"}`,
		`"players":{"count":8}`:                                            `"players":{"count":8}`,
		`"players":{"capacity":2}`:                                         `"players":{"count":2,"capacity":2}`,
		`"counters":{"c":{"action":"increment"}}`:                          `"counters":{"c":{"count":6,"capacity":10}}`,
		`"counters":{"c":{"action":"Increment","amount":0}}`:               ``,
		`"counters":{"c":{"action":"Decrement","amount":6}}`:               `"counters":{"c":{"count":0,"capacity":10}}`,
		`"counters":{"c":{"action":"Increment","amount":7,"capacity":12}}`: `"counters":{"c":{"count":12,"capacity":12}}`,
		`"counters":{"c":{"action":"Decrement","capacity":3}}`:             `"counters":{"c":{"count":2,"capacity":3}}`,
		`"counters":{"c":{"count":20,"capacity":20}}`:                      `"counters":{"c":{"count":20,"capacity":20}}`,
		`"counters":{"new":{"count":1}}`:                                   `"counters":{"new":{"count":1,"capacity":1000}}`,
		`"lists":{"l":{"addValues":["y","z","z"]}}`:                        `"lists":{"l":{"capacity":3,"values":["x","y","z"]}}`,
		`"lists":{"l":{"capacity":4,"addValues":["z","w"]}}`:               `"lists":{"l":{"capacity":4,"values":["x","y","z","w"]}}`,
		`"lists":{"l":{"capacity":1}}`:                                     `"lists":{"l":{"capacity":1,"values":["x"]}}`,
		`"lists":{"l":{"deleteValues":["x","q"],"addValues":["z","w"]}}`:   `"lists":{"l":{"capacity":3,"values":["y","z","w"]}}`,
		`"lists":{"new":{}}`:                                               `"lists":{"new":{"capacity":1000,"values":[]}}`,

		fmt.Sprintf(`"counters":{"c":{"capacity":%d,"action":"Increment","amount":%d}}`, math.MaxInt64, math.MaxInt64-5): fmt.Sprintf(`"counters":{"c":{"count":%d,"capacity":%[1]d}}`, math.MaxInt64),
	} {
		t.Run(fields, func(t *testing.T) {
			server, want, change := fromJSON[api.Server](t, original), fromJSON[api.Server](t, original), fromJSON[api.ServerChange](t, fields)
			checkFault(t, json.Unmarshal([]byte("{"+changed+"}"), want), "")
			checkFault(t, change.Normalize(), "")
			got, err := server.Edit(change)
			checkFault(t, err, "")
			same(t, &got, want)
			same(t, server, fromJSON[api.Server](t, original))
		})
	}
}

func TestEditRefusesWhatTheServerCannotHold(t *testing.T) {
	full := api.Server{
		Labels: keyed[string](api.MaxLabels), Players: &api.Counter{Capacity: 8}, Counters: keyed[api.Counter](api.MaxKeys),
		Lists: map[string]api.ValueList{"l": {Capacity: 1000, Values: longValues(api.MaxListBytes)}},
	}
	for fields, field := range map[string]string{
		`"labels":{"0":"other"}`:            "",
		`"labels":{"new":""}`:               "labels",
		`"players":{"count":9}`:             "players.count",
		`"counters":{"0":{"count":1}}`:      "counters.0.count",
		`"counters":{"new":{}}`:             "counters",
		`"lists":{"m":{"addValues":["a"]}}`: "lists",
	} {
		_, err := full.Edit(fromJSON[api.ServerChange](t, fields))
		checkFault(t, err, field)
	}
}

func TestEditDropsNoPlayerInSilence(t *testing.T) {
	server := fromJSON[api.Server](t, `"counters":{"c":{"count":5,"capacity":10}},"lists":{"l":{"capacity":3,"values":["x","y"]}}`)
	for fields, field := range map[string]string{
		`"counters":{"c":{"action":"Increment","amount":6}}`:                   "counters.c.amount",
		`"counters":{"c":{"action":"Increment","capacity":5}}`:                 "counters.c.amount",
		`"counters":{"c":{"action":"Increment","amount":9223372036854775807}}`: "counters.c.amount",
		`"lists":{"l":{"addValues":["y","z","w"]}}`:                            "lists.l.addValues",
	} {
		change := fromJSON[api.ServerChange](t, fields)
		checkFault(t, change.Normalize(), "")
		if _, err := server.Edit(change); !errors.Is(err, api.ErrConflict) || api.AsError(err).Field != field {
			t.Errorf("%s: got %v, want a conflict in %s", fields, err, field)
		}
	}
}
