package agents

import (
	"path/filepath"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func succeeds(t *testing.T, args ...string) {
	t.Helper()
	if exit := portdtest.Run(t, args...); exit.Code != 0 {
		t.Fatalf("portd %v: %+v", args, exit)
	}
}

// restoredCopy returns a new cluster made from a backup of the member's.
func (m member) restoredCopy(shards string) member {
	m.t.Helper()
	file, restored := filepath.Join(m.t.TempDir(), "portd.backup"), member{portdtest.NewMember(m.t), m.t}
	succeeds(m.t, "snapshot", "save", file, "--addr", m.Addr)
	succeeds(m.t, "snapshot", "restore", file, "--data-dir", restored.DataDir, "--shards", shards)
	restored.Restart()
	return restored
}

// contents is what a restore must keep: all but versions, shards and countdowns.
type contents struct {
	Nodes      []api.Node
	Leases     []api.Lease
	Placements []api.Placement
}

func (m member) contents() contents {
	m.t.Helper()
	c := contents{m.nodes(), m.leases(""), m.placements()}
	for i := range c.Nodes {
		node := &c.Nodes[i]
		node.Version, node.Status.Shard, node.Status.NeedsSync = "", 0, false
	}
	for i := range c.Leases {
		c.Leases[i].ExpiresIn = 0
	}
	for i := range c.Placements {
		c.Placements[i].Version, c.Placements[i].ExpiresIn = "", 0
	}
	return c
}

func TestABackupRestoresToAnotherNumberOfShards(t *testing.T) {
	m := serve(t)
	const awaitingGPU = `{"ports":[{}],"overflow":true,"nodeSelector":{"gpu":"no"}}`
	m.do("PATCH", "/v1/ranges/default", `{"cooldown":"1h"}`)
	m.do("PUT", "/v1/nodes/n1", fullNode)
	m.addNodes("a", "b", "c")
	m.grant(lasting(forever, ask("timed")))
	m.grant(on("implicit", ask("untimed")))
	m.grant(ask("cooling", static(7500)))
	m.free("n1", "cooling")
	m.placeEach("p", 6, `{"ports":[{"protocol":"TCPUDP"}],"scheduling":"Distributed","ttl":"1h"}`)
	pending := m.place("pending", awaitingGPU)

	for _, shards := range []string{"1", "7"} {
		restored := m.restoredCopy(shards)
		equal(t, "the contents of "+shards+" shards", restored.contents(), m.contents())
		if left := restored.leases("id=timed")[0].ExpiresIn; left < forever/2 || left > forever {
			t.Errorf("a lease of an hour has %v left", left)
		}
		equal(t, "a repeat", restored.place("pending", awaitingGPU).Serial, pending.Serial)

		restored.patchNode("empty", `{"labels":{"gpu":"no"}}`)
		restored.sync(api.SyncRequest{Node: "empty", Complete: true})
		equal(t, "the ports after the move", restored.awaitBound("pending").Ports[0].HostPort, pending.Ports[0].HostPort)
		restored.awaitOneToOne()
		portdtest.NoError(t, restored.Verify())
	}
}

func TestARestoredLeaseStillExpires(t *testing.T) {
	m := serve(t)
	m.grant(lasting(3*second, ask("a")))
	m.restoredCopy("2").awaitEnd("a")
}

func TestACompleteSyncLiftsNeedsSyncForItsNode(t *testing.T) {
	original := serve(t)
	original.addNodes("n1", "n2")
	saved := original.grant(ask("saved"))
	m := original.restoredCopy("1")
	report := api.SyncRequest{Node: "n1", Leases: []api.Lease{saved, original.grant(ask("later"))}}
	needsSync := func(node string, want bool) {
		t.Helper()
		equal(t, "needsSync of renew, heartbeat and GET of "+node,
			[]bool{m.renew(node, "saved").NeedsSync, m.heartbeat(node).NeedsSync, m.node(node).Status.NeedsSync}, []bool{want, want, want})
		if err := m.try("POST", "/v1/allocate", `{"node":"`+node+`","id":"new","ports":[{}],"wait":"5m"}`); want {
			refusal(t, err, api.ErrNeedsSync)
		} else {
			portdtest.NoError(t, err)
		}
	}

	equal(t, "what a partial sync adopts", idsOf(m.sync(report).Adopted), []string{"later"})
	needsSync("n1", true)
	refusal(t, errorOf(m.tryPlace("p", overflowing)), api.ErrNeedsSync)

	report.Complete = true
	m.sync(report)
	m.Kill()
	m.Restart()
	needsSync("n1", false)
	needsSync("n2", true)
	equal(t, "the node of a placement", m.place("p", distributed).Node, "n1")

	succeeds(t, "cluster", "resume", "--addr", m.Addr)
	needsSync("n2", false)
}

func TestAnAdoptedLeaseOfPortdsOwnStaysUntilFreed(t *testing.T) {
	original := serve(t)
	original.addNodes("n1")
	m := original.restoredCopy("2")
	original.place("later", onePort)
	m.sync(api.SyncRequest{Node: "n1", Leases: original.leases(""), Complete: true})
	m.Kill()
	m.Restart()

	// The scheduler judges all leases before it places.
	m.place("new", onePort)
	refusal(t, m.try("GET", "/v1/placements/later", ""), api.ErrNotFound)
	equal(t, "the leases", idsOf(m.leases("")), []string{"placement/later", "placement/new"})
	m.free("n1", "placement/later")
	equal(t, "the name, once it is free", m.place("later", onePort).State, api.Bound)
}
