package manifest

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

const (
	plainYAML = `kind: Range
name: voice
ports: 7000
cooldown: 30s
---
kind: Node
name: n1
labels: {build: 1.10, gpu: true, face: "😀/"}
capacity: 010
`
	rangeJSON = `{"kind":"Range","name":"voice","ports":"7000","cooldown":"30s"}`
	nodeJSON  = "{\n\t" + `"kind":"Node","name":"n1","labels":{"build":"1.10","gpu":"true","face":"\ud83d\ude00\/"},"capacity":10,"sets":null}`
)

func TestSpellingsOfOneManifest(t *testing.T) {
	want := []object{
		&rangeObject{api.Range{Name: "voice", Ports: "7000", Cooldown: api.Duration(30 * time.Second)}},
		&nodeObject{Node: api.Node{Name: "n1", Ready: new(true), Capacity: new(10), Labels: api.Labels{"build": "1.10", "gpu": "true", "face": "😀/"}}},
	}
	for name, text := range map[string]string{
		"YAML":               plainYAML,
		"from Windows":       "\uFEFF" + strings.ReplaceAll(plainYAML, "\n", "\r\n"),
		"empty documents":    "# ports\n---\n---\n" + plainYAML + "---\n# the end\n",
		"letter case":        strings.NewReplacer("Range", "RANGE", "Node", "node", "n1", "N1").Replace(plainYAML),
		"a list of ports":    strings.Replace(plainYAML, "7000", "[7000, 7000-7000]", 1),
		"merged keys":        strings.Replace(plainYAML, "build: 1.10", "<<: &common {build: 1.10}", 1),
		"read-only fields":   plainYAML + "version: '7'\nstatus: {ready: true, ranges: {default: {size: 3}}}\n",
		"a JSON stream":      "\uFEFF" + rangeJSON + "\r\n" + nodeJSON,
		"CR":                 strings.ReplaceAll(plainYAML, "\n", "\r"),
		"merged in order":    strings.Replace(plainYAML, "build: 1.10", "<<: [{<<: {build: 1}, build: 1.10}, {build: 2, gpu: false}]", 1),
		"JSON with tabs":     "\t[\n\t" + rangeJSON + ",\n\t" + strings.NewReplacer(`\ud83d\ude00\/`, "😀/", ":", ":\t").Replace(nodeJSON) + "\n]\n",
		"JSON files, joined": "[" + rangeJSON + "]\n\n" + nodeJSON + "\n",
		"a JSON list":        "[" + rangeJSON + "," + nodeJSON + "]",
	} {
		var m Manifest
		err := m.Read("f", strings.NewReader(text))
		var got []object
		for _, d := range m.documents {
			got = append(got, d.object)
		}
		if diff := cmp.Diff(want, got, cmpopts.IgnoreUnexported(nodeObject{})); err != nil || diff != "" {
			t.Errorf("%s: error %v (-want +got):\n%s", name, err, diff)
		}
	}
}

