package cluster

import (
	"errors"
	"log/slog"
	"net"
	"testing"

	"github.com/portd/portd/internal/core/peer"
	"github.com/portd/portd/internal/portdtest"
	"github.com/portd/portd/raftfsm"
)

func TestAFormerLeaderThatIsSilentIsNotTriedFirst(t *testing.T) {
	t.Parallel()
	c := openLeader(t, new(raftfsm.FSM)) // which has no replica of the meta group
	listener := portdtest.Must(net.Listen("tcp", "127.0.0.1:0"))(t)
	alive := peer.Serve(listener, peer.Plain, "alive", listener.Addr().String(), slog.New(slog.DiscardHandler))
	t.Cleanup(func() { portdtest.NoError(t, alive.Close()) })
	port := c.config.Port
	alive.SetCluster("test")
	port.SetCluster("test")
	port.SetMembers(map[string]string{"alive": listener.Addr().String(), "dead": portdtest.Loopback(portdtest.ReservePort(t))})

	c.slot(Meta).remember("dead")
	portdtest.Equal(t, "the first try, before any probe", c.target(Meta, 0), "dead")
	go port.Probe(t.Context())
	portdtest.Eventually(t, func() error {
		if !port.IsSilent("dead") || c.target(Meta, 0) != "alive" || c.target(Meta, 0) != "alive" {
			return errors.New("the silent member is still tried")
		}
		return nil
	})
	portdtest.Equal(t, "the try after a redirect", c.target(Meta, 1), "dead")
	c.slot(Meta).hint.Store(nil)
	portdtest.Equal(t, "whether it gets its turn after the others", c.target(Meta, 1) == "dead" || c.target(Meta, 2) == "dead", true)
}
