package api_test

import (
	"testing"

	"github.com/portd/portd/api"
)

func TestClaimBecomesCanonical(t *testing.T) {
	checkNormalized(t,
		fromJSON[api.ClaimRequest](t, `"sets":["New","old","new"],"id":"Match","selectors":[{"gameServerState":"allocated"},{}],"counters":{"K":{"action":"decrement"}}`),
		&api.ClaimRequest{
			Sets: []string{"new", "old"}, ID: "Match",
			Selectors: []api.Selector{{GameServerState: api.ServerAllocated}, {GameServerState: api.ServerReady}},
			Counters:  map[string]api.CounterChange{"K": {Action: api.Decrement, Amount: new(int64(1))}},
		})
}

func TestClaimRules(t *testing.T) {
	claim := func(fields string) *api.ClaimRequest { return fromJSON[api.ClaimRequest](t, `"sets":["a"],`+fields) }
	selector := func(fields string) *api.ClaimRequest { return claim(`"selectors":[{},{` + fields + `}]`) }
	faults{
		{"sets", &api.ClaimRequest{}},
		{"sets", &api.ClaimRequest{Sets: make([]string, api.MaxClaimSets+1)}},
		{"sets[1]", &api.ClaimRequest{Sets: []string{"a", "b/c"}}},
		{"id", claim(`"id":"` + text(254) + `"`)},
		{"selectors", &api.ClaimRequest{Sets: []string{"a"}, Selectors: make([]api.Selector, api.MaxSelectors+1)}},
		{"selectors[1].gameServerState", selector(`"gameServerState":"Reserved"`)},
		{"selectors[1].matchLabels", selector(`"matchLabels":{"":""}`)},
		{"", selector(`"counters":{"k":{"minCount":5,"maxCount":0}}`)},
		{"selectors[1].counters.k.maxCount", selector(`"counters":{"k":{"minCount":5,"maxCount":4}}`)},
		{"selectors[1].counters.k.minAvailable", selector(`"counters":{"k":{"minAvailable":-1}}`)},
		{"selectors[1].lists.k.maxAvailable", selector(`"lists":{"k":{"maxAvailable":-1}}`)},
		{"counters.k.count", claim(`"counters":{"k":{"count":-1}}`)},
	}.check(t)
}

func TestSelectorBoundsAreInclusive(t *testing.T) {
	server := fromJSON[api.Server](t, `"state":"Ready","labels":{"a":"1","b":"2"},"counters":{"c":{"count":3,"capacity":10}},"lists":{"l":{"capacity":5,"values":["x"]}}`)
	for fields, want := range map[string]bool{
		``:                              true,
		`"gameServerState":"Allocated"`: false,
		`"matchLabels":{"a":"1"}`:       true,
		`"matchLabels":{"a":"2"}`:       false,
		`"counters":{"c":{"minCount":3,"maxCount":3,"minAvailable":7,"maxAvailable":7}}`: true,
		`"counters":{"c":{"minCount":1,"maxCount":0}}`:                                   true,
		`"counters":{"c":{"minCount":4}}`:                                                false,
		`"counters":{"c":{"maxCount":2}}`:                                                false,
		`"counters":{"c":{"minAvailable":8}}`:                                            false,
		`"counters":{"c":{"maxAvailable":6}}`:                                            false,
		`"counters":{"l":{}}`:                                                            false,
		`"lists":{"l":{"containsValue":"x","minAvailable":4,"maxAvailable":4}}`:          true,
		`"lists":{"l":{"containsValue":"X"}}`:                                            false,
		`"lists":{"l":{"minAvailable":5}}`:                                               false,
		`"lists":{"l":{"maxAvailable":3}}`:                                               false,
		`"lists":{"c":{}}`:                                                               false,
	} {
		claim := fromJSON[api.ClaimRequest](t, `"sets":["a"],"selectors":[{`+fields+`}]`)
		checkFault(t, claim.Normalize(), "")
		if got := claim.Selectors[0].Matches(server); got != want {
			t.Errorf("{%s} matches: %t, want %t", fields, got, want)
		}
	}
}