func TestErrorsNameFileDocumentAndField(t *testing.T) {
	const placement = "kind: Placement\nname: p\n"
	const autoscaler = "kind: Autoscaler\nname: a\npolicy: "
	for text, says := range map[string]string{
		"name: x":                                 "kind must be one of [Range Team Node Placement Set Autoscaler Service]",
		"kind: Flet":                              `"Flet"`,
		"just text":                               "must be an object",
		"kind: Node":                              "name is required",
		"kind: Node\nname: n\nname: m":            `repeats the key "name" of line 12, at line 13`,
		"kind: Node\nname: n\ncordoned: maybe":    "cordoned must be true or false",
		"kind: Node\nname: n\nlabels: {a: }":      "labels.a has no value",
		"kind: Node\nname: n\nlabels: &a {a: *a}": "an alias within its own anchor",
		"kind: Node\n<<: {name: a, name: b}":      `repeats the key "name"`,
		"kind: Node\n<<: [1]":                     "can merge only objects",
		"kind: Node\n{a: 1}: b":                   "has a list or an object as a key",
		"kind: Node\nname: N1":                    "repeats node/n1, of f.yaml: document 2",
		"kind: Range\nname: r\nports: [[1]]":      "ports[0] must be a single value",
		"kind: Range\nname: r\nports: [1, x]":     "ports is not a port list",
		"kind: Range\nname: r\ncooldown: 1d":      "for a day, write 24h",
		"kind: Node\nlabels:\n  a:\u00a0b":        `labels must be an object of KEY: VALUE, and is "a:\u00a0b"`,
		"kind: Node\n\u00a0name: n":               `"\u00a0name" is not a field`,
		"kind: Range\nname: r\nports: 9-1":        "ports is not a port list",
		"kind: Node\n\tname: n":                   "yaml: line",
		placement:                                 "ports is required",
		placement + "ports: 80":                   "ports must be a list",
		placement + "ports: [{}, {hostport: 1}]":  "ports[1].hostport is not a field",
		placement + "ports: [{hostPort: 1.5}]":    "ports[0].hostPort must be a whole number",
		placement + "ports: [{count: 0}]":         "ports[0].count must be from 1",
		placement + "ports: [{protocol: ICMP}]":   "ports[0].protocol",
		placement + "ports: [{}]\nttl: 30":        "ttl is not valid",

		"kind: Set\nname: s\ntemplate: {ports: [{protocol: ICMP}]}":        "template.ports[0].protocol",
		autoscaler + "{type: Buffer, buffer: {bufferSize: 1.5}}":           "policy.buffer.bufferSize must be a whole number or",
		autoscaler + "{type: Schedule, schedule: {between: {end: soon}}}":  "policy.schedule.between.end is not valid",
		autoscaler + "&p {type: Schedule, schedule: {policy: *p}}":         "is nested too deeply",
		autoscaler + "{type: Chain, chain: &c [{chain: *c}, {chain: *c}]}": "is nested too deeply",

		autoscaler + "{type: Schedule, schedule: {activePeriod: {startCron: daily}, policy: {type: Webhook, webhook: {url: 'http://a'}}}}": "policy.schedule.activePeriod.startCron",
	} {
		err := new(Manifest).Read("f.yaml", strings.NewReader(plainYAML+"---\n"+text))
		if err == nil || !strings.HasPrefix(err.Error(), "f.yaml: document 3") || !strings.Contains(err.Error(), says) {
			t.Errorf("%q: got %v, want an error in document 3 with %s", text, err, says)
		}
	}
}

