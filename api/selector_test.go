package api_test

import (
	"testing"

	"github.com/portd/portd/api"
)

func claimWhere(t *testing.T, expression string) *api.ClaimRequest {
	t.Helper()
	return fromJSON[api.ClaimRequest](t, `"sets":["a"],"selectors":[{"matchExpressions":[{`+expression+`}]}]`)
}

func TestExpressionsMatchAsInKubernetes(t *testing.T) {
	server := &api.Server{Set: "arena", State: api.ServerReady, Labels: api.Labels{"mode": "duel", "empty": "", api.SetLabel: "forged"}}
	for expression, want := range map[string]bool{
		`"key":"mode","operator":"in","values":["ctf","duel"]`:                 true,
		`"key":"mode","operator":"In","values":["Duel"]`:                       false,
		`"key":"empty","operator":"In","values":[""]`:                          true,
		`"key":"absent","operator":"In","values":[""]`:                         false,
		`"key":"mode","operator":"NotIn","values":["duel"]`:                    false,
		`"key":"mode","operator":"NotIn","values":["ctf"]`:                     true,
		`"key":"absent","operator":"NotIn","values":[""]`:                      true,
		`"key":"empty","operator":"Exists"`:                                    true,
		`"key":"absent","operator":"Exists"`:                                   false,
		`"key":"empty","operator":"DoesNotExist"`:                              false,
		`"key":"absent","operator":"doesnotexist","values":[]`:                 true,
		`"key":"agones.dev/fleet","operator":"In","values":["arena"]`:          true,
		`"key":"agones.dev/gameserverset","operator":"In","values":["forged"]`: false,
	} {
		claim := claimWhere(t, expression)
		checkFault(t, claim.Normalize(), "")
		if got := claim.Selectors[0].Matches(server); got != want {
			t.Errorf("%s: got %t", expression, got)
		}
	}
}

func TestRulesOfExpressionsAndClaimOptions(t *testing.T) {
	const path = "selectors[0].matchExpressions"
	claim := func(fields string) *api.ClaimRequest { return fromJSON[api.ClaimRequest](t, `"sets":["a"],`+fields) }
	with := func(expressions ...api.Expression) *api.ClaimRequest {
		return &api.ClaimRequest{Sets: []string{"a"}, Selectors: []api.Selector{{MatchExpressions: expressions}}}
	}
	faults{
		{path + "[0].operator", claimWhere(t, `"key":"a"`)},
		{path + "[0].operator", claimWhere(t, `"key":"a","operator":"Gt","values":["1"]`)},
		{path + "[0].key", claimWhere(t, `"operator":"Exists"`)},
		{path + "[0].values", claimWhere(t, `"key":"a","operator":"NotIn"`)},
		{path + "[0].values", claimWhere(t, `"key":"a","operator":"Exists","values":["b"]`)},
		{path + "[0].values", with(api.Expression{Key: "a", Operator: api.In, Values: make([]string, api.MaxExpressionValues+1)})},
		{path, with(make([]api.Expression, api.MaxExpressions+1)...)},
		{"", claim(`"wait":"5m","confirmWithin":"1s","maxDuration":"1h","scheduling":"distributed"`)},
		{"wait", claim(`"wait":"301s"`)},
		{"confirmWithin", claim(`"confirmWithin":"-1s"`)},
		{"maxDuration", claim(`"maxDuration":"-1s"`)},
		{"scheduling", claim(`"scheduling":"Spread"`)},
		{"priorities[0].type", claim(`"priorities":[{"key":"k"}]`)},
		{"annotations", claim(`"annotations":{"a":"` + text(64<<10) + `"}`)},
	}.check(t)
}
