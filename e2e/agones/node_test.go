package agones

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

// installSDK returns the directory of the modules, which is kept for later runs.
var installSDK = sync.OnceValues(func() (string, error) {
	const sdk, webSocket = "1.61.0", "8.18.3"
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "portdtest", "agones-sdk-"+sdk+"-ws-"+webSocket)
	modules := filepath.Join(dir, "node_modules")
	if _, err := os.Stat(filepath.Join(modules, ".package-lock.json")); err == nil {
		return modules, nil
	}
	install := exec.Command("npm", "install", "--prefix", dir, "--ignore-scripts", "--no-audit", "--no-fund", "@google-cloud/agones-sdk@"+sdk, "ws@"+webSocket)
	if output, err := install.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w: %s", err, output)
	}
	return modules, nil
})

// nodeGame is testdata/game.js.
type nodeGame struct {
	game
	addr   string
	script string
}

func startNodeGame(f *fleet, set api.Set) (nodeGame, *portdtest.Process) {
	f.t.Helper()
	node := portdtest.Program(f.t, "node")
	portdtest.Program(f.t, "npm")
	modules, err := installSDK()
	if err != nil {
		portdtest.Lacks(f.t, "Agones's SDK from npm: %v", err)
	}
	f.env = []string{"NODE_PATH=" + modules, "NODE=" + node, "GAME=" + must(filepath.Abs("testdata/game.js"))(f.t)}
	f.put(set)
	g := nodeGame{script: `exec "$NODE" "$GAME" {game}`}
	agent := f.agent(g.script)
	g.game = f.games(1)[0]
	g.addr = portdtest.Loopback(g.server().Ports[0].HostPort)
	portdtest.Eventually(f.t, func() error {
		conn, err := net.Dial("tcp", g.addr)
		if err == nil {
			err = conn.Close()
		}
		return err
	})
	return g, agent
}

// sdk calls a method with arguments in JSON, and returns its result in JSON.
func (g nodeGame) sdk(method, arguments string) string {
	g.t.Helper()
	return send(g.t, "POST", "http://"+g.addr+"/"+method, "["+arguments+"]").body
}

func (g nodeGame) want(method, arguments, result string) {
	g.t.Helper()
	portdtest.Equal(g.t, method+"("+arguments+")", g.sdk(method, arguments), result)
}

// seen is what the game's streams have brought.
type seen struct {
	Watch  []json.RawMessage
	Socket []string
	Errors []string
}

func (g nodeGame) seen() (s seen) {
	g.t.Helper()
	portdtest.NoError(g.t, json.Unmarshal([]byte(g.sdk("seen", "")), &s))
	if len(s.Errors) > 0 {
		g.t.Fatalf("a stream has failed: %v", s.Errors)
	}
	return s
}

// awaitWatch waits until the last server of the gRPC watch has each of the texts.
func (g nodeGame) awaitWatch(texts ...string) {
	g.t.Helper()
	portdtest.Eventually(g.t, func() error {
		servers := append([]json.RawMessage{nil}, g.seen().Watch...)
		return hasAll(string(servers[len(servers)-1]), texts)
	})
}

// awaitSocket waits until the WebSocket has brought just these states, in this order.
func (g nodeGame) awaitSocket(states string) {
	g.t.Helper()
	portdtest.Eventually(g.t, func() error { return hasAll(fmt.Sprint(slices.Compact(g.seen().Socket)), []string{"[" + states + "]"}) })
}

