package agent

import (
	"net"
	"runtime"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/client"
	"github.com/portd/portd/internal/portdtest"
)

func TestForeignPortsAreMarkedBusy(t *testing.T) {
	if runtime.GOOS != "linux" {
		portdtest.Lacks(t, "the socket table of Linux")
	}
	member := portdtest.Serve(t, "--range", "default=7000-7999")
	c := portdtest.Must(client.New(client.Config{Addrs: []string{member.Addr}}))(t)
	a := &agent{Config: Config{Client: c, Node: api.Node{Name: "n1"}}, sockets: newSocketTable("/proc")}
	stateOf := func(port int) api.PortState { return portdtest.Must(member.PortStatus("n1", port))(t).State }

	// They are more than one lease can name, and each is bound twice.
	foreign := sockets{{Protocol: api.TCP, HostPort: 22}}
	for port := 7000; port <= 7000+api.MaxPorts; port++ {
		foreign = append(foreign, api.Port{Protocol: api.TCP, HostPort: port}, api.Port{Protocol: api.TCP, HostPort: port, HostIP: "::1"})
	}
	portdtest.NoError(t, a.protectForeign(t.Context(), a.Node, foreign))
	portdtest.Equal(t, "the states", []api.PortState{stateOf(22), stateOf(7000), stateOf(7000 + api.MaxPorts), stateOf(7001 + api.MaxPorts)},
		[]api.PortState{api.PortFree, api.PortBusy, api.PortBusy, api.PortFree})

	bound := portdtest.ReservePort(t)
	defer portdtest.Must(net.Listen("tcp", portdtest.Loopback(bound)))(t).Close()
	a.foreign.Store(&sockets{{Protocol: api.TCP, HostPort: bound}, {Protocol: api.TCP, HostPort: bound + 1}})
	portdtest.NoError(t, a.renewBusy(t.Context()))
	portdtest.Equal(t, "the states of one that is still bound, and one that is not",
		[]api.PortState{stateOf(bound), stateOf(bound + 1)}, []api.PortState{api.PortBusy, api.PortFree})
	portdtest.Equal(t, "the leases", portdtest.Must(member.Leases(""))(t), nil)
}
