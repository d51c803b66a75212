package formats

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

// The fleet has servers, placements and services in every state.
func TestTheFleetOpensWholeAndGoesOn(t *testing.T) {
	t.Parallel()
	writeArchive(t, "fleet", func(m *portdtest.Member, dir string) { putFleet(t, m, dir) })
	forEachArchive(t, "fleet", func(t *testing.T, a archive) {
		var saved fleet
		portdtest.NoError(t, json.Unmarshal(must(os.ReadFile(filepath.Join(a.dir, answersFile)))(t), &saved))
		hasEveryState(t, a, saved)

		m := a.member
		m.Restart()
		sameFleet(t, readFleet(t, m), saved)
		if a.restored {
			call[api.ResumeResponse](t, m, "POST", "/v1/cluster/resume", "")
		}
		claimsGoOn(t, a, saved)
		pendingOnesMove(t, a, saved)
		stoppedOnesEnd(t, m, saved)
		servicesGoOn(t, m)
		failedOnesAreReplaced(t, m, saved)
		portdtest.Contains(t, must(m.Send("GET", "/v1/cluster/verify", ""))(t).Body, `"ok":true`)
	})
}

// serversOf returns the servers of a set that are in a state. There must be one.
func (f fleet) serversOf(t *testing.T, set string, state api.ServerState) []api.Server {
	t.Helper()
	servers := slices.DeleteFunc(slices.Clone(f.Servers), func(s api.Server) bool { return s.Set != set || s.State != state })
	if len(servers) == 0 {
		t.Fatalf("no server of %s is %s", set, state)
	}
	return servers
}

// hasEveryState looks at the stored records, as a member that starts would stop the Unhealthy servers at once.
func hasEveryState(t *testing.T, a archive, saved fleet) {
	backup := filepath.Join(a.dir, "backup")
	if !a.restored {
		backup = filepath.Join(a.dir, "salvaged")
		run(t, "snapshot", "save", backup, "--data-dir", a.member.DataDir)
	}
	records := string(must(os.ReadFile(backup))(t))
	for _, state := range []string{"Pending", "Starting", "Ready", "Reserved", "Allocated", "Error", "Unhealthy", "Shutdown"} {
		portdtest.Equal(t, "a stored server is "+state, strings.Contains(records, `","state":"`+state+`"`), true)
	}
	portdtest.Equal(t, "ports of the server without a lease", len(saved.serversOf(t, "wide", api.ServerPending)[0].Ports), 0)
	portdtest.Equal(t, "ports of a server on a virtual node", len(saved.serversOf(t, "abroad", api.ServerPending)[0].Ports), 1)
}

// sameFleet leaves out the servers on the node lab, which change without a request.
func sameFleet(t *testing.T, got, want fleet) {
	t.Helper()
	isFailed := func(set string) bool { return set == "sick" || set == "failing" }
	if diff := cmp.Diff(want, got,
		// The first release had no revisions, and gave no reasons. To get one is a change to a Pending server.
		cmp.Transformer("fillIn", func(s api.Server) api.Server {
			if s.Revision = max(s.Revision, 1); s.State == api.ServerPending {
				s.Reason, s.Message, s.Version = "", "", ""
			}
			return s
		}),
		cmpopts.IgnoreFields(api.Set{}, "LostAfter", "StopDelay", "Revision"),
		cmpopts.IgnoreFields(api.SetStatus{}, "PendingReplicas", "StartingReplicas", "UpdatedReplicas", "Rollout", "Conditions"),
		cmpopts.EquateEmpty(),
		cmpopts.IgnoreSliceElements(func(s api.Server) bool { return isFailed(s.Set) }),
		cmpopts.IgnoreSliceElements(func(s api.Set) bool { return isFailed(s.Name) }),
		cmpopts.IgnoreSliceElements(func(l api.Lease) bool { return l.Node == "lab" }),
		cmpopts.IgnoreSliceElements(func(n api.Node) bool { return n.Name == "lab" }),
		cmpopts.IgnoreFields(api.Node{}, "Version", "Status.NeedsSync"),
		cmpopts.IgnoreFields(api.Lease{}, "ExpiresIn"),
		// The first release showed no uid.
		cmpopts.IgnoreFields(api.Placement{}, "Version", "ExpiresIn", "UID"),
		// A set that cannot be placed gains an event with each new leader.
		cmpopts.IgnoreFields(api.Set{}, "Version", "Events"),
		cmpopts.IgnoreFields(api.Autoscaler{}, "Version", "Status"),
		cmpopts.IgnoreFields(api.Service{}, "Version"),
	); diff != "" {
		t.Errorf("the fleet (-released +now):\n%s", diff)
	}
}

