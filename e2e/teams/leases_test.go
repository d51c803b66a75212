package teams

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
	"github.com/portd/portd/shard"
)

func TestTeamsAreWrittenLikeOtherObjects(t *testing.T) {
	s := newShared(t, 1)
	portdtest.Contains(t, s.admin.ok("PUT /v1/teams/CI", `{"names":["CI-*","ci-*","nightly"]}`),
		`{"name":"ci","names":["ci-*","nightly"],"maxPorts":100000,"status":{"leases":0,"ports":0}`)
	shown := s.red.ok("GET /v1/teams/ci", "")
	portdtest.Equal(t, "the team that is put back", s.admin.ok("PUT /v1/teams/ci", shown), shown)
	portdtest.Contains(t, s.admin.ok("PATCH /v1/teams/ci", `{"portsPerNode":0}`), `"nightly"],"portsPerNode":0`)
	for body, field := range map[string]string{
		`{"names":["a*b"]}`: "names[0]", `{"names":["a",""]}`: "names[1]", `{"ranges":["none"]}`: "ranges[0]", `{"portsPerNode":-1}`: "portsPerNode", `{"quota":1}`: "quota",
	} {
		s.admin.fails("PUT /v1/teams/new", body, api.ErrInvalid, field)
	}
	for _, name := range []string{"*", "c*", "ci-*", "ci-a", "ci-a*", "nightly", "night*"} {
		s.admin.fails("PUT /v1/teams/new", `{"names":["`+name+`"]}`, api.ErrConflict, "overlaps")
	}
	s.admin.ok("PUT /v1/teams/new", `{"names":["ci","nightly-*"]}`)
	portdtest.Equal(t, "teams", len(answer[api.List[api.Team]](s.red, "GET /v1/teams", "").Items), 4)

	outcomes := make(chan error)
	for i := range 8 {
		go func() { outcomes <- s.admin.try(fmt.Sprint("PUT /v1/teams/rival", i), `{"names":["wanted"]}`) }()
	}
	portdtest.Equal(t, "the teams that got one name", countSuccesses(t, outcomes, 8, api.ErrConflict), 1)

	s.red.ok(allocate, lease("n1", "a", fromRed))
	s.admin.fails("DELETE /v1/teams/red", "", api.ErrConflict, "1 leases")
	s.admin.ok("PUT /v1/teams/red", `{"portsPerNode":0}`)
	s.red.fails(allocate, lease("n1", "b", fromRed), api.ErrForbidden)
	s.red.fails("PUT /v1/placements/red-a", `{"ports":[]}`, api.ErrForbidden)
	portdtest.Contains(t, s.red.ok(free, `{"node":"n1","id":"a"}`), "true")
	portdtest.Contains(t, s.admin.ok("DELETE /v1/teams/red", ""), "true")
	portdtest.Contains(t, s.admin.ok("DELETE /v1/teams/red", ""), "false")

	for route, body := range map[string]string{
		allocate: `{"node":"n1","id":"a","ports":[]}`, free: `{"node":"n1","id":"a"}`, claim: `{"sets":["red-a"]}`,
		"POST /v1/renew": `{"node":"n1","ids":["a"]}`, "POST /v1/sync": `{"node":"n1","leases":[]}`,
		"PUT /v1/nodes/n9": `{}`, "POST /v1/nodes/n1/heartbeat": ``, "PUT /v1/sets/red-a": `{"template":{}}`,
	} {
		s.red.fails(route, body, api.ErrForbidden, "does not exist")
	}
	events := s.red.ok("GET /v1/events?kind=team&name=red", "")
	portdtest.Contains(t, events, `"created"`, `"changed"`, `"removed"`)
}

func countSuccesses(t *testing.T, outcomes <-chan error, count int, refusal api.Code) (successes int) {
	t.Helper()
	for range count {
		if err := <-outcomes; err == nil {
			successes++
		} else {
			portdtest.Fails(t, err, refusal)
		}
	}
	return successes
}

