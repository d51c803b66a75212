package api_test

import (
	"strings"
	"testing"

	"github.com/portd/portd/api"
)

func setWith(template api.Template) *api.Set { return &api.Set{Name: "a", Template: &template} }

func templateOf(t *testing.T, fields string) *api.Set {
	t.Helper()
	return setWith(*fromJSON[api.Template](t, fields))
}

func TestABuildOrImageIsOneHarmlessWord(t *testing.T) {
	for _, word := range []string{"-rf", ".", "..", "../a", "/a", "_a", "a b", "a\n", "a\x00", "a;b", "$(a)", "a`b`", "{game}", "a*", `a\b`, "a=b", "é"} {
		checkFault(t, setWith(api.Template{Build: word}).Normalize(), "template.build")
		checkFault(t, setWith(api.Template{Image: word}).Normalize(), "template.image")
	}
	faults{
		{"", setWith(api.Template{Build: "1.4.2-RC_1", Image: "registry.example:5000/a_b/c-d:1.4@sha256:0f"})},
		{"", setWith(api.Template{Build: text(128), Image: text(512)})},
		{"template.build", setWith(api.Template{Build: text(129)})},
		{"template.build", setWith(api.Template{Build: "a/b"})},
		{"template.build", setWith(api.Template{Build: "a:b"})},
		{"template.image", setWith(api.Template{Image: text(513)})},
		{"template.image", setWith(api.Template{Image: "a/../../b"})},
		{"template.image", setWith(api.Template{Image: "a/.."})},
	}.check(t)
}

func TestEnvAndAnnotationRules(t *testing.T) {
	env := func(name, value string) *api.Set { return setWith(api.Template{Env: map[string]string{name: value}}) }
	annotation := func(key, value string) *api.Set {
		return setWith(api.Template{Annotations: map[string]string{key: value}})
	}
	faults{
		{"", env("_a.b-C1", "any\ntext; $(at all)")},
		{"", env("A", "")},
		{"", env("A", text(64<<10-1))},
		{"template.env", env("A", text(64<<10))},
		{"template.env", env("", "a")},
		{"template.env", env("A=B", "a")},
		{"template.env", env("1A", "a")},
		{"template.env", env("A\n", "a")},
		{"template.env.A", env("A", "a\x00b")},
		{"template.env.A", env("A", api.Hidden)},
		{"", annotation("a", "\n"+text(64<<10-2))},
		{"template.annotations", annotation("a", text(64<<10))},
		{"template.annotations", annotation("", "a")},
	}.check(t)
}

func TestHealthBecomesCanonical(t *testing.T) {
	for given, want := range map[string]api.Health{
		``: {InitialDelaySeconds: new(5), PeriodSeconds: 5, FailureThreshold: 3},
		`"initialDelaySeconds":0,"http":{"port":"admin"}`: {
			InitialDelaySeconds: new(0), PeriodSeconds: 5, FailureThreshold: 3, HTTP: &api.HTTPProbe{Port: "admin", Path: "/"},
		},
		// Without the slash, this would name another host when put after an address.
		`"periodSeconds":1,"failureThreshold":1,"http":{"port":"admin","path":"@example.com"}`: {
			InitialDelaySeconds: new(5), PeriodSeconds: 1, FailureThreshold: 1, HTTP: &api.HTTPProbe{Port: "admin", Path: "/@example.com"},
		},
	} {
		set := templateOf(t, `"ports":[{"name":"admin"}],"health":{`+given+`}`)
		checkFault(t, set.Normalize(), "")
		same(t, *set.Template.Health, want)
	}
}