func TestPolicyOfAnAutoscaler(t *testing.T) {
	var m Manifest
	err := m.Read("f", strings.NewReader(`kind: Autoscaler
name: lobby
policy:
  type: Chain
  chain:
    - id: launch
      type: Schedule
      schedule:
        between: {start: 2027-01-02T15:00:00Z}
        policy: {type: Buffer, buffer: {bufferSize: 20%, minReplicas: 1, maxReplicas: 9}}
    - {type: Buffer, buffer: {bufferSize: 2, maxReplicas: 9}}
`))
	if err != nil {
		t.Fatal(err)
	}
	buffer := func(size api.BufferSize, least int) api.Policy {
		return api.Policy{Type: api.PolicyBuffer, Buffer: &api.BufferPolicy{BufferSize: size, MinReplicas: least, MaxReplicas: 9}}
	}
	want := []api.ChainEntry{
		{ID: "launch", Policy: api.Policy{Type: api.PolicySchedule, Schedule: &api.SchedulePolicy{
			Between: api.Between{Start: time.Date(2027, 1, 2, 15, 0, 0, 0, time.UTC)}, Policy: buffer(api.BufferSize{Value: 20, Percent: true}, 1),
		}}},
		{ID: "1", Policy: buffer(api.BufferSize{Value: 2}, 0)},
	}
	if diff := cmp.Diff(want, m.documents[0].object.(*autoscalerObject).Policy.Chain); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestAliasesCannotMultiplyWithoutEnd(t *testing.T) {
	chain := "[{}]"
	for level := range 10 {
		chain = fmt.Sprintf("[&e%d {chain: %s}%s]", level, chain, strings.Repeat(fmt.Sprintf(", *e%d", level), 20))
	}
	err := new(Manifest).Read("f", strings.NewReader("kind: Autoscaler\nname: a\npolicy: {chain: "+chain+"}"))
	if err == nil || !strings.Contains(err.Error(), "aliases") {
		t.Errorf("got %v", err)
	}
}

func TestSizeLimit(t *testing.T) {
	err := new(Manifest).Read("f", strings.NewReader(plainYAML+strings.Repeat("\n", MaxBytes)))
	if err == nil || !strings.Contains(err.Error(), "16 MiB") {
		t.Errorf("got %v", err)
	}
}

func TestAStringKeepsItsText(t *testing.T) {
	for written, want := range map[string]string{
		"\"a\u0085b \u2028 c \u2029\"": "a\u0085b \u2028 c \u2029",
		`"\uD83D\uDE00 \/ \" \t"`:      "😀 / \" \t",
		`"\\ud83d\\ude00 \\/ \\\/"`:    `\ud83d\ude00 \/ \/`,
		`"}\n{ }{"`:                    "}\n{ }{",
		// Single quotes make the file YAML, in which these are no escapes.
		`'\ud83d\ude00 \/ \\'`: `\ud83d\ude00 \/ \\`,
	} {
		var m Manifest
		portdtest.NoError(t, m.Read("f", strings.NewReader(`{"kind": "Service", "name": "s", "ports": [{"port": 80}], "annotations": {"k": `+written+`}}`)))
		portdtest.Equal(t, written, m.documents[0].object.(*serviceObject).Annotations["k"], want)
	}
}

func TestAMistakeInAJSONStreamHasItsLine(t *testing.T) {
	err := new(Manifest).Read("f", strings.NewReader(nodeJSON+"\r\n\r\n"+rangeJSON+"\n{}"))
	portdtest.Fails(t, err, nil, "f: document 3 (line 5)")
}

func TestAnotherEncodingIsRefusedWithItsLine(t *testing.T) {
	portdtest.Fails(t, new(Manifest).Read("f", strings.NewReader("kind: Node\n# caf\xe9\nname: n\n")), nil, "f is not UTF-8 text at line 2")
}

func TestASyntaxErrorShowsItsLine(t *testing.T) {
	const above = "# 1\n# 2\n# 3\n# 4\n"
	for text, line := range map[string]string{
		"```yaml\nkind: Node\nname: n\n```\n":                "line 1: \"```yaml\"",
		above + "kind: Node\nlabels:\n\ta: b\n":              `line 7: "\ta: b"`,
		above + "kind: Node\rname: n\r\tcordoned: true\r":    `line 7: "\tcordoned: true"`,
		above + "kind:\u00a0Node\r\nname: n\r\n":             `line 5: "kind:\u00a0Node"`,
		above + "kind: Node\nname:\u00a0n\ncordoned: true\n": `line 6: "name:\u00a0n"`,
		"// a node\n{\n\"kind\": \"Node\"\n}\n":              `line 1: "// a node"`,
	} {
		portdtest.Fails(t, new(Manifest).Read("f", strings.NewReader(text)), nil, "\n  "+line)
	}
	err := new(Manifest).Read("f", strings.NewReader(above+"kind: *none"))
	portdtest.Equal(t, "an error without a line", fmt.Sprint(err), "f: document 1: yaml: unknown anchor 'none' referenced")
}

func TestPortListsAndLongListsOfValues(t *testing.T) {
	portdtest.Equal(t, "the objects",
		objectsIn(t, "[{kind: Range, name: r, ports: [7000-7100, 7200]}, {kind: Node, name: n, reserved: [22, 80-81]}]"),
		objectsIn(t, "[{kind: Range, name: r, ports: '7000-7100,7200'}, {kind: Node, name: n, reserved: '22,80-81'}]"))
	var values strings.Builder
	for i := range 2000 {
		fmt.Fprintf(&values, "%d, ", i)
	}
	m := read(t, "{kind: Set, name: s, template: {lists: {l: {capacity: 2000, values: ["+values.String()+"]}}}}")
	portdtest.Equal(t, "the values", len(m.documents[0].object.(*setObject).Template.Lists["l"].Values), 2000)
}

func TestATimeMayHaveASpaceButNeedsItsOffset(t *testing.T) {
	const text = "kind: Autoscaler\nname: a\npolicy:\n  type: Schedule\n  schedule:\n" +
		"    policy: {type: Buffer, buffer: {bufferSize: 1, maxReplicas: 2}}\n    between:\n      start: 2040-01-02 15:00:00"
	var m Manifest
	portdtest.NoError(t, m.Read("f", strings.NewReader(text+"+01:00")))
	start := m.documents[0].object.(*autoscalerObject).Policy.Schedule.Between.Start
	portdtest.Equal(t, "the start", start.UTC().Format(time.RFC3339), "2040-01-02T14:00:00Z")
	portdtest.Fails(t, new(Manifest).Read("f", strings.NewReader(text)), nil, "must be an RFC 3339 time")
}

func FuzzRead(f *testing.F) {
	f.Add(plainYAML)
	f.Add("kind: List\nitems:\n- {kind: Fleet, metadata: {name: f}, spec: {template: {}}}\n- {apiVersion: v1, kind: Service, spec: {ports: [{port: 1}]}}")
	f.Add(rangeJSON + nodeJSON)
	f.Add("- &a {kind: Placement, name: p, ports: [&p {count: 2}, *p], serial: 1}\n- *a")
	f.Fuzz(func(t *testing.T, text string) {
		var m Manifest
		if err := m.Read("f", strings.NewReader(text)); err != nil && !strings.HasPrefix(err.Error(), "f ") && !strings.HasPrefix(err.Error(), "f: document ") {
			t.Errorf("the error names no file: %v", err)
		}
	})
}
