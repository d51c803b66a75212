package e2e

import (
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func TestClientsBindWhatTheyAreGiven(t *testing.T) {
	// There are barely more ports than clients, so each changes hands many times.
	// They lie below both the harness's ports and the ephemeral ones.
	const clients, rounds, firstPort, ports = 200, 15, 18000, 220
	m := serve(t, "--range", fmt.Sprintf("default=%d-%d", firstPort, firstPort+ports-1))

	host := &sharedHost{client: m.Client}
	var running sync.WaitGroup
	for client := range clients {
		running.Go(func() {
			for round := range rounds {
				if err := host.usePort(fmt.Sprintf("client-%d/%d", client, round)); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	running.Wait()

	if bound := host.bound.Load(); bound <= ports {
		t.Errorf("only %d of %d binds succeeded, too few to reuse a port", bound, clients*rounds)
	}
	equal(t, "leases left", must(m.Leases(""))(t), nil)
}

// sharedHost is this machine, as the clients of one node use it.
type sharedHost struct {
	client *portdtest.Client
	// users maps a port to the id that has been given it. That tells a
	// collision between clients from a port that an unrelated process holds.
	users sync.Map
	bound atomic.Int64
}

func (h *sharedHost) usePort(id string) error {
	const node = "localhost"
	lease, err := h.client.Allocate(node, id, api.Port{Protocol: api.TCPUDP})
	if err != nil {
		return err
	}
	port := lease.Ports[0].HostPort
	if other, taken := h.users.LoadOrStore(port, id); taken {
		return fmt.Errorf("%s was given port %d while %s has it", id, port, other)
	}
	// A request made with the sockets open keeps them open while others bind.
	err = whileBound(port, func() error {
		h.bound.Add(1)
		status, err := h.client.PortStatus(node, port)
		if err == nil && (len(status.Holders) != 2 || status.Holders[0].Holder != id) {
			err = fmt.Errorf("%s has bound port %d, whose holders are %v", id, port, status.Holders)
		}
		return err
	})
	if err != nil && !errors.Is(err, syscall.EADDRINUSE) {
		return err
	}
	h.users.Delete(port)
	_, err = h.client.FreeWith(api.FreeRequest{Node: node, ID: id, Serial: &lease.Serial})
	return err
}

func whileBound(port int, use func() error) error {
	tcp, err := net.Listen("tcp", portdtest.Loopback(port))
	if err != nil {
		return err
	}
	udp, err := net.ListenPacket("udp", portdtest.Loopback(port))
	if err != nil {
		return errors.Join(err, tcp.Close())
	}
	return errors.Join(use(), udp.Close(), tcp.Close())
}