func TestATeamChangesOnlyItsOwnLeases(t *testing.T) {
	s := newShared(t, 1)
	portdtest.Contains(t, s.red.ok(allocate, lease("n1", "r", `"hostPort":10005`)), `"team":"red"`)
	s.blue.ok(allocate, lease("n1", "b", fromBlue))
	s.admin.ok(allocate, lease("n1", "a", `"hostPort":10006`))
	for _, fields := range []string{``, fromBlue, `"hostPort":11500`, `"hostPort":80`, `"hostPort":10999,"count":2`} {
		s.red.fails(allocate, lease("n1", "x", fields), api.ErrForbidden, "ranges of the team red")
	}
	portdtest.Contains(t, s.red.ok("POST /v1/fit", `{"ports":[{}],"nodes":["n1"]}`), `"forbidden"`)
	s.red.fails(allocate, lease("n1", "b", fromBlue), api.ErrForbidden)
	s.red.fails(allocate, lease("n1", "a", `"hostPort":10006`), api.ErrForbidden)
	s.red.fails(free, `{"node":"n1","id":"a"}`, api.ErrForbidden)
	portdtest.Contains(t, s.red.ok("POST /v1/renew", `{"node":"n1","ids":["a","b","r"]}`), `{"renewed":1,"missing":["a","b"]`)
	portdtest.Contains(t, s.admin.ok(allocate, lease("n1", "r", `"hostPort":10005`)), `"team":"red"`)

	batch := answer[api.BatchResponse](s.red, "POST /v1/batch", `{"ops":[{"free":{"node":"n1","id":"b"}},{"allocate":`+lease("n2", "b", fromRed)+`}]}`)
	portdtest.Fails(t, batch.Results[0].Error, api.ErrForbidden)
	portdtest.Equal(t, "the team of a batch's lease", batch.Results[1].Lease.Team, "red")

	s.red.fails("POST /v1/sync", `{"node":"n1","leases":[],"complete":true}`, api.ErrForbidden, "resume --node n1")
	synced := answer[api.SyncResponse](s.red, "POST /v1/sync", `{"node":"n1","upToSerial":1000,"leases":[
		{"id":"b","ports":[{"hostPort":10010}]}, {"id":"outside","ports":[{"hostPort":11500}]}, {"id":"set/blue-a/1","ports":[]},
		{"id":"taken","ports":[{"hostPort":10006},{"hostPort":10011}]}, {"id":"mine","team":"blue","ports":[{"hostPort":10012}]}]}`)
	portdtest.Equal(t, "the sync", fmt.Sprint(synced.Freed, synced.Unreported, len(synced.Conflicts), len(synced.Adopted), " ", synced.Adopted[0].Team), "[r] [] 4 1 red")
	for _, port := range []string{"10010", "11500", "10011"} {
		portdtest.Contains(t, s.red.ok("GET /v1/nodes/n1/ports/"+port, ""), `"free"`)
	}
	portdtest.Contains(t, s.admin.ok("POST /v1/sync", `{"node":"n3","leases":[{"id":"x","team":"blue","ports":[]}]}`), `"team":"blue"`)

	// Both wait for the admin's lease, under one id.
	s.admin.ok("PATCH /v1/teams/blue", `{"ranges":["red"]}`)
	const waiting = `{"node":"n1","id":"w","ports":[{"hostPort":10006}],"wait":"1m"}`
	redWait, blueWait := make(chan error, 1), make(chan string, 1)
	go func() { redWait <- s.red.try(allocate, waiting) }()
	go func() {
		response, _ := s.blue.send(allocate, waiting)
		blueWait <- response.Body
	}()
	await(t, "the number of waiters", func() int { return s.metric("portd_waiters") }, 2)
	s.red.ok(free, `{"node":"n1","id":"w"}`)
	portdtest.Fails(t, <-redWait, api.ErrConflict)
	s.admin.ok(free, `{"node":"n1","id":"a"}`)
	portdtest.Contains(t, <-blueWait, `"team":"blue"`)
}

func TestQuotasHoldThroughEveryMember(t *testing.T) {
	s := newShared(t, 3)
	s.admin.ok("PATCH /v1/teams/red", `{"portsPerNode":50}`)
	outcomes := make(chan error)
	for i := range 200 {
		go func() { outcomes <- s.red.through(i).try(allocate, lease("n1", fmt.Sprint(i), fromRed)) }()
	}
	portdtest.Equal(t, "the grants of 200 concurrent allocates", countSuccesses(t, outcomes, 200, api.ErrQuotaExceeded), 50)
	s.red.fails(allocate, `{"node":"n1","id":"x","ports":[],"wait":"5m"}`, api.ErrQuotaExceeded, "portsPerNode of 50")
	await(t, "the status", func() api.TeamStatus { return s.status("red") }, api.TeamStatus{Leases: 50, Ports: 50})
	await(t, "the metric of ports", func() int { return s.metric(`portd_team_ports{team="red"}`) }, 50)
	await(t, "the metric of maxPorts", func() int { return s.metric(`portd_team_max_ports{team="red"}`) }, api.DefaultMaxPorts)
	portdtest.Equal(t, "the metric of refusals", s.metric(`portd_team_quota_refusals_total{team="red"}`), 151)

	// With nothing in flight, maxPorts is exact too.
	s.admin.ok("PATCH /v1/teams/blue", `{"maxPorts":12}`)
	for i := range 6 {
		s.blue.through(i).ok(allocate, lease(fmt.Sprint("m", i), "a", fromBlue+`,"count":2`))
	}
	for i := range 6 {
		s.blue.through(i).isAtMaxPorts(fmt.Sprint("m", i), `"ports":[],"wait":"5m"`, 12)
	}
	portdtest.Contains(t, s.blue.ok("POST /v1/sync", `{"node":"m9","leases":[{"id":"a","ports":[]}]}`), "quota_exceeded")
	s.blue.ok(free, `{"node":"m0","id":"a"}`)
	ops := `{"free":{"node":"m0","id":"none"}}`
	for i := range 12 {
		ops += `,{"allocate":` + lease(fmt.Sprint("m", i), "batch", fromBlue) + `}`
	}
	s.blue.through(1).ok("POST /v1/batch", `{"ops":[`+ops+`]}`)
	await(t, "the status after a batch", func() api.TeamStatus { return s.status("blue") }, api.TeamStatus{Leases: 7, Ports: 12})

	s.admin.ok("PATCH /v1/teams/blue", `{"maxPorts":100,"portsPerNode":2}`)
	s.admin.ok("PATCH /v1/ranges/blue", `{"cooldown":"1h"}`)
	s.blue.ok(allocate, lease("c", "a", `"hostPort":11000,"count":2`))
	s.blue.ok(free, `{"node":"c","id":"a"}`)
	s.blue.fails(allocate, lease("c", "b", fromBlue), api.ErrQuotaExceeded)
	s.blue.ok(allocate, lease("c", "b", `"hostPort":11000`))
	s.blue.ok(free, `{"node":"c","id":"b","busy":true}`)
	s.admin.ok("PATCH /v1/ranges/blue", `{"cooldown":null}`)
	s.blue.ok(allocate, lease("c", "c", fromBlue))
	s.blue.fails(allocate, lease("c", "d", fromBlue), api.ErrQuotaExceeded)
	await(t, "whether the cluster verifies", func() bool { return answer[api.Verification](s.red, "GET /v1/cluster/verify", "").OK }, true)

	// The other members go on while one is down, and still know what the team holds.
	s.members[2].Kill()
	s.admin.ok("PATCH /v1/teams/red", `{"maxPorts":51}`)
	s.red.through(0).ok(allocate, lease("m1", "last", fromRed))
	s.red.through(1).isAtMaxPorts("m2", `"ports":[{`+fromRed+`}]`, 51)
}