func claimsGoOn(t *testing.T, a archive, saved fleet) {
	m := a.member
	repeated := call[api.Server](t, m, "POST", "/v1/claim", lobbyClaim)
	claimed := saved.serversOf(t, "lobby", api.ServerAllocated)[0]
	claimed.Revision = 1
	if a.restored {
		claimed.Version = repeated.Version // A restored server is written again once its node has resumed.
	}
	portdtest.Equal(t, "the repeated claim", repeated, claimed)
	// After a restore, a set takes a moment to hear that its nodes have resumed.
	// A wait needs feature level 2, which an old data directory reaches only after the member is ready.
	fresh := must(portdtest.Persist(func() (api.Server, error) {
		return portdtest.Call[api.Server](m.Client, "POST", "/v1/claim", `{"sets":["lobby"],"id":"next","wait":"30s"}`)
	}))(t)
	portdtest.Equal(t, "the next claim", fresh.Name, saved.serversOf(t, "lobby", api.ServerReady)[0].Name)
	portdtest.Fails(t, portdtest.ErrorOf(portdtest.Call[api.Server](m.Client, "POST", "/v1/claim", `{"sets":["lobby"]}`)), api.ErrNoServerReady)

	// The autoscaler refills its buffer.
	call[api.Server](t, m, "POST", "/v1/claim", `{"sets":["scaled"],"wait":"30s"}`)
	awaitServers(t, m, "scaled", api.ServerStarting, 1)
}

func pendingOnesMove(t *testing.T, a archive, saved fleet) {
	m := a.member
	send(t, m, [][3]string{
		{"PUT", "/v1/nodes/us", `{"address":"10.0.0.4","labels":{"zone":"us"}}`},
		{"PUT", "/v1/nodes/ap", `{"address":"10.0.0.5","labels":{"zone":"ap"}}`},
		{"PUT", "/v1/ranges/narrow", `{"ports":"9000-9001"}`},
	}...)
	for set, node := range map[string]string{"abroad": "us", "wide": "eu"} {
		pending := saved.serversOf(t, set, api.ServerPending)
		for i, s := range awaitServers(t, m, set, api.ServerStarting, len(pending)) {
			portdtest.Equal(t, "the node of "+s.Name, s.Node, node)
			// After a restore it gets a new name, as the old cluster may have started it since the backup.
			portdtest.Equal(t, s.Name+" has kept its name", s.Name == pending[i].Name, !a.restored)
		}
	}
	for _, was := range saved.Placements {
		var now api.Placement
		portdtest.Eventually(t, func() error {
			if now = call[api.Placement](t, m, "GET", "/v1/placements/"+was.Name, ""); now.State != api.Bound {
				return fmt.Errorf("%s is %s", now.Name, now.State)
			}
			return nil
		})
		portdtest.Equal(t, "the node of "+was.Name, now.Node, was.NodeSelector["zone"])
		portdtest.Equal(t, "the ports of "+was.Name, now.Ports, was.Ports)
		portdtest.Equal(t, was.Name+" expires", now.ExpiresIn > 0, was.TTL > 0)
	}
	for _, node := range saved.Nodes {
		if node.Status.Virtual {
			awaitGone(t, m, "/v1/nodes/"+node.Name)
		}
	}
	portdtest.Equal(t, "the free of a placement's lease", must(m.Free("eu", "placement/bound"))(t), true)
	awaitGone(t, m, "/v1/placements/bound")
}

func stoppedOnesEnd(t *testing.T, m *portdtest.Member, saved fleet) {
	end := func(s api.Server) {
		portdtest.Equal(t, "the free of "+s.Name, must(m.Free(s.Node, api.ServerLeaseID(s.Set, s.Name)))(t), true)
		awaitGone(t, m, pathOf(s))
	}
	end(saved.serversOf(t, "lobby", api.ServerShutdown)[0])

	// A set that is being deleted goes with its last server.
	end(saved.serversOf(t, "closing", api.ServerAllocated)[0])
	awaitGone(t, m, "/v1/sets/closing")
}

func servicesGoOn(t *testing.T, m *portdtest.Member) {
	static := api.Port{HostPort: 30080}
	portdtest.Fails(t, portdtest.ErrorOf(m.Allocate("us", "web", static)), api.ErrPortConflict, "service/leaving")
	uid := call[api.Service](t, m, "GET", "/v1/services/leaving", "").UID
	call[struct{}](t, m, "POST", "/v1/services/leaving/report", `{"uid":"`+uid+`","finalizer":false}`)
	awaitGone(t, m, "/v1/services/leaving")
	portdtest.Eventually(t, func() error { return portdtest.ErrorOf(m.Allocate("us", "web", static)) })
	portdtest.Equal(t, "the backends of games", len(call[api.Service](t, m, "GET", "/v1/services/games", "").Status.Backends), 3)
}

// The server that is an Error is stopped by an alarm that the release set, after 30 s.
func failedOnesAreReplaced(t *testing.T, m *portdtest.Member, saved fleet) {
	for set, was := range map[string]api.ServerState{"sick": api.ServerStarting, "failing": api.ServerError} {
		failed := saved.serversOf(t, set, was)
		for i, s := range awaitServers(t, m, set, api.ServerShutdown, len(failed)) {
			portdtest.Equal(t, "a stopped server", s.Name, failed[i].Name)
			portdtest.Equal(t, "its ports", s.Ports, failed[i].Ports)
		}
		awaitServers(t, m, set, api.ServerStarting, len(failed))
	}
}

// awaitGone also takes a server that has been removed, and stays readable.
func awaitGone(t *testing.T, m *portdtest.Member, path string) {
	t.Helper()
	portdtest.Eventually(t, func() error {
		if response := must(m.Send("GET", path, ""))(t); response.Status != 404 && !strings.Contains(response.Body, `"removedAt"`) {
			return fmt.Errorf("%s answers %s", path, response.Body)
		}
		return nil
	})
}
