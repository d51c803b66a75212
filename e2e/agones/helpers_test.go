package agones

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/client"
	"github.com/portd/portd/internal/node/supervisor"
	"github.com/portd/portd/internal/portdtest"
)

func TestMain(m *testing.M) { portdtest.RunCrowded(m, 3) }

func must[A any](answer A, err error) func(testing.TB) A { return portdtest.Must(answer, err) }

const arena = "arena"

// notePorts starts the script of each game, so that a test can call the SDK in its name.
const notePorts = `echo {sdk-grpc} $AGONES_SDK_HTTP_PORT $$ > "$PORTD_SERVER.new"; mv "$PORTD_SERVER.new" "$PORTD_SERVER.sdk"; `

const idle = "exec sleep 600"

// fleet is a member, and the directory of its agents.
type fleet struct {
	*client.Client
	t      *testing.T
	member *portdtest.Member
	dir    string
	env    []string
}

// newFleet has ports in its default range that are free on this host.
func newFleet(t *testing.T, flags ...string) *fleet {
	t.Helper()
	t.Parallel()
	first := portdtest.ReserveSixPorts(t)
	f := &fleet{t: t, dir: t.TempDir()}
	f.member = portdtest.Serve(t, append(flags, "--range", fmt.Sprintf("default=%d-%d", first, first+5))...)
	f.Client = must(client.New(client.Config{Addrs: []string{f.member.Addr}, RetryFor: portdtest.Patience}))(t)
	// Servers outlive their agents, which are killed before this runs.
	t.Cleanup(func() {
		for _, dir := range f.supervisors() {
			process := must(supervisor.Dir(dir).Open())(t)
			portdtest.NoError(t, process.Stop(0))
			_, _ = process.Wait()
			process.Close()
			// The agent may have been killed while it started a replacement.
			const abandoned = "portd: reading the command: EOF\n"
			if printed, _ := os.ReadFile(filepath.Join(dir, "errors")); len(printed) > 0 && string(printed) != abandoned {
				t.Errorf("a supervisor printed: %s", printed)
			}
		}
		for _, log := range must(filepath.Glob(filepath.Join(f.dir, "portd-agent/*/*/logs/*")))(t) {
			if output, _ := os.ReadFile(log); t.Failed() && len(output) > 0 {
				t.Logf("%s wrote: %s", filepath.Base(log), output)
			}
		}
	})
	return f
}

func (f *fleet) supervisors() []string {
	return must(filepath.Glob(filepath.Join(f.dir, "portd-agent/*/*/servers/*")))(f.t)
}

// arenaSet has a counter, a list and players, and does not check health.
func arenaSet(replicas int) api.Set {
	return api.Set{Name: arena, Namespace: "prod", Replicas: &replicas, Template: &api.Template{
		Ports:    []api.Port{{Name: "game", Protocol: api.TCP}},
		Labels:   api.Labels{"mode": "duel"},
		Health:   &api.Health{Disabled: true},
		Players:  &api.TemplatePlayers{InitialCapacity: new(int64(2))},
		Counters: map[string]api.TemplateCounter{"rooms": {Count: 1, Capacity: new(int64(5))}},
		Lists:    map[string]api.TemplateList{"players": {Values: []string{"ann"}, Capacity: new(int64(3))}},
	}}
}

func (f *fleet) put(set api.Set) { must(f.PutSet(f.t.Context(), set))(f.t) }

func (f *fleet) agentOf(command ...string) *portdtest.Process {
	f.t.Helper()
	args := []string{"agent", "--addr", f.member.Addr, "--node", "n1", "--address", "127.0.0.1", "--set", arena, "--heartbeat-ttl", "5m", "--agones-sdk", "--"}
	agent := portdtest.Command{Args: append(args, command...), Env: f.env, Dir: f.dir}.Start(f.t)
	agent.WaitLog("the agent is running")
	return agent
}

func (f *fleet) agent(script string) *portdtest.Process {
	f.t.Helper()
	return f.agentOf(portdtest.Program(f.t, "sh"), "-c", notePorts+script)
}

// game is a server whose process runs.
type game struct {
	*fleet
	name            string
	grpc, http, pid int
}

