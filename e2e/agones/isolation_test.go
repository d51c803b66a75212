package agones

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func TestAListenerHasOnlyItsOwnServer(t *testing.T) {
	f := newFleet(t)
	f.put(arenaSet(2))
	f.agent(idle)
	games := f.games(2)
	own, other := games[0], games[1]
	before := other.server()
	own.ok("PUT /metadata/label", `{"key":"k","value":"v","name":"`+other.name+`"}`)
	own.ok("POST /ready", `{"name":"`+other.name+`"}`)
	own.awaitState(api.ServerReady)
	own.awaitShown(`"name":"` + own.name)
	other.awaitShown(`"name":"`+other.name, `"state":"Scheduled"`)
	portdtest.Equal(t, "the other server", other.server(), before)

	for _, header := range [][]string{{"Host", "game.example"}, {"Host", "127.0.0.1.example:80"}, {"Origin", "https://game.example"}, {"Origin", "null"}} {
		wantRefusal(t, own.call("POST /shutdown", "", header...), 7, "loopback")
	}
	for _, header := range [][]string{{"Host", "localhost:9358"}, {"Host", "[::1]:9358"}, {"Origin", "http://localhost:3000"}} {
		portdtest.Equal(t, fmt.Sprint(header), own.call("GET /gameserver", "", header...).status, http.StatusOK)
	}
	portdtest.Equal(t, "the state", own.server().State, api.ServerReady)
}

func TestNoPickTakesAListenersPorts(t *testing.T) {
	// The first range has all the ports that Linux chooses from by default.
	for _, wide := range []string{"10000-65000", "1024-65535"} {
		t.Run(wide, func(t *testing.T) {
			f := newFleet(t, "--range", "wide="+wide)
			g, _ := f.idleGame(arenaSet(1))
			for _, port := range []int{g.grpc, g.http} {
				if wide == "10000-65000" {
					portdtest.Equal(t, fmt.Sprint(port, " is in the range"), 10000 <= port && port <= 65000, false)
					continue
				}
				must(f.member.PutRange("one", fmt.Sprint(port)))(t)
				portdtest.Fails(t, portdtest.ErrorOf(f.member.Allocate("n1", "pick", api.Port{Range: "one"})), api.ErrRangeExhausted)
			}
		})
	}
}

// callGRPC sends bytes as the body of a gRPC call, and returns its status and message.
func callGRPC(t *testing.T, url string, body []byte) string {
	t.Helper()
	response := openGRPC(t, newCleartextClient(t), url, body) //nolint:bodyclose // openGRPC does
	must(io.Copy(io.Discard, response.Body))(t)
	return grpcStatusOf(response)
}

func grpcStatusOf(r *http.Response) string {
	return r.Header.Get("Grpc-Status") + r.Trailer.Get("Grpc-Status") + " " + r.Header.Get("Grpc-Message") + r.Trailer.Get("Grpc-Message")
}

func openGRPC(t *testing.T, c *http.Client, url string, body []byte) *http.Response {
	t.Helper()
	response, err := c.Post(url, "application/grpc", bytes.NewReader(body))
	portdtest.NoError(t, err)
	t.Cleanup(func() { response.Body.Close() })
	return response
}

// newCleartextClient speaks HTTP/2 without TLS.
func newCleartextClient(t *testing.T) *http.Client {
	transport := &http.Transport{Protocols: new(http.Protocols)}
	transport.Protocols.SetUnencryptedHTTP2(true)
	t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport}
}

// badFrames are bodies of a gRPC call, with the status that each gets.
var badFrames = []struct {
	body   []byte
	status string
}{
	{[]byte{0, 0, 0, 0, 2, 0x0a, 0x7f}, "3 unmarshal"},
	{[]byte{0, 0, 0, 0, 9, 1}, "13 protocol error: promised 9 bytes"},
	{append([]byte{0, 0, 0x20, 0, 0}, make([]byte, 2<<20)...), "8 message size 2097152 is larger"},
	{[]byte{0, 0xff, 0xff, 0xff, 0xff}, "8 "},
}

