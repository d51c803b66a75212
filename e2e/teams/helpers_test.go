package teams

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func must[A any](answer A, err error) func(testing.TB) A { return portdtest.Must(answer, err) }

// Each token is named for its team and role. The team gone does not exist.
const tokens = `admin admin
red.admin admin team=red
red.agent agent team=red
red.app app team=RED name=matchmaker
blue.admin admin team=blue
blue.agent agent * team=blue
gone.admin admin team=gone
`

// shared is a cluster with the teams red and blue. Each has a range of its name, and the names that start with that.
type shared struct {
	t       *testing.T
	members portdtest.Cluster
	// admin has no team. red and blue have the role admin.
	admin, red, blue user
}

func newShared(t *testing.T, size int, flags ...string) *shared {
	t.Helper()
	t.Parallel()
	file := filepath.Join(t.TempDir(), "tokens")
	portdtest.NoError(t, os.WriteFile(file, []byte(tokens), 0o600))
	flags = append(flags, "--token-file", file, "--range", "red=10000-10999", "--range", "blue=11000-11999")
	s := &shared{t: t}
	if size == 1 {
		s.members = portdtest.Cluster{portdtest.Serve(t, flags...)}
	} else {
		s.members = portdtest.NewCluster(t, size, flags...)
		s.members.Start()
	}
	s.admin, s.red, s.blue = s.as("admin"), s.as("red.admin").through(size-1), s.as("blue.admin")
	for shard := range answer[api.Cluster](s.admin, "GET /v1/cluster", "").Shards {
		await(t, "the end of the handovers", func() int { return s.metric(fmt.Sprintf(`portd_shard_leader_preferred{shard="%d"}`, shard)) }, 1)
	}
	s.admin.ok("PUT /v1/teams/red", `{"ranges":["red"],"names":["red-*"]}`)
	s.admin.ok("PUT /v1/teams/blue", `{"ranges":["blue"],"names":["blue-*"]}`)
	return s
}

// user sends requests with one token, through one member.
type user struct {
	*shared
	token  string
	member int
}

func (s *shared) as(token string) user { return user{shared: s, token: token} }

func (u user) through(member int) user {
	u.member = member % len(u.members)
	return u
}

// send takes a method and a path, with a space between them. Among several members, where a leader may change
// at any time, it repeats a request that was not served, or of which a part was not. That must be safe.
func (u user) send(route, body string) (portdtest.Response, error) {
	for end := time.Now().Add(portdtest.Patience); ; time.Sleep(50 * time.Millisecond) {
		response, err := u.sendOnce(route, body)
		if len(u.members) == 1 || !unserved.MatchString(response.Body) || time.Now().After(end) {
			return response, err
		}
	}
}

var unserved = regexp.MustCompile(`"code":"(unavailable|outcome_unknown)"`)

func (u user) sendOnce(route, body string) (portdtest.Response, error) {
	method, path, _ := strings.Cut(route, " ")
	m := u.members[u.member]
	request, err := http.NewRequest(method, "http://"+m.Addr+path, strings.NewReader(body))
	if err != nil {
		return portdtest.Response{}, err
	}
	request.Header.Set("Authorization", "Bearer "+u.token)
	return m.Do(request)
}

func (u user) try(route, body string) error {
	response, err := u.send(route, body)
	if err != nil {
		return err
	}
	return response.Err()
}

// ok returns the body of an answer that must be a success.
func (u user) ok(route, body string) string {
	u.t.Helper()
	response := must(u.send(route, body))(u.t)
	if err := response.Err(); err != nil {
		u.t.Fatalf("%s %s as %s: %v", route, body, u.token, err)
	}
	return response.Body
}

func (u user) fails(route, body string, code api.Code, parts ...string) {
	u.t.Helper()
	portdtest.Fails(u.t, u.try(route, body), code, parts...)
}

func answer[A any](u user, route, body string) (parsed A) {
	u.t.Helper()
	portdtest.NoError(u.t, json.Unmarshal([]byte(u.ok(route, body)), &parsed))
	return parsed
}

const allocate, free, claim = "POST /v1/allocate", "POST /v1/free", "POST /v1/claim"

// lease returns the body of an allocate of one entry, which has the given fields.
func lease(node, id, fields string) string {
	return fmt.Sprintf(`{"node":%q,"id":%q,"ports":[{%s}]}`, node, id, fields)
}

const fromRed, fromBlue = `"range":"red"`, `"range":"blue"`

func (s *shared) status(team string) api.TeamStatus {
	s.t.Helper()
	return answer[api.Team](s.admin, "GET /v1/teams/"+team, "").Status
}

// metric returns the sum of a series over the members.
func (s *shared) metric(series string) (sum int) {
	for i := range s.members {
		for line := range strings.Lines(s.admin.through(i).ok("GET /metrics", "")) {
			if value, found := strings.CutPrefix(line, series+" "); found {
				var number int
				must(fmt.Sscan(value, &number))(s.t)
				sum += number
			}
		}
	}
	return sum
}

func await[V comparable](t *testing.T, what string, read func() V, want V) {
	t.Helper()
	portdtest.Eventually(t, func() error {
		if got := read(); got != want {
			return fmt.Errorf("%s is %v, want %v", what, got, want)
		}
		return nil
	})
}

// awaitServers returns those of a set that have a state, once they are that many.
func (s *shared) awaitServers(set string, count int, state api.ServerState) (servers []api.Server) {
	s.t.Helper()
	await(s.t, fmt.Sprintf("the number of %s servers of %s", state, set), func() int {
		servers = answer[api.List[api.Server]](s.admin, fmt.Sprintf("GET /v1/sets/%s/servers?state=%s", set, state), "").Items
		return len(servers)
	}, count)
	return servers
}

// addSet creates a set of servers that pick from a range, and reports them Ready.
func (u user) addSet(name, rangeName string, replicas int) {
	u.t.Helper()
	u.ok("PUT /v1/sets/"+name, fmt.Sprintf(`{"replicas":%d,"template":{"ports":[{"range":%q}]}}`, replicas, rangeName))
	for _, server := range u.awaitServers(name, replicas, api.ServerStarting) {
		u.ok("POST /v1/sets/"+name+"/servers/"+server.Name, `{"state":"Ready"}`)
	}
}
