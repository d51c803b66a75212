package cli

import (
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func TestSpellingsOfOneSelector(t *testing.T) {
	want := api.Selector{
		GameServerState: api.ServerAllocated, MatchLabels: api.Labels{"game.io/mode": "a=b", "state": "tx"},
		Counters: map[string]api.CounterSelector{"v1.rooms": {MinCount: 1, MaxAvailable: 4}},
		Lists:    map[string]api.ListSelector{"players": {ContainsValue: "p7", MinAvailable: 2}},
	}
	for _, text := range []string{
		"state=Allocated, game.io/mode=a=b,labels.state=tx,counters.v1.rooms.minCount=1,counters.v1.rooms.MAXAVAILABLE=4," +
			"lists.players.containsValue=p7,lists.players.minAvailable=2",
		`{"gameServerState":"Allocated","matchLabels":{"game.io/mode":"a=b","state":"tx"},` +
			`"counters":{"v1.rooms":{"minCount":1,"maxAvailable":4}},"lists":{"players":{"containsValue":"p7","minAvailable":2}}}`,
	} {
		var got selectorsFlag
		portdtest.NoError(t, got.Set(text))
		portdtest.Equal(t, text, got, selectorsFlag{want})
	}
}

func TestKubernetesSpellingOfASelector(t *testing.T) {
	var got selectorsFlag
	portdtest.NoError(t, got.Set("mode in (duel, ctf),tier notin(beta), a != b,agones.dev/fleet,!labels.state,c == d,e=,f=(g"))
	portdtest.Equal(t, "the labels", got[0].MatchLabels, api.Labels{"c": "d", "e": "", "f": "(g"})
	portdtest.Equal(t, "the expressions", got[0].MatchExpressions, []api.Expression{
		{Key: "mode", Operator: api.In, Values: []string{"duel", "ctf"}},
		{Key: "tier", Operator: api.NotIn, Values: []string{"beta"}},
		{Key: "a", Operator: api.NotIn, Values: []string{"b"}},
		{Key: "agones.dev/fleet", Operator: api.Exists},
		{Key: "state", Operator: api.DoesNotExist},
	})
}

func TestPriorityFlags(t *testing.T) {
	var got prioritiesFlag
	portdtest.NoError(t, got.Set("counters.v1.rooms"))
	portdtest.NoError(t, got.Set("lists.players=Descending"))
	portdtest.Equal(t, "the priorities", got, prioritiesFlag{{Type: api.ByCounter, Key: "v1.rooms"}, {Type: api.ByList, Key: "players", Order: api.Descending}})
	portdtest.Fails(t, got.Set("players"), nil, "lists.KEY")
}

func TestMistakesInASelector(t *testing.T) {
	for text, says := range map[string]string{
		"":                           "no condition",
		"a,,b":                       "no condition",
		"mode in (a":                 "no condition",
		"mode in (a) b":              "no condition",
		"counters.rooms.minCount>=1": "no condition",
		"!mode=a":                    "no condition",
		"state!=Ready":               "only with =",
		"lists.players":              "only with =",
		"mode=a,mode=b":              "twice",
		"counters.rooms=1":           "no condition",
		"lists.players.minCount=1":   "no condition",
		"counters.rooms.minCount=x":  "whole number",
		`{"matchLabel":{}}`:          "matchLabel",
	} {
		portdtest.Fails(t, new(selectorsFlag).Set(text), nil, says)
	}
}

func TestCounterFlags(t *testing.T) {
	var got countersFlag
	for _, text := range []string{"a=3", "b=+3", "c=-3"} {
		portdtest.NoError(t, got.Set(text))
	}
	three := new(int64(3))
	portdtest.Equal(t, "the changes", got, countersFlag{"a": {Count: three}, "b": {Action: api.Increment, Amount: three}, "c": {Action: api.Decrement, Amount: three}})
	portdtest.Fails(t, got.Set("a=1"), nil, "twice")
	portdtest.Fails(t, got.Set("d="), nil, "whole number")
}
