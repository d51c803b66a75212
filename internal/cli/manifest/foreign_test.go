package manifest

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"unicode/utf16"

	"go.yaml.in/yaml/v3"

	"github.com/portd/portd/internal/portdtest"
)

const (
	fleetHead   = "apiVersion: agones.dev/v1\nkind: Fleet\nmetadata: {name: f}\n"
	scalerHead  = "apiVersion: autoscaling.agones.dev/v1\nkind: FleetAutoscaler\nmetadata: {name: a}\n"
	serviceHead = "apiVersion: v1\nkind: Service\nmetadata: {name: s}\n"
	deployment  = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: d}\n"
)

func read(t *testing.T, text string) *Manifest {
	t.Helper()
	m := new(Manifest)
	portdtest.NoError(t, m.Read("f.yaml", strings.NewReader(text)))
	return m
}

// objectsIn returns the objects of a file as portd would be sent them.
func objectsIn(t *testing.T, text string) (objects []string) {
	t.Helper()
	for _, d := range read(t, text).documents {
		objects = append(objects, d.ref()+" "+string(portdtest.Must(json.Marshal(d.object))(t)))
	}
	return objects
}

func contentOf(t *testing.T, path string) string {
	t.Helper()
	return string(portdtest.Must(os.ReadFile(path))(t))
}

