package teams

import (
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func (u user) start(dir string, args ...string) *portdtest.Process {
	env := []string{"PORTD_ADDR=" + u.members[u.member].Addr, "PORTD_TOKEN=" + u.token}
	return portdtest.Command{Args: args, Env: env, Dir: dir}.Start(u.t)
}

// restore replaces the only member with one that has the file backup of a directory.
func (s *shared) restore(dir string) {
	m := s.members[0]
	m.Kill()
	m.DataDir = filepath.Join(s.t.TempDir(), "restored")
	portdtest.Equal(s.t, "the exit of restore", s.admin.start(dir, "snapshot", "restore", "backup", "--data-dir", m.DataDir, "--shards", "3").Wait().Code, 0)
	m.Restart()
}

func TestTeamsAndTheirAgentsAfterARestore(t *testing.T) {
	if runtime.GOOS != "linux" {
		portdtest.Lacks(t, "the socket table of Linux")
	}
	s, dir := newShared(t, 1), t.TempDir()
	// The agent may change neither the node's TTL nor its lack of sets, and does without.
	s.admin.ok("PUT /v1/nodes/n1", `{"heartbeatTTL":"20s"}`)
	s.admin.ok("PATCH /v1/teams/red", `{"portsPerNode":3}`)
	s.red.ok("PUT /v1/sets/red-a", `{"replicas":1,"template":{"ports":[{"range":"red"}]}}`)
	// The server ends with the test, which removes its directory.
	script := `while [ -d "` + dir + `" ]; do sleep 0.2; done`
	agent := s.as("red.agent").start(dir, "agent", "--node", "n1", "--set", "red-a", "--ready=self", "--", portdtest.Program(t, "sh"), "-c", script)
	agent.WaitLog("the agent is running")
	server := s.awaitServers("red-a", 1, api.ServerStarting)[0]
	s.red.ok(allocate, lease("n1", "busy", fromRed))
	s.red.ok(free, `{"node":"n1","id":"busy","busy":true}`)
	s.blue.ok(allocate, lease("n2", "a", fromBlue))

	portdtest.Contains(t, s.admin.start(dir, "snapshot", "save", "backup", "--json").Wait().Stdout, `"teams"`)
	s.restore(dir)

	agent.WaitLog("portd cluster resume --node n1")
	portdtest.Equal(t, "the statuses", []api.TeamStatus{s.status("red"), s.status("blue")}, []api.TeamStatus{{Leases: 1, Ports: 2}, {Leases: 1, Ports: 1}})
	portdtest.Equal(t, "the syncs that were refused", s.metric(`portd_requests_total{code="forbidden",op="sync"}`), 0)
	s.red.fails(allocate, lease("n1", "b", fromRed), api.ErrNeedsSync)
	s.red.fails(free, `{"node":"n2","id":"a"}`, api.ErrForbidden)
	s.admin.ok("POST /v1/cluster/resume", "")
	s.red.ok(allocate, lease("n1", "b", fromRed))
	s.red.fails(allocate, lease("n1", "c", fromRed), api.ErrQuotaExceeded)
	portdtest.Contains(t, s.red.ok("GET /v1/leases?id="+api.ServerLeaseID("red-a", server.Name), ""), `"team":"red"`)
}

// The backup has two servers that have since been replaced, and a quota that one more lease fills beside them.
func TestARestoreStopsNoServerForAQuota(t *testing.T) {
	if runtime.GOOS != "linux" {
		portdtest.Lacks(t, "the socket table of Linux")
	}
	s, dir := newShared(t, 1), t.TempDir()
	s.admin.ok("PUT /v1/nodes/n1", `{}`)
	s.red.ok("PUT /v1/sets/red-a", `{"replicas":2,"template":{"ports":[{"range":"red"}]}}`)
	script := `while [ -d "` + dir + `" ]; do sleep 0.2; done`
	agent := s.as("red.agent").start(dir, "agent", "--node", "n1", "--set", "red-a", "--ready=self", "--", portdtest.Program(t, "sh"), "-c", script)
	first := s.awaitServers("red-a", 2, api.ServerStarting)
	s.red.ok(allocate, lease("n1", "other", fromRed))
	s.admin.ok("PATCH /v1/teams/red", `{"portsPerNode":2}`)
	portdtest.Equal(t, "the exit of save", s.admin.start(dir, "snapshot", "save", "backup").Wait().Code, 0)
	s.admin.ok("PATCH /v1/teams/red", `{"portsPerNode":3}`)

	leaseIDs := func() (ids []string) {
		for _, lease := range answer[api.List[api.Lease]](s.admin, "GET /v1/leases?node=n1", "").Items {
			ids = append(ids, lease.ID)
		}
		return ids
	}
	for _, server := range first {
		s.red.ok("POST /v1/sets/red-a/servers/"+server.Name, `{"state":"Shutdown"}`)
		await(t, "whether a server has its lease", func() bool { return slices.Contains(leaseIDs(), api.ServerLeaseID("red-a", server.Name)) }, false)
	}
	var live []string
	for _, server := range s.awaitServers("red-a", 2, api.ServerStarting) {
		// An agent starts no process for a server that is Ready already.
		agent.WaitLog(`started the server" server=` + server.Name)
		s.red.ok("POST /v1/sets/red-a/servers/"+server.Name, `{"state":"Ready"}`)
		agent.WaitLog(`is Ready" server=` + server.Name)
		live = append(live, api.ServerLeaseID("red-a", server.Name))
	}
	s.red.ok(claim, `{"sets":["red-a"]}`)
	agent.WaitLog("the server is Allocated")
	s.restore(dir)

	agent.WaitLog("until its team has room")
	portdtest.Equal(t, "the status, with one adopted", s.status("red"), api.TeamStatus{Leases: 2, Ports: 2})
	refusals := func() int { return s.metric(`portd_team_quota_refusals_total{team="red"}`) }
	before := refusals()
	await(t, "whether the agent keeps trying", func() bool { return refusals() >= before+2 }, true)
	s.red.ok(free, `{"node":"n1","id":"other"}`)
	slices.Sort(live)
	await(t, "whether both are adopted", func() bool { return slices.Equal(leaseIDs(), live) }, true)
}