func TestEveryCallOfTheSDKForNode(t *testing.T) {
	g, _ := startNodeGame(newFleet(t), arenaSet(1))
	g.awaitWatch(`"state":"Scheduled"`, `"namespace":"prod"`, `["agones.dev/fleet","arena"]`, fmt.Sprintf(`{"name":"game","port":%d}`, g.server().Ports[0].HostPort))
	g.sdk("openSocket", "")
	g.awaitSocket("Scheduled")

	g.want("ready", "", "{}")
	g.awaitState(api.ServerReady)
	g.want("reserve", "0", "{}")
	g.awaitState(api.ServerReserved)
	g.want("reserve", "1", "{}")
	g.awaitState(api.ServerReady)
	// The agent's watch skips a state that a claim ends at once.
	g.awaitSocket("Scheduled Ready Reserved Ready")
	g.claim(api.ClaimRequest{Labels: api.Labels{"match": "42"}, Annotations: map[string]string{"map": "dust"}})
	g.awaitWatch(`"state":"Allocated"`, `["match","42"]`, `["map","dust"]`, "agones.dev/last-allocated")
	portdtest.Contains(t, g.sdk("getGameServer", ""), g.name, `["match","42"]`)

	g.want("setLabel", `"Phase","warmup"`, "{}")
	g.want("setLabel", `"a=b","c"`, `"code 3"`)
	g.want("setAnnotation", `"note","a b"`, "{}")

	for _, step := range [][3]string{
		{"beta.incrementCounter", `"rooms",3`, "{}"},
		{"beta.incrementCounter", `"rooms",2`, `"code 2"`},
		{"beta.decrementCounter", `"rooms",1`, "{}"},
		{"beta.getCounterCount", `"rooms"`, "3"},
		{"beta.setCounterCapacity", `"rooms",9`, "{}"},
		{"beta.setCounterCount", `"rooms",8`, "{}"},
		{"beta.getCounterCapacity", `"rooms"`, "9"},
		{"beta.getCounterCount", `"none"`, `"code 2"`},

		{"beta.appendListValue", `"players","bob"`, "{}"},
		{"beta.appendListValue", `"players","cy"`, "{}"},
		{"beta.deleteListValue", `"players","ann"`, "{}"},
		{"beta.setListCapacity", `"players",7`, "{}"},
		{"beta.getListCapacity", `"players"`, "7"},
		{"beta.listContains", `"players","bob"`, "true"},
		{"beta.getListLength", `"players"`, "2"},
		{"beta.getListValues", `"players"`, `["bob","cy"]`},

		{"alpha.playerConnect", `"p1"`, "true"},
		{"alpha.playerConnect", `"p1"`, "false"},
		{"alpha.playerConnect", `"p2"`, "true"},
		{"alpha.playerConnect", `"p3"`, `"code 2"`},
		{"alpha.setPlayerCapacity", "4", "{}"},
		{"alpha.playerDisconnect", `"p1"`, "true"},
		{"alpha.playerDisconnect", `"p1"`, "false"},
		{"alpha.getPlayerCapacity", "", "4"},
		{"alpha.getPlayerCount", "", "1"},
		{"alpha.isPlayerConnected", `"p2"`, "true"},
		{"alpha.getConnectedPlayers", "", `["p2"]`},
	} {
		g.want(step[0], step[1], step[2])
	}

	g.want("ready", "", "{}")
	server := g.awaitState(api.ServerReady)
	portdtest.Equal(t, "labels", server.Labels, api.Labels{"mode": "duel", "match": "42", "agones.dev/sdk-Phase": "warmup"})
	portdtest.Equal(t, "annotations", server.Annotations, map[string]string{"map": "dust", "agones.dev/sdk-note": "a b"})
	portdtest.Equal(t, "the counter", server.Counters["rooms"], api.Counter{Count: 8, Capacity: 9})
	portdtest.Equal(t, "the list", server.Lists["players"], api.ValueList{Capacity: 7, Values: []string{"bob", "cy"}})
	portdtest.Equal(t, "players", *server.Players, api.Counter{Count: 1, Capacity: 4})

	g.want("allocate", "", "{}")
	g.awaitState(api.ServerAllocated)
	g.awaitSocket("Scheduled Ready Reserved Ready Allocated Ready Allocated")
	// The game may be stopped before it has answered the test.
	go func() { _, _ = portdtest.NewClient(t, g.addr).Send("POST", "/shutdown", "[]") }()
	ended := g.awaitServer("its removal", func(s api.Server) bool { return !s.RemovedAt.IsZero() })
	portdtest.Equal(t, "the reason", ended.Reason, api.ReasonRequested)
}

func TestStreamsOutliveTheAgentAndPortd(t *testing.T) {
	f, set := newFleet(t), arenaSet(1)
	// The delay is for Node.js to start on a busy machine.
	set.Template.Health = &api.Health{InitialDelaySeconds: new(10), PeriodSeconds: 2, FailureThreshold: 3}
	g, agent := startNodeGame(f, set)
	g.want("ready", "", "{}")
	g.awaitState(api.ServerReady)

	agent.Kill()
	f.member.Kill()
	g.want("beta.incrementCounter", `"rooms",1`, "{}")
	g.awaitWatch(`["rooms",{"count":2,`)
	f.member.Restart()
	agent = f.agent(g.script)
	g.claim(api.ClaimRequest{Labels: api.Labels{"match": "42"}})
	g.awaitWatch(`"state":"Allocated"`, `["match","42"]`, `["rooms",{"count":2,`)

	// The server lasts past its first three checks only if the pings arrive.
	for started := g.server().CreatedAt; time.Since(started) < 20*time.Second; time.Sleep(200 * time.Millisecond) {
		portdtest.Equal(t, "the state", g.server().State, api.ServerAllocated)
	}

	f.member.Kill()
	agent.Kill()
	g.want("shutdown", "", "{}")
	g.awaitWatch(`"state":"Shutdown"`)
	f.member.Restart()
	f.agent(g.script)
	ended := g.awaitServer("its removal", func(s api.Server) bool { return !s.RemovedAt.IsZero() })
	portdtest.Equal(t, "the reason", ended.Reason, api.ReasonRequested)
	portdtest.Equal(t, "the counter", ended.Counters["rooms"].Count, 2)
}
