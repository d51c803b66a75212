package commands

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

var exportedKinds = []string{"services", "autoscalers", "sets", "placements", "nodes", "teams", "ranges"}

func export(t *testing.T, m *portdtest.Member, format string) (path string) {
	t.Helper()
	var all string
	for _, kind := range exportedKinds {
		all += succeeds(t, portdtest.Binary(t), m, "get", kind, "-o", format)
	}
	path = filepath.Join(t.TempDir(), "all."+format)
	portdtest.NoError(t, os.WriteFile(path, []byte(all), 0o600))
	return path
}

// settingsOf returns the objects of an export in JSON, without what apply ignores.
func settingsOf(t *testing.T, path string) (objects []map[string]json.RawMessage) {
	t.Helper()
	file := must(os.Open(path))(t)
	defer file.Close()
	for decoder := json.NewDecoder(file); decoder.More(); {
		var list api.List[map[string]json.RawMessage]
		portdtest.NoError(t, decoder.Decode(&list))
		for _, object := range list.Items {
			var status api.NodeStatus
			if string(object["kind"]) == `"Node"` && json.Unmarshal(object["status"], &status) == nil && status.Virtual {
				continue
			}
			if string(object["kind"]) == `"Placement"` {
				var ports []api.Port
				portdtest.NoError(t, json.Unmarshal(object["ports"], &ports))
				object["ports"] = must(json.Marshal(api.Unresolve(ports)))(t)
			}
			for _, field := range []string{"uid", "version", "status", "events", "node", "address", "serial", "expiresIn"} {
				if field != "address" || string(object["kind"]) == `"Placement"` {
					delete(object, field)
				}
			}
			objects = append(objects, object)
		}
	}
	return objects
}

func TestAnExportMakesTheSameObjectsInAnEmptyCluster(t *testing.T) {
	t.Parallel()
	portd, original := portdtest.Binary(t), portdtest.Serve(t)
	succeeds(t, portd, original, "allocate", "--node", "only-allocated")
	succeeds(t, portd, original, "apply", "-f", "testdata/everything.yaml")
	succeeds(t, portd, original, "cordon", "n1") // which has placements
	exports := map[string]string{"json": export(t, original, "json"), "yaml": export(t, original, "yaml")}
	want := settingsOf(t, exports["json"])
	want = slices.DeleteFunc(want, func(object map[string]json.RawMessage) bool { return string(object["name"]) == `"only-allocated"` })
	portdtest.Equal(t, "the number of objects", len(want), 17)

	for format, path := range exports {
		t.Run(format, func(t *testing.T) {
			t.Parallel()
			empty := portdtest.Serve(t)
			portdtest.Contains(t, succeeds(t, portd, empty, "apply", "-f", path), "virtual or unregistered nodes")
			portdtest.Equal(t, "the second export", settingsOf(t, export(t, empty, "json")), want)

			var plan api.List[struct{ Ref, Action string }]
			portdtest.NoError(t, json.Unmarshal([]byte(portdtest.Run(t, "apply", "-f", path, "--dry-run", "--json", "--addr", original.Addr).Stdout), &plan))
			portdtest.Equal(t, "the number of documents", len(plan.Items), len(want))
			for _, change := range plan.Items {
				portdtest.Equal(t, "what becomes of "+change.Ref+" in its own cluster", change.Action, "leave")
			}
		})
	}
}

func TestAnExportDoesNotBringBackWhatIsBeingDeleted(t *testing.T) {
	t.Parallel()
	portd, m, path := portdtest.Binary(t), portdtest.Serve(t), filepath.Join(t.TempDir(), "sets.json")
	portdtest.NoError(t, os.WriteFile(path, []byte(`{"items":[{"kind":"Set","name":"old","deleting":true,"template":{"ports":[]}}]}`), 0o600))
	portdtest.Contains(t, succeeds(t, portd, m, "apply", "-f", path), "being deleted", "There is nothing to apply.")
}

func TestExportedPlacementsAllFitAndOverfillNoNode(t *testing.T) {
	t.Parallel()
	portd, original, empty := portdtest.Binary(t), portdtest.Serve(t), portdtest.Serve(t)
	for _, step := range []string{
		`nodes/a-drained {}`, `placements/on-drained {"ports":[{}]}`, `nodes/a-drained {"draining":true}`,
		`nodes/b-gpu {"labels":{"gpu":"y","zone":"a"},"ranges":{"default":"7000-7001"}}`,
		`placements/y {"ports":[{}],"nodeSelector":{"gpu":"y"}}`, `placements/z {"ports":[{}],"nodeSelector":{"zone":"a"}}`,
		`nodes/b-gpu {"labels":{"zone":"b"},"ranges":{"default":"7000-7001"}}`,
		`nodes/c {"capacity":2}`, `nodes/d {"capacity":2}`,
		`placements/p1 {"ports":[{}]}`, `placements/p2 {"ports":[{}]}`, `placements/p3 {"ports":[{}]}`, `placements/p4 {"ports":[{}]}`,
		`placements/p5 {"ports":[{}],"overflow":true}`,
	} {
		path, body, _ := strings.Cut(step, " ")
		must(portdtest.Call[json.RawMessage](original.Client, http.MethodPut, "/v1/"+path, body))(t)
	}
	nodesOf := func(m *portdtest.Member) map[string]string {
		nodes := map[string]string{}
		for _, p := range must(portdtest.Call[api.List[api.Placement]](m.Client, http.MethodGet, "/v1/placements", ""))(t).Items {
			nodes[p.Name] = p.Node
		}
		return nodes
	}
	path := export(t, original, "json")
	succeeds(t, portd, empty, "apply", "-f", path)
	portdtest.Equal(t, "the second export", settingsOf(t, export(t, empty, "json")), settingsOf(t, path))
	portdtest.Equal(t, "the nodes of the placements", nodesOf(empty), nodesOf(original))
}

func TestAFailedApplyLeavesNoNodeOpen(t *testing.T) {
	t.Parallel()
	m, path := portdtest.Serve(t), filepath.Join(t.TempDir(), "export.json")
	portdtest.NoError(t, os.WriteFile(path, []byte(`{"items":[{"kind":"Node","name":"n1","cordoned":true,"reserved":"80"},
		{"kind":"Placement","name":"p","state":"Bound","node":"n1","nodeSelector":{"gpu":"y"},"ports":[{"portPolicy":"Static","hostPort":80}]}]}`), 0o600))
	portdtest.Contains(t, portdtest.Run(t, "apply", "-f", path, "--addr", m.Addr).Stderr, "placement/p", "no node fits")
	node := must(portdtest.Call[api.Node](m.Client, http.MethodGet, "/v1/nodes/n1", ""))(t)
	portdtest.Equal(t, "whether the node is cordoned", node.Cordoned, true)
	portdtest.Equal(t, "its labels", len(node.Labels), 0)
}
