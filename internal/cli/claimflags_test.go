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

func TestMistakesInASelector(t *testing.T) {
	for text, says := range map[string]string{
		"":                          "KEY=VALUE",
		"mode":                      "KEY=VALUE",
		"mode=a,mode=b":             "twice",
		"counters.rooms=1":          "no condition",
		"lists.players.minCount=1":  "no condition",
		"counters.rooms.minCount=x": "whole number",
		`{"matchLabel":{}}`:         "matchLabel",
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
