package probe

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func checkAt(t *testing.T, health api.Health, protocol api.Protocol, address net.Addr) error {
	port := api.Port{Name: "p", Protocol: protocol, HostPort: int(netip.MustParseAddrPort(address.String()).Port())}
	return portdtest.Must(New(&health, []api.Port{port}))(t)(t.Context())
}

func TestProbeGoesOnlyToAPortThatTheServerHolds(t *testing.T) {
	ports := []api.Port{
		{Name: "game", Protocol: api.UDP, HostPort: 1},
		{Name: "dns-tcp", Protocol: api.TCP, HostPort: 2, HostIP: "127.0.0.9"},
		{Name: "dns-udp", Protocol: api.UDP, HostPort: 2, HostIP: "::"},
		{Name: "inner", Protocol: api.TCP, PortPolicy: api.None, ContainerPort: 3},
		{Name: "abroad", Protocol: api.TCP, HostPort: 4, HostIP: "203.0.113.9"},
		{Name: "group", Protocol: api.UDP, HostPort: 5, HostIP: "ff05::5"},
	}
	for asked, want := range map[string]string{
		"game/UDP": "127.0.0.1:1", "dns/TCP": "127.0.0.9:2", "dns/UDP": "[::1]:2", "dns-udp/UDP": "[::1]:2",
		"game/TCP": "", "dns-udp/TCP": "", "inner/TCP": "", "22/TCP": "", "abroad/TCP": "", "group/UDP": "",
	} {
		name, protocol, _ := strings.Cut(asked, "/")
		got, err := addressOf(name, api.Protocol(protocol), ports)
		portdtest.Equal(t, asked, got, want)
		portdtest.Equal(t, asked+" is refused", err != nil, want == "")
	}
}

func TestEveryAddressOfThisMachineIsLocal(t *testing.T) {
	for _, address := range portdtest.Must(net.InterfaceAddrs())(t) {
		portdtest.NoError(t, checkLocal(netip.MustParsePrefix(address.String()).Addr()))
	}
}

func TestHTTPAndTCP(t *testing.T) {
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a probe reached another server") }))
	defer other.Close()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		status, _ := strconv.Atoi(r.URL.Query().Get("status"))
		w.Header().Set("Location", other.URL)
		w.WriteHeader(status)
	}))
	elsewhere := other.Listener.Addr().String()
	for path, healthy := range map[string]bool{
		"/?status=200": true, "/?status=302": true, "/?status=399": true, "/?status=400": false, "/?status=503": false,
		"//" + elsewhere + "/?status=200": true, "/@" + elsewhere + "/?status=200": true,
	} {
		err := checkAt(t, api.Health{HTTP: &api.HTTPProbe{Port: "p", Path: path}}, api.TCP, server.Listener.Addr())
		portdtest.Equal(t, path, err == nil, healthy)
	}
	portdtest.NoError(t, checkAt(t, api.Health{TCP: &api.TCPProbe{Port: "p"}}, api.TCP, server.Listener.Addr()))
	server.Close()

	closed := &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: portdtest.ReservePort(t)}
	portdtest.Fails(t, checkAt(t, api.Health{TCP: &api.TCPProbe{Port: "p"}}, api.TCP, closed), syscall.ECONNREFUSED)
}

func TestUDPSucceedsOnAnyAnswer(t *testing.T) {
	socket := portdtest.Must(net.ListenPacket("udp", "127.0.0.1:0"))(t)
	defer socket.Close()
	for want, probe := range map[string]api.UDPProbe{"ping": {Send: "ping"}, "\xff\x00": {SendHex: "ff00"}, "": {}} {
		got := make(chan string)
		go func() {
			packet := make([]byte, 16)
			size, from, _ := socket.ReadFrom(packet)
			_, _ = socket.WriteTo(packet[:size], from)
			got <- string(packet[:size])
		}()
		probe.Port = "p"
		portdtest.NoError(t, checkAt(t, api.Health{UDP: &probe}, api.UDP, socket.LocalAddr()))
		portdtest.Equal(t, "what was sent", <-got, want)
	}
}

// A script has a letter for each check: it passes (+), fails (-), hangs (h), or fails while portd is away (a).
func TestFailuresInARow(t *testing.T) {
	for _, c := range []struct {
		script            string
		serving           bool
		passed, unhealthy int
	}{
		{"----+", false, 4, -1},
		{"---", true, -1, 2},
		{"+--+--+", false, 0, -1},
		{"+-h-", false, 0, 3},
		{"+aaaaa-+", false, 0, -1},
		{"+-aa---", false, 0, 6},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Duration(len(c.script))*time.Second-time.Millisecond)
			defer cancel()
			begin, passed, unhealthy := time.Now(), -1, -1
			second := func() int { return int(time.Since(begin) / time.Second) }
			Monitor{
				Period: time.Second, Threshold: 3,
				Check: func(ctx context.Context) error {
					switch c.script[second()] {
					case '+':
						return nil
					case 'h':
						<-ctx.Done()
					}
					return errors.New("failed")
				},
				Serving:   func() bool { return c.serving },
				InContact: func(context.Context) bool { return c.script[second()] != 'a' },
				Passed:    func() { passed = second() },
				Failed:    func(error) { unhealthy = second() },
			}.Run(ctx)
			portdtest.Equal(t, c.script, []int{passed, unhealthy}, []int{c.passed, c.unhealthy})
		})
	}
}