// games waits until the set has so many servers, and their processes have started.
func (f *fleet) games(count int) (games []game) {
	f.t.Helper()
	portdtest.Eventually(f.t, func() error {
		games = nil
		for _, s := range must(f.ServerPage(f.t.Context(), arena, api.ServerFilter{}, api.Page{}))(f.t).Items {
			g := game{fleet: f, name: s.Name}
			text, _ := os.ReadFile(filepath.Join(f.dir, s.Name+".sdk"))
			if _, err := fmt.Sscan(string(text), &g.grpc, &g.http, &g.pid); err == nil && !s.State.Ended() {
				games = append(games, g)
			}
		}
		if len(games) != count {
			return fmt.Errorf("%d games run, want %d", len(games), count)
		}
		return nil
	})
	return games
}

// idleGame starts the set with one game that calls nothing by itself.
func (f *fleet) idleGame(set api.Set) (game, *portdtest.Process) {
	f.t.Helper()
	f.put(set)
	agent := f.agent(idle)
	return f.games(1)[0], agent
}

func (g game) server() api.Server { return must(g.Server(g.t.Context(), arena, g.name))(g.t) }

// awaitServer waits until portd shows what a test wants of the server.
func (g game) awaitServer(what string, holds func(api.Server) bool) (server api.Server) {
	g.t.Helper()
	portdtest.Eventually(g.t, func() error {
		if server = g.server(); !holds(server) {
			return fmt.Errorf("want %s of %s", what, must(json.Marshal(server))(g.t))
		}
		return nil
	})
	return server
}

func (g game) awaitState(state api.ServerState) api.Server {
	g.t.Helper()
	return g.awaitServer("the state "+string(state), func(s api.Server) bool { return s.State == state })
}

func (f *fleet) claim(request api.ClaimRequest) api.Server {
	f.t.Helper()
	request.Sets, request.Wait = []string{arena}, api.Duration(portdtest.Patience)
	return must(f.Claim(f.t.Context(), request))(f.t)
}

// answer is that of a REST call.
type answer struct {
	status int
	body   string
}

// send takes headers as pairs of name and value.
func send(t *testing.T, method, url, body string, headers ...string) answer {
	t.Helper()
	request := must(http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body)))(t)
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	request.Host = request.Header.Get("Host")
	response, err := http.DefaultClient.Do(request)
	portdtest.NoError(t, err)
	defer response.Body.Close()
	return answer{response.StatusCode, string(must(io.ReadAll(response.Body))(t))}
}

func (g game) url(path string) string { return "http://" + portdtest.Loopback(g.http) + path }

// call takes a method and a path, such as "POST /ready".
func (g game) call(route, body string, headers ...string) answer {
	g.t.Helper()
	method, path, _ := strings.Cut(route, " ")
	return send(g.t, method, g.url(path), body, headers...)
}

// ok makes a call that must succeed, and returns its answer.
func (g game) ok(route, body string) string {
	g.t.Helper()
	got := g.call(route, body)
	if got.status != http.StatusOK {
		g.t.Fatalf("%s %s: %+v", route, body, got)
	}
	return got.body
}

// awaitShown waits until GET /gameserver has each of the texts.
func (g game) awaitShown(texts ...string) {
	g.t.Helper()
	portdtest.Eventually(g.t, func() error { return hasAll(g.ok("GET /gameserver", ""), texts) })
}

func hasAll(text string, parts []string) error {
	for _, part := range parts {
		if !strings.Contains(text, part) {
			return fmt.Errorf("%s is not in %s", part, text)
		}
	}
	return nil
}

// wantRefusal checks the status and the body of an error.
func wantRefusal(t *testing.T, got answer, code int, message string) {
	t.Helper()
	status := map[int]int{2: 500, 3: 400, 5: 404, 7: 403, 8: 429, 14: 503, 16: 401}[code]
	start, end := fmt.Sprintf(`{"code":%d,"message":"`, code), `","details":[]}`
	if got.status != status || !strings.HasPrefix(got.body, start) || !strings.HasSuffix(got.body, end) || !strings.Contains(got.body, message) {
		t.Errorf("got %.500v, want the status %d, the code %d and %q", fmt.Sprint(got), status, code, message)
	}
}
