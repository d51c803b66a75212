package api_test

import (
	"strings"
	"testing"

	"github.com/portd/portd/api"
)

func TestRulesOfAReportOfAnEnd(t *testing.T) {
	change := func(fields string) *api.ServerChange { return fromJSON[api.ServerChange](t, fields) }
	faults{
		{"", change(`"state":"Unhealthy","reason":"crashed","message":"a\nb","exitCode":139,"output":"\u001b[0m"`)},
		{"", change(`"exitCode":0`)},
		{"state", change(`"state":"Ready","reason":"Crashed"`)},
		{"state", change(`"state":"Allocated","exitCode":0`)},
		{"reason", change(`"state":"Shutdown","reason":"Bored"`)},
		{"reason", change(`"state":"Shutdown","reason":"NoNodeFits"`)},
		{"message", &api.ServerChange{Message: text(api.MaxMessageBytes + 1)}},
		{"exitCode", change(`"exitCode":2147483648`)},
		{"uptime", change(`"uptime":"-1s"`)},
		{"limitsNotEnforced", &api.ServerChange{LimitsNotEnforced: text(api.MaxMessageBytes + 1)}},
	}.check(t)
}

func TestLongOutputKeepsItsLastWholeCharacters(t *testing.T) {
	checkNormalized(t, &api.ServerChange{Output: strings.Repeat("é", api.MaxOutputBytes) + "!"},
		&api.ServerChange{Output: strings.Repeat("é", api.MaxOutputBytes/2-1) + "!"})
}

func TestEditsOfLabelsAndAnnotations(t *testing.T) {
	server := api.Server{Labels: api.Labels{"a": "1", "b": "2"}, Annotations: map[string]string{"long": text(60 << 10)}}
	edited, err := server.Edit(&api.ServerChange{RemoveLabels: []string{"a", "absent"}, Labels: api.Labels{"c": "3"}, RemoveAnnotations: []string{"long"}})
	checkFault(t, err, "")
	same(t, edited, api.Server{Labels: api.Labels{"b": "2", "c": "3"}})
	same(t, server.Labels, api.Labels{"a": "1", "b": "2"})

	more := api.ServerChange{Annotations: map[string]string{"more": text(5 << 10)}}
	_, err = server.Edit(&more)
	checkFault(t, err, "annotations")
	more.RemoveAnnotations = []string{"long"}
	_, err = server.Edit(&more)
	checkFault(t, err, "")
}

func TestAHeartbeatNamesItsSets(t *testing.T) {
	checkNormalized(t, &api.HeartbeatRequest{Sets: []string{"Arena"}}, &api.HeartbeatRequest{Sets: []string{"arena"}})
	checkFault(t, (&api.HeartbeatRequest{Sets: []string{"a", "b,c"}}).Normalize(), "sets[1]")
}