func TestSpellingsOfAForeignManifest(t *testing.T) {
	want := objectsIn(t, `
kind: Set
name: arena
replicas: 2
priorities: [{type: Counter, key: rooms}]
strategy: {}
template:
  build: "1.10"
  image: registry.example/arena:1.10
  labels: {build: "1.10"}
  ports: [{name: game, protocol: UDP, containerPort: 7654}]
  counters: {rooms: {capacity: 10}}
  lists: {players: {capacity: 1000}}
---
kind: Autoscaler
name: arena
policy:
  type: Schedule
  schedule:
    between: {start: 2040-01-02T15:00:00Z}
    policy: {type: Buffer, buffer: {bufferSize: 20%, minReplicas: 2, maxReplicas: 50}}
---
kind: Service
name: voice
type: LoadBalancer
labels: {app: voice}
ports: [{name: rtp, protocol: UDP, port: 5004, targetPort: 5004}, {name: signal, port: 443, targetPort: https, nodePort: 30443}]
`)
	clean, kubectl := contentOf(t, "../../../examples/agones.yaml"), contentOf(t, "testdata/kubectl.yaml")
	kubectl = regexp.MustCompile(`(?m)^    namespace: .*\n`).ReplaceAllString(kubectl, "")
	var list any
	portdtest.NoError(t, yaml.Unmarshal([]byte(kubectl), &list))
	var wide []byte
	for _, unit := range utf16.Encode([]rune("\uFEFF" + kubectl)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for name, text := range map[string]string{
		"clean":             clean,
		"from Windows":      "\uFEFF" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"joined with cat":   strings.ReplaceAll(clean, "---\n", "\uFEFF---\n\uFEFF"),
		"from Helm":         "---\n# Source: a.yaml\n" + strings.ReplaceAll(clean, "---\n", "---\n# Source: b.yaml\n\n--- # next\n") + "---\n",
		"anchors":           strings.NewReplacer("  labels:\n    app", "  labels: &app\n    app", "selector:\n    app: voice", "selector: *app", "protocol: UDP", "<<: {protocol: UDP, port: 1}").Replace(clean),
		"kubectl":           kubectl,
		"kubectl in JSON":   string(portdtest.Must(json.MarshalIndent(list, "", "\t"))(t)),
		"kubectl in UTF-16": string(wide),
	} {
		t.Run(name, func(t *testing.T) { portdtest.Equal(t, "the objects", objectsIn(t, text), want) })
	}
}

func TestHomeDefaultsAndLists(t *testing.T) {
	const ranges = "service.beta.kubernetes.io/load-balancer-source-ranges: '10.0.0.0/8, 10.1.0.0/16'"
	const buffer = "policy: {type: Buffer, buffer: {bufferSize: 1, maxReplicas: 2}}"
	for _, test := range []struct{ foreign, own string }{
		{serviceHead + "spec: {ports: [{port: 80}]}", "{kind: Service, name: s, type: ClusterIP, ports: [{port: 80, targetPort: 80}]}"},
		{
			"{apiVersion: v1, kind: Service, metadata: {name: s, annotations: {" + ranges + "}}}",
			"{kind: Service, name: s, type: ClusterIP, loadBalancerSourceRanges: [10.0.0.0/8, 10.1.0.0/16], annotations: {" + ranges + "}}",
		},
		{fleetHead + "spec: {template: {spec: {players: {}}}}", "{kind: Set, name: f, strategy: {}, template: {players: {initialCapacity: 0}}}"},
		{"{kind: GameServerSet, metadata: {name: f}, spec: {template: {}}}", "{kind: Set, name: f, template: {}}"},
		{
			fleetHead + "spec: {scheduling: Distributed, template: {spec: {ports: [{portPolicy: Static, hostPort: 1, protocol: TCPUDP}, {range: r, portPolicy: Passthrough}]}}}",
			"{kind: Set, name: f, strategy: {}, scheduling: Distributed, template: {ports: [{hostPort: 1, protocol: TCPUDP}, {range: r, portPolicy: Passthrough, protocol: UDP}]}}",
		},
		{scalerHead + "spec: {fleetName: f, sync: {fixedInterval: {seconds: 0}}, " + buffer + "}", "{kind: Autoscaler, name: f, " + buffer + "}"},
		{fleetHead + "spec: {template: {spec: {immutableReplicas: 1}}}", "{kind: Set, name: f, strategy: {}, template: {}}"},
		{"{kind: Fleet, metadata: {generateName: duel-}, spec: {template: {}}}", "{kind: Set, name: duel, strategy: {}, template: {}}"},
		{"{kind: Fleet, metadata: {name: f, generateName: duel-}, spec: {template: {}}}", "{kind: Set, name: f, strategy: {}, template: {}}"},
		{
			fleetHead + "spec: {unheard: null, template: {metadata: {labels: {a: null, b: c}}, spec: {counters: {rooms: }, lists: {players: ~}}}}",
			"{kind: Set, name: f, strategy: {}, template: {labels: {b: c}}}",
		},
		{
			"{kind: Fleet, metadata: {name: f, namespace: prod, labels: {a: b}, annotations: {c: d, kubectl.kubernetes.io/last-applied-configuration: e}}, spec: {template: {}}}",
			"{kind: Set, name: f, namespace: prod, labels: {a: b}, annotations: {c: d}, strategy: {}, template: {}}",
		},
		{"{kind: FleetAutoscaler, metadata: {namespace: prod}, spec: {fleetName: f, " + buffer + "}}", "{kind: Autoscaler, name: f, namespace: prod, " + buffer + "}"},
		{"{apiVersion: v1, kind: Service, metadata: {name: s, namespace: default}}", "{kind: Service, name: s, namespace: default, type: ClusterIP}"},
		{
			"{kind: GameServer, metadata: {generateName: g-, namespace: prod, labels: {a: b}, annotations: {c: d}}, spec: {container: other, template: {spec: {containers: [{image: 'g:2'}]}}}}",
			"{kind: Set, name: g, namespace: prod, replicas: 1, template: {labels: {a: b}, annotations: {c: d}, image: 'g:2', build: 2}}",
		},
		{
			"{kind: GameServer, metadata: {name: g}, spec: {ports: [{portPolicy: Dynamic, containerPort: 1, hostPort: 7001}, " +
				"{portPolicy: Passthrough, containerPort: 7002, hostPort: 7002}, {portPolicy: Static, containerPort: 3, hostPort: 7003}]}}",
			"{kind: Set, name: g, replicas: 1, template: {ports: [{protocol: UDP, containerPort: 1}, " +
				"{protocol: UDP, portPolicy: Passthrough}, {protocol: UDP, containerPort: 3, hostPort: 7003}]}}",
		},
		{"{apiVersion: v1, kind: ServiceList, items: [{metadata: {name: s}}]}", "{kind: Service, name: s, type: ClusterIP}"},
		{"{kind: List, items: [{kind: List, items: [{kind: Node, name: n}]}, {kind: List, items: []}, {kind: NodeList, items: null}]}", "{kind: Node, name: n}"},
	} {
		portdtest.Equal(t, test.foreign, objectsIn(t, test.foreign), objectsIn(t, test.own))
	}
}

func TestOneWarningNamesWhatIsLeftOut(t *testing.T) {
	m := Manifest{SkipUnknown: true}
	portdtest.NoError(t, m.Read("f.yaml", strings.NewReader(contentOf(t, "testdata/kubectl.yaml")+"---\n"+deployment)))
	portdtest.Contains(t, m.Warning(),
		"out:\n  service/voice: spec.allocateLoadBalancerNodePorts, ",
		", spec.selector\n  f.yaml: document 2 (line ", "): the whole Deployment\n",
		"service/voice selects no pods: your workload must listen on its nodePort on every node")
	portdtest.Equal(t, "the warning when all is used", read(t, plainYAML+"---\n"+serviceHead+"status: {a: b}").Warning(), "")
	portdtest.Contains(t, read(t, "kind: Fleet\nmetadata: {name: f, labels: {a: b}}\nspec: {template: {metadata: {annotations: {a: b}}, spec: {ports: [{container: c}]}}}").Warning(),
		"set/f: spec.template.spec.ports[0].container")
}

func TestWhatIsSkippedIsNamed(t *testing.T) {
	const text = `kind: List
items:
- {kind: GameServerSet, metadata: {name: f-a, ownerReferences: [{kind: Fleet, name: f, controller: true}]}, spec: {template: {}}}
- {kind: Fleet, metadata: {name: f}, spec: {template: {}}}
- {kind: GameServer, metadata: {name: f-a-1, ownerReferences: [{kind: GameServerSet, name: f-a}]}, spec: {unheard: 1}}
- {kind: GameServer, metadata: {name: lone, ownerReferences: [{kind: Match, name: m}]}, spec: {template: {spec: {hostname: a}}}}
- {apiVersion: v1, kind: Service, metadata: {name: db}, spec: {type: ExternalName, externalName: db.example}}
`
	portdtest.Equal(t, "the objects", objectsIn(t, text),
		objectsIn(t, "[{kind: Set, name: f, strategy: {}, template: {}}, {kind: Set, name: lone, replicas: 1, template: {}}]"))
	portdtest.Contains(t, read(t, text).Warning(),
		"items[0] (line 3): the whole GameServerSet f-a, as the Fleet f owns it",
		"items[2] (line 5): the whole GameServer f-a-1, as the GameServerSet f-a owns it",
		"items[4] (line 7): the whole Service db, as an ExternalName",
		"set/lone: spec.template.spec.hostname", "portd runs no pods", "set/lone is a set of one server: unlike a GameServer, that is replaced when it ends")

	m := Manifest{SkipUnknown: true}
	portdtest.NoError(t, m.Read("f", strings.NewReader(allocationHead)))
	portdtest.Contains(t, m.Warning(), "the whole GameServerAllocation, which is for portd claim -f")
}

func TestErrorsNameTheFieldAsItWasWritten(t *testing.T) {
	const scaler = scalerHead + "spec:\n  fleetName: f\n  policy: "
	const first = "{apiVersion: v1, kind: Service, metadata: {name: first, namespace: a}}"
	for _, test := range []struct{ text, says string }{
		{fleetHead, "(line 3): spec.template is required"},
		{fleetHead + "spec: {replcas: 1}", "spec.replcas is not a field"},
		{fleetHead + "spec: {replicas: -1, template: {}}", "spec.replicas must be"},
		{fleetHead + "spec: {template: {spec: {ports: [{hostPort: 1}]}}}", "spec.template.spec.ports[0].hostPort is picked by portd"},
		{fleetHead + "spec: {template: {metadata: {labels: {a=b: c}}}}", "spec.template.metadata.labels has the key"},
		{"kind: Fleet\nspec: {template: {}}", "metadata.name is required"},
		{scalerHead + "spec: {}", "spec.fleetName is required"},
		{scaler + "{type: Buffer, buffer: {bufferSize: 1}}", "spec.policy.buffer.maxReplicas must be"},
		{scaler + "{type: Webhook, webhook: {service: {name: hook}}}", "spec.policy.webhook.service cannot be used, as portd resolves no Kubernetes service; give the hook's address as url"},
		{scaler + "{type: Chain, chain: [{type: Webhook, webhook: {service: {name: hook}}}]}", "spec.policy.chain[0].webhook.service cannot be used"},
		{scaler + "{type: Wasm, wasm: {}}", "spec.policy.wasm is a policy that portd does not have"},
		{serviceHead + "spec: {type: External}", `spec.type "External" must be one of`},
		{"kind: Fleet\nmetadata: {name: f, namespace: a b}\nspec: {template: {}}", `metadata.namespace "a b" must`},
		{"kind: FleetAutoscaler\nmetadata: {namespace: a b}\nspec: {fleetName: f}", `metadata.namespace "a b" must`},
		{"kind: Fleet\nmetadata: {name: f, labels: {a=b: c}}\nspec: {template: {}}", "): metadata.labels has the key"},
		{"kind: GameServer\nmetadata: {name: g, labels: {a=b: c}}", "): metadata.labels has the key"},
		{"kind: GameServer\nmetadata: {name: g}\nspec: {ports: [{hostPort: 1}]}", "): spec.ports[0].hostPort is picked by portd"},
		{"kind: GameServer\nmetadata: {name: g}\nspec: {template: {spec: {containers: [{image: -a}]}}}", "): spec.template.spec.containers[*].image"},
		{allocationHead, "give the file to portd claim -f"},
		{serviceHead + "spec: {ports: [{port: 80, targetPort: 1.5}]}", "spec.ports[0].targetPort must be the name"},
		{serviceHead + "spec: {ports: [{port: 80}, {port: 80}]}", "spec.ports[1].port 80/TCP"},
		{strings.Replace(first, ": a}", ": b}", 1), "metadata.name repeats service/first, of f.yaml: document 1 (line 1); namespaces scope nothing"},
		{"kind: Service\nmetadata: {name: s}", "apiVersion must be v1"},
		{"apiVersion: serving.knative.dev/v1\nkind: Service", `apiVersion "serving.knative.dev/v1" is not one`},
		{"apiVersion: fleet.example/v1\nkind: Fleet", "--skip-unknown"},
		{deployment, `kind "Deployment" of "apps/v1"`},
		{"kind: List", "items must be a list"},
		{"kind: List\nitems:\n- {kind: Node, name: n}\n- {kind: Node}", ", items[1] (line 6): name is required"},
		{"kind: List\nitems: [{name: n}]", ", items[0] (line 4): kind must be one of"},
	} {
		portdtest.Fails(t, new(Manifest).Read("f.yaml", strings.NewReader(first+"\n---\n"+test.text)), nil, "f.yaml: document 2", test.says)
	}
}

// Each of these stays within the limits in any one document, or is in a part that is not read.
func TestLimitsHoldForAWholeFile(t *testing.T) {
	var bomb strings.Builder
	bomb.WriteString("a0: &a0 x")
	for level := 1; level <= 6; level++ {
		fmt.Fprintf(&bomb, ", a%d: &a%[1]d [%s]", level, strings.Repeat(fmt.Sprintf("*a%d, ", level-1), 9))
	}
	holding := func(status string) string {
		return "- &s {apiVersion: v1, kind: Service, metadata: {name: s}, status: " + status + "}\n"
	}
	for says, text := range map[string]string{
		"2000000 values": holding("{"+bomb.String()+"}") + strings.Repeat("- *s\n", 1000),
		"16 MiB":         holding(strings.Repeat("a", 1<<20)) + strings.Repeat("- *s\n", 1000),
		"past 64 levels": holding(strings.Repeat("[", 70) + strings.Repeat("]", 70)),
		"max depth":      strings.Repeat("[", 1<<16),
	} {
		portdtest.Fails(t, new(Manifest).Read("f", strings.NewReader(text)), nil, "f: document ", says)
	}
	portdtest.Fails(t, new(Manifest).Read("f", strings.NewReader("["+strings.Repeat("1,", MaxValues)+"1]")), nil, "f is over the limit of 2000000 values")
}
