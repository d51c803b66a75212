package manifest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/portd/portd/internal/portdtest"
)

func TestAFleetSaysWhatToRun(t *testing.T) {
	fleet := contentOf(t, "testdata/fleet.yaml")
	portdtest.Equal(t, "the set", objectsIn(t, fleet), objectsIn(t, contentOf(t, "testdata/set.yaml")))
	portdtest.Contains(t, strings.ReplaceAll(read(t, fleet).Warning(), "spec.template.spec.template.spec.", ""),
		"set/arena: containers[0], containers[1].args, containers[1].env.KEY, containers[1].env.URL, "+
			"containers[1].resources.requests.ephemeral-storage, nodeSelector\n", "portd agent")
}

func TestBuildOfAnImage(t *testing.T) {
	for image, want := range map[string]string{
		"":                                  "",
		"arena":                             "latest",
		"registry.example:5000/arena":       "latest",
		"registry.example:5000/arena:v1.2":  "v1.2",
		"arena@sha256:0123456789abcdef":     "0123456789ab",
		"arena:v1@sha256:0123456789abcdef":  "v1",
		"arena:_nightly":                    "",
		"arena:" + strings.Repeat("a", 129): "",
	} {
		portdtest.Equal(t, image, BuildOf(image), want)
	}
	portdtest.Contains(t, read(t, fleetWithPod("containers: [{image: 'arena:_nightly'}]")).Warning(), "no valid build")
}

func fleetWithPod(spec string) string {
	return fleetHead + "spec: {template: {spec: {template: {spec: {" + spec + "}}}}}"
}

func TestMistakesInAFleet(t *testing.T) {
	doubling := "{name: V0, value: x}"
	for i := range 100 {
		doubling += fmt.Sprintf(", {name: V%d, value: $(V%d)$(V%[2]d)}", i+1, i)
	}
	for text, says := range map[string]string{
		fleetWithPod("containers: [{image: --privileged}]"):                "containers[*].image \"--privileged\" must be",
		fleetWithPod("containers: [{resources: {limits: {memory: 1GB}}}]"): "containers[*].resources.limits.memory \"1GB\"",
		fleetWithPod("containers: [{env: [{name: A, vlaue: b}]}]"):         "containers[0].env[0].vlaue is not a field",
		fleetWithPod("containers: [{env: [" + doubling + "]}]"):            "containers[*].env is over the limit",
		fleetWithPod("terminationGracePeriodSeconds: -1"):                  "terminationGracePeriodSeconds must be",
		fleetWithPod("terminationGracePeriodSeconds: 18446744074"):         "terminationGracePeriodSeconds must be",

		fleetHead + "spec: {template: {spec: {container: b, template: {spec: {containers: [{name: a}, {name: c}]}}}}}": "spec.template.spec.container \"b\" is not",
		fleetHead + "spec: {template: {spec: {health: {periodSeconds: -1}}}}":                                          "spec.template.spec.health.periodSeconds must be",
		fleetHead + "spec: {template: {}, strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 0%}}}":               "spec.strategy.rollingUpdate.maxSurge and",
	} {
		portdtest.Fails(t, new(Manifest).Read("f", strings.NewReader(text)), nil, says)
	}
}
