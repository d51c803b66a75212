package sets

import (
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

const claimLobby = `{"sets":["lobby"]}`

// restored returns a new cluster from a backup of this one.
func (f fleet) restored() fleet {
	f.t.Helper()
	file, member := filepath.Join(f.t.TempDir(), "portd.backup"), portdtest.NewMember(f.t)
	f.portd("snapshot", "save", file, "--addr", f.members[0].Addr)
	f.portd("snapshot", "restore", file, "--data-dir", member.DataDir)
	member.Restart()
	return fleet{f.t, portdtest.Cluster{member}}
}

func (f fleet) syncCompletely(node string) {
	f.t.Helper()
	f.text("POST", "/v1/sync", fmt.Sprintf(`{"node":%q,"leases":[],"complete":true}`, node))
}

// claimAfterSync claims from lobby. A claim waits a second for its set to hear of a sync, and only then may find no server.
func (f fleet) claimAfterSync() (claimed api.Server) {
	f.t.Helper()
	portdtest.Eventually(f.t, func() (err error) {
		began := time.Now()
		if claimed, err = call[api.Server](f, "POST", "/v1/claim", claimLobby); err != nil && time.Since(began) < time.Second {
			f.t.Fatalf("a claim did not wait for the news of a sync: %v", err)
		}
		return err
	})
	return claimed
}

func TestRestoredServersAreClaimedOnlyAfterTheirNodesSync(t *testing.T) {
	original := serve(t, "a", "b")
	original.warm("lobby", 4, `"scheduling":"Distributed"`)
	f := original.restored()
	f.findsNone(claimLobby)
	f.text("POST", "/v1/sync", `{"node":"a","leases":[]}`)
	f.findsNone(claimLobby)

	f.syncCompletely("a")
	equal(t, "the node of the first claim", f.claimAfterSync().Node, "a")
	f.members[0].Kill()
	f.members[0].Restart()
	equal(t, "the node of the second", f.claim(claimLobby).Node, "a")
	f.findsNone(claimLobby)

	f.text("POST", "/v1/cluster/resume", "")
	equal(t, "the node of the third", f.claimAfterSync().Node, "b")

	// A sync holds for one restore.
	again := f.restored()
	again.findsNone(claimLobby)
	again.findsNone(`{"sets":["lobby"],"selectors":[{"gameServerState":"Allocated"}]}`)
}

func TestRestoredServersAreNotStoppedOrReplacedBeforeTheirNodesSync(t *testing.T) {
	original := serve(t, "a")
	original.warm("lobby", 2)
	original.warm("shrunk", 1)
	original.warm("deleted", 1)
	original.warm("forced", 1)
	original.patchNode("a", `{"heartbeatTTL":"1h"}`)
	original.patchNode("b", `{"cordoned":true}`)
	f := original.restored()
	f.syncCompletely("b")
	f.patchNode("b", `{"cordoned":false}`)

	f.scale("shrunk", 0)
	f.text("DELETE", "/v1/sets/deleted", "")
	f.text("DELETE", "/v1/sets/forced?force=true", "")
	before := f.servers("lobby", "")
	f.patchNode("a", `{"heartbeatTTL":"1s"}`)
	// A server gets a new version when it hears that its node is not ready.
	eventually(t, "whether the lapse is known", true, func() bool { return f.reread(before[0]).Version != before[0].Version })
	f.await("forced", tally{"Shutdown": 1})
	for set, want := range map[string]int{"lobby": 2, "shrunk": 1, "deleted": 1} {
		equal(t, "the states in "+set, tallyOf(f.servers(set, ""), byState), tally{"Ready": want})
	}

	// As an agent does: it reports its match, and the node is ready again before the sync.
	f.report(before[0], `{"state":"Allocated"}`)
	f.patchNode("a", `{"heartbeatTTL":null}`)
	f.syncCompletely("a")
	equal(t, "the next claim", f.claimAfterSync().Name, before[1].Name)
	f.await("shrunk", tally{"Shutdown": 1})
	f.await("deleted", tally{"Shutdown": 1})
	f.await("lobby", tally{"Allocated": 2})
}

func TestARestoredServersStartTimeoutBeginsAtTheSync(t *testing.T) {
	original := serve(t, "a")
	original.put("lobby", 2, `"startTimeout":"20s"`) // the backup must be taken by then
	servers := original.await("lobby", tally{"Starting": 2})
	f := original.restored()
	for _, s := range servers {
		eventually(t, "whether the time is up", true, func() bool { return f.reread(s).Version != s.Version })
	}
	equal(t, "the states", tallyOf(f.servers("lobby", ""), byState), tally{"Starting": 2})

	f.report(servers[0], `{"state":"Allocated"}`)
	f.put("lobby", 2, `"startTimeout":"1s"`)
	f.syncCompletely("a")
	f.awaitState(servers[1], api.ServerError)
	equal(t, "the state of the match", f.reread(servers[0]).State, api.ServerAllocated)
}

// After the backup the server may have been placed, and its process may still report under that name.
func TestARestoredPendingServerIsPlacedUnderANewName(t *testing.T) {
	original := serve(t)
	original.put("lobby", 1)
	pending := original.await("lobby", tally{"Pending": 1})[0]
	f := original.restored()
	f.patchNode("a", `{}`)
	f.syncCompletely("a")
	if placed := f.await("lobby", tally{"Starting": 1})[0]; placed.Name == pending.Name {
		t.Errorf("the name %s is used again", placed.Name)
	}
	f.awaitOneToOne("lobby")
}