func TestHealthRules(t *testing.T) {
	const ports = `"ports":[{},{"name":"game","protocol":"tcpudp"},{"name":"admin"},{"name":"inner","portPolicy":"none"}]`
	for given, field := range map[string]string{
		`"tcp":{"port":"game"}`:                             "",
		`"tcp":{"port":"game-tcp"}`:                         "",
		`"udp":{"port":"game-udp","sendHex":"FFff01"}`:      "",
		`"udp":{"port":"game","send":"` + text(1024) + `"}`: "",
		`"http":{"port":"admin","path":"/health?deep=1"}`:   "",
		`"tcp":{}`:                                             "tcp.port",
		`"tcp":{"port":"22"}`:                                  "tcp.port",
		`"tcp":{"port":"admin-tcp"}`:                           "tcp.port",
		`"tcp":{"port":"inner"}`:                               "tcp.port",
		`"http":{"port":"nothing"}`:                            "http.port",
		`"udp":{"port":"nothing"}`:                             "udp.port",
		`"tcp":{"port":"game"},"http":{"port":"admin"}`:        "http",
		`"tcp":{"port":"game"},"udp":{"port":"game"}`:          "udp",
		`"http":{"port":"admin"},"udp":{"port":"game"}`:        "udp",
		`"http":{"port":"admin","path":"/a b"}`:                "http.path",
		`"http":{"port":"admin","path":"/a\r\nHost:b"}`:        "http.path",
		`"http":{"port":"admin","path":"/%zz"}`:                "http.path",
		`"http":{"port":"admin","path":"/` + text(1024) + `"}`: "http.path",
		`"udp":{"port":"game","send":"a","sendHex":"00"}`:      "udp.sendHex",
		`"udp":{"port":"game","sendHex":"0"}`:                  "udp.sendHex",
		`"udp":{"port":"game","sendHex":"` + text(2050) + `"}`: "udp.sendHex",
		`"udp":{"port":"game","send":"` + text(1025) + `"}`:    "udp.send",
		`"initialDelaySeconds":-1`:                             "initialDelaySeconds",
		`"periodSeconds":-1`:                                   "periodSeconds",
		`"periodSeconds":86401`:                                "periodSeconds",
		`"failureThreshold":-1`:                                "failureThreshold",
	} {
		if field != "" {
			field = "template.health." + field
		}
		t.Run(given[:min(len(given), 60)], func(t *testing.T) {
			checkFault(t, templateOf(t, ports+`,"health":{`+given+`}`).Normalize(), field)
		})
	}
}

func TestAmountsOfQuantities(t *testing.T) {
	for given, want := range map[string]api.Amounts{
		`"cpu":"500m","memory":"512Mi"`: {MilliCPU: 500, MemoryBytes: 512 << 20},
		`"cpu":1.5,"memory":1e9`:        {MilliCPU: 1500, MemoryBytes: 1e9},
		`"cpu":".1","memory":"1.5Gi"`:   {MilliCPU: 100, MemoryBytes: 3 << 29},
		`"cpu":"+2.","memory":"129M"`:   {MilliCPU: 2000, MemoryBytes: 129e6},
		`"cpu":"010","memory":"1k"`:     {MilliCPU: 10000, MemoryBytes: 1000},
		`"cpu":"0.0001","memory":"1Pi"`: {MilliCPU: 1, MemoryBytes: 1 << 50},
		`"cpu":"1E-1","memory":"1500m"`: {MilliCPU: 100, MemoryBytes: 2},
		`"cpu":0,"memory":null`:         {},
	} {
		node := fromJSON[api.Node](t, `"name":"n","resources":{`+given+`}`)
		checkFault(t, node.Normalize(), "")
		same(t, node.Resources.Amounts(), want)
		same(t, want.Resources().Amounts(), want)
	}
	same(t, api.Amounts{MilliCPU: 2000, MemoryBytes: 3 << 29}.Resources(), api.Resources{CPU: "2", Memory: "1536Mi"})
	same(t, api.Amounts{MilliCPU: 1500, MemoryBytes: 1000}.Resources(), api.Resources{CPU: "1500m", Memory: "1000"})
}

func TestMistakesInQuantities(t *testing.T) {
	for _, given := range []api.Quantity{"-1", "1 Gi", "1GB", "1gi", "1K", "Mi", ".", "1,5", "1/2", "0x10", "1_0", "1e3Mi", "1e99", "1Ei", "1\n", api.Quantity(strings.Repeat("9", 1<<20))} {
		checkFault(t, (&api.Node{Name: "n", Resources: api.Resources{CPU: given}}).Normalize(), "resources.cpu")
		checkFault(t, setWith(api.Template{Resources: api.ResourceRequirements{Limits: api.Resources{Memory: given}}}).Normalize(), "template.resources.limits.memory")
	}
}

func TestRequestsStayWithinLimits(t *testing.T) {
	set := templateOf(t, `"resources":{"requests":{"cpu":"500m"},"limits":{"cpu":1,"memory":"1Gi"}}`)
	checkFault(t, set.Normalize(), "")
	same(t, set.Template.Resources.Requests, api.Resources{CPU: "500m", Memory: "1Gi"})
	faults{
		{"", templateOf(t, `"resources":{"requests":{"cpu":8,"memory":"1024Mi"},"limits":{"memory":"1Gi"}}`)},
		{"template.resources.requests.cpu", templateOf(t, `"resources":{"requests":{"cpu":"1001m"},"limits":{"cpu":1}}`)},
		{"template.resources.requests.memory", templateOf(t, `"resources":{"requests":{"memory":"1Gi"},"limits":{"memory":"1G"}}`)},
	}.check(t)
}
