package agent

import (
	"net"
	"net/netip"
	"runtime"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func TestSocketTableShowsWhatIsBound(t *testing.T) {
	if runtime.GOOS != "linux" {
		portdtest.Lacks(t, "the socket table of Linux")
	}
	tcp := portdtest.ReservePort(t)
	udp := tcp + 1
	listener := portdtest.Must(net.Listen("tcp", portdtest.Loopback(tcp)))(t)
	defer listener.Close()
	socket := portdtest.Must(net.ListenPacket("udp", portdtest.Loopback(udp)))(t)
	defer socket.Close()
	connection := portdtest.Must(net.Dial("tcp", listener.Addr().String()))(t)
	defer connection.Close()
	outgoing := int(netip.MustParseAddrPort(connection.LocalAddr().String()).Port())

	table := portdtest.Must(readSockets("/proc"))(t)
	for port, want := range map[api.Port]bool{
		{Protocol: api.TCP, HostPort: tcp}:                      true,
		{Protocol: api.UDP, HostPort: udp}:                      true,
		{Protocol: api.UDP, HostPort: tcp, Count: 2}:            true,
		{Protocol: api.TCP, HostPort: tcp, HostIP: "127.0.0.1"}: true,
		{Protocol: api.TCP, HostPort: tcp, HostIP: "127.0.0.2"}: false,
		{Protocol: api.UDP, HostPort: tcp}:                      false,
		{Protocol: api.TCP, HostPort: udp}:                      false,
		{Protocol: api.TCP, HostPort: outgoing}:                 false,
	} {
		if got := table.bind(port); got != want {
			t.Errorf("%+v is bound: %t, want %t", port, got, want)
		}
	}
}

func TestMissingSocketTableIsAnError(t *testing.T) {
	portdtest.Fails(t, portdtest.ErrorOf(readSockets(t.TempDir())), nil, "net/tcp")
}

func TestSCTPEndpoints(t *testing.T) {
	portdtest.Equal(t, "the sockets", parseSCTP(` ENDPT     SOCK   STY SST HBKT LPORT   UID INODE LADDRS
ffff8801 ffff8802 2   10  29   3868      0 4242 10.0.0.1 0000:0000:0000:0000:0000:0000:0000:0001 
ffff8803 ffff8804 2   10  30   2905      0 4243 0.0.0.0 
`), sockets{
		{Protocol: api.SCTP, HostPort: 3868, HostIP: "10.0.0.1"}, {Protocol: api.SCTP, HostPort: 3868, HostIP: "::1"}, {Protocol: api.SCTP, HostPort: 2905},
	})
}
