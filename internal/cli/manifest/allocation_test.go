package manifest

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

const allocationHead = "apiVersion: allocation.agones.dev/v1\nkind: GameServerAllocation\n"

func TestAnAllocationBecomesAClaim(t *testing.T) {
	const ready = `"gameServerState":"Ready"`
	for text, claim := range map[string]string{
		contentOf(t, "testdata/allocation.yaml"): `{"selectors":[
			{"matchLabels":{"agones.dev/fleet":"arena"},"gameServerState":"Allocated","counters":{"rooms":{"minAvailable":1}},"lists":{"players":{"containsValue":"host"}}},
			{"matchExpressions":[{"key":"tier","operator":"In","values":["gold","silver"]}],` + ready + `}],
			"scheduling":"Distributed","priorities":[{"type":"Counter","key":"rooms","order":"Descending"}],
			"labels":{"mode":"duel"},"annotations":{"map":"old harbour"},
			"counters":{"rooms":{"action":"Increment","amount":2}},"lists":{"players":{"addValues":["guest"],"capacity":8}}}`,
		allocationHead: `{"selectors":[{` + ready + `}]}`,
		allocationHead + "spec: {required: {matchLabels: {a: r}}, preferred: [{matchLabels: {a: p}}]}": `{"selectors":[
			{"matchLabels":{"a":"p"},` + ready + `},{"matchLabels":{"a":"r"},` + ready + `}]}`,
		allocationHead + "spec: {preferred: [{matchLabels: {a: p}}]}":                                  `{"selectors":[{"matchLabels":{"a":"p"},` + ready + `},{` + ready + `}]}`,
		allocationHead + "spec: {required: {matchLabels: {a: r}}, selectors: [{matchLabels: {a: s}}]}": `{"selectors":[{"matchLabels":{"a":"s"},` + ready + `}]}`,
		deployment + "---\n" + allocationHead + "spec: {selectors: [{players: {minAvailable: 0}}]}":    `{"selectors":[{` + ready + `}]}`,
	} {
		var want api.ClaimRequest
		portdtest.NoError(t, json.Unmarshal([]byte(claim), &want))
		portdtest.Equal(t, text, portdtest.Must(ReadAllocation("f", strings.NewReader(text)))(t), Allocation{Claim: want})
	}
	got := portdtest.Must(ReadAllocation("f", strings.NewReader(allocationHead+"spec: {multiClusterSetting: {enabled: true}, required: {players: {maxAvailable: 9}}}")))(t)
	portdtest.Contains(t, got.Warning, "leaves them out: spec.multiClusterSetting, spec.required.players.maxAvailable")
}

func TestMistakesInAnAllocation(t *testing.T) {
	for spec, says := range map[string]string{
		"{selector: []}": "f: document 1 (line 1): spec.selector is not a field",
		"{selectors: [{}, {gameServerState: Starting}]}":           "spec.selectors[1].gameServerState",
		"{preferred: [{}], required: {gameServerState: Starting}}": "spec.required.gameServerState",
		"{preferred: [{gameServerState: Starting}]}":               "spec.preferred[0].gameServerState",
		"{required: {players: {minAvailable: 2}}}":                 "spec.required.players is a condition that portd does not have",
		"{metadata: {labels: {a=b: c}}}":                           "spec.metadata.labels has the key",
		"{counters: {rooms: {amount: 1}}}":                         "spec.counters.rooms.action is required",
		"{}\n---\n" + allocationHead:                               "document 2 (line 5): this is a second GameServerAllocation",
	} {
		_, err := ReadAllocation("f", strings.NewReader(allocationHead+"spec: "+spec))
		portdtest.Fails(t, err, nil, says)
	}
	_, err := ReadAllocation("f", strings.NewReader(fleetHead))
	portdtest.Fails(t, err, nil, "f has no GameServerAllocation")
}