func TestMaxPortsHoldsWhileAShardStalls(t *testing.T) {
	s := newShared(t, 2, "--shards", "2", "--replicas", "1")
	nodeAt := s.nodesByReplicas("a", "b")
	s.admin.ok("PATCH /v1/teams/red", `{"maxPorts":1}`)
	s.red.through(1).ok(allocate, lease(nodeAt["b"], "a", fromRed))

	s.members[1].Freeze()
	began := time.Now()
	resume := time.AfterFunc(500*time.Millisecond, func() { _ = syscall.Kill(s.members[1].Pid(), syscall.SIGCONT) })
	defer resume.Stop()
	// Only a busy machine makes the stall last so long that the member stops waiting.
	if err := s.red.through(0).try(allocate, lease(nodeAt["a"], "b", fromRed)); err != nil || time.Since(began) < 1500*time.Millisecond {
		portdtest.Fails(t, err, api.ErrQuotaExceeded, "maxPorts of 1")
	}
}

// The member that is asked has no replica of the shard, and has never read what the team holds there.
func TestMaxPortsHoldsWhileAShardHasNoQuorum(t *testing.T) {
	s := newShared(t, 3, "--shards", "3", "--replicas", "2")
	nodeAt := s.nodesByReplicas("ab", "bc")
	s.admin.ok("PATCH /v1/teams/red", `{"maxPorts":2}`)
	s.red.through(0).ok(allocate, lease(nodeAt["ab"], "a", fromRed))
	await(t, "whether b has the lease", func() bool {
		return strings.Contains(s.admin.through(1).ok("GET /v1/leases?stale=true&node="+nodeAt["ab"], ""), `"team":"red"`)
	}, true)

	s.members[0].Kill()
	s.red.through(2).isAtMaxPorts(nodeAt["bc"], `"ports":[{`+fromRed+`,"count":2}]`, 2)
	s.red.through(2).ok(allocate, lease(nodeAt["bc"], "b", fromRed))
}

// nodesByReplicas returns a node for each of some shards, which are given by their members' names in a row.
func (s *shared) nodesByReplicas(wanted ...string) map[string]string {
	s.t.Helper()
	nodes := map[string]string{}
	await(s.t, "whether the shards show those replicas", func() bool {
		shards := answer[api.Cluster](s.admin, "GET /v1/cluster", "").Shards
		for i := range 100 {
			node := fmt.Sprint("n", i)
			replicas := shards[shard.Of(node, len(shards))].Replicas
			nodes[strings.Join(slices.Sorted(slices.Values(replicas)), "")] = node
		}
		return !slices.ContainsFunc(wanted, func(replicas string) bool { return nodes[replicas] == "" })
	}, true)
	return nodes
}

// isAtMaxPorts checks that an allocate with the given fields is refused. A shard that is slow to say what
// the team holds counts with what was last known. So a grant that took that long is undone, and asked for again.
func (u user) isAtMaxPorts(node, fields string, maxPorts int) {
	u.t.Helper()
	const slow = 300 * time.Millisecond
	portdtest.Eventually(u.t, func() error {
		start := time.Now()
		err := u.try(allocate, fmt.Sprintf(`{"node":%q,"id":"over",%s}`, node, fields))
		if err == nil && time.Since(start) >= slow {
			u.ok(free, fmt.Sprintf(`{"node":%q,"id":"over"}`, node))
			return errors.New("the allocate is granted")
		}
		portdtest.Fails(u.t, err, api.ErrQuotaExceeded, fmt.Sprint("maxPorts of ", maxPorts))
		return nil
	})
}