func TestBadCallsGetAClearError(t *testing.T) {
	g, _ := newFleet(t).idleGame(arenaSet(1))
	before := g.server()
	wantRefusal(t, g.call("POST /reserve", `{"seconds":`), 3, "not the JSON")
	wantRefusal(t, g.call("POST /reserve", `{"seconds":"soon"}`), 3, "not the JSON")
	wantRefusal(t, g.call("POST /ready", strings.Repeat("[", 100_000)), 3, "not the JSON")
	wantRefusal(t, g.call("POST /health", `ping`), 3, "a ping is {}")
	wantRefusal(t, g.call("PUT /metadata/annotation", `{"key":"k","value":"`+strings.Repeat("v", 1<<20)+`"}`), 3, "over the limit")
	wantRefusal(t, g.call("POST /nothing", ""), 5, "no call")

	service := "http://" + portdtest.Loopback(g.grpc) + "/agones.dev.sdk.SDK/"
	for _, frame := range badFrames {
		portdtest.Contains(t, "status "+callGRPC(t, service+"SetLabel", frame.body), "status "+frame.status)
	}
	empty := make([]byte, 5)
	portdtest.Contains(t, "status "+callGRPC(t, service+"Nothing", empty), "status 12 ")

	c := newCleartextClient(t)
	for range 200 {
		portdtest.Equal(t, "the status of a watch", grpcStatusOf(openGRPC(t, c, service+"WatchGameServer", empty)), " ") //nolint:bodyclose // openGRPC does
	}
	portdtest.Contains(t, callGRPC(t, service+"WatchGameServer", empty), "8 200 such streams are open")
	wantRefusal(t, g.call("GET /watch/gameserver", ""), 8, "200 such streams")
	portdtest.Equal(t, "the server", g.server(), before)
	g.ok("POST /health", "")
	g.ok("POST /ready", "")
	g.awaitState(api.ServerReady)
}

// fixedPortGame insists on the UDP port 7654, and on the SDK's usual one. It shows each packet in a
// label rather than answering it, as the pasta of Debian 12 loses the answers.
const fixedPortGame = `
import json, socket
from urllib.request import Request, urlopen
game = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
game.bind(("", 7654))
urlopen("http://127.0.0.1:9358/ready", b"{}")
while True:
    label = {"key": "heard", "value": game.recv(100).decode()}
    urlopen(Request("http://127.0.0.1:9358/metadata/label", json.dumps(label).encode(), method="PUT"))
`

func TestAGameWithAFixedPortRunsTwiceUnderPasta(t *testing.T) {
	const wrapper = "pasta --config-net -u {game}:7654 -T 9357:{sdk-grpc} -T 9358:{sdk-http} --"
	portdtest.Contains(t, string(must(os.ReadFile(filepath.Join("..", "..", "docs", "agones-sdk.md")))(t)), wrapper)
	command := strings.Fields(wrapper)
	portdtest.Program(t, command[0])
	if tun, err := os.OpenFile("/dev/net/tun", os.O_RDONLY, 0); err != nil {
		portdtest.Lacks(t, "the device that pasta needs: %v", err)
	} else {
		tun.Close()
	}
	if os.Geteuid() == 0 {
		command = slices.Insert(command, 1, "--runas", "0")
	}
	f, set := newFleet(t), arenaSet(2)
	set.Template.Ports[0].Protocol = api.UDP
	f.put(set)
	f.agentOf(append(command, portdtest.Program(t, "/usr/bin/python3"), "-c", fixedPortGame)...)
	for range 2 {
		server := f.claim(api.ClaimRequest{})
		player := must(net.Dial("udp", portdtest.Loopback(server.Ports[0].HostPort)))(t)
		defer player.Close()
		must(player.Write([]byte(server.Name)))(t)
		game{fleet: f, name: server.Name}.awaitServer("its own name in a label", func(s api.Server) bool { return s.Labels["agones.dev/sdk-heard"] == s.Name })
	}
}
