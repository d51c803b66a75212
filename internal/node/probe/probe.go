// Package probe checks the health of a server over TCP, HTTP or UDP. It runs in the agent.
// A check goes only to a port that the server's lease holds on this machine, whatever the template or the server says.
package probe

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"

	"github.com/portd/portd/api"
)

// maxHeaderBytes bounds what is read of an HTTP answer.
const maxHeaderBytes = 64 << 10

// Check tries a server once, until it has an answer or the context ends.
type Check func(context.Context) error

// New returns the check of a template's health on a lease's ports. It is nil if there is no probe.
func New(health *api.Health, ports []api.Port) (Check, error) {
	switch {
	case health == nil || health.Disabled:
		return nil, nil
	case health.TCP != nil:
		to, err := addressOf(health.TCP.Port, api.TCP, ports)
		return func(ctx context.Context) error { return checkTCP(ctx, to) }, err
	case health.HTTP != nil:
		to, err := addressOf(health.HTTP.Port, api.TCP, ports)
		return func(ctx context.Context) error { return checkHTTP(ctx, to, health.HTTP.Path) }, err
	case health.UDP != nil:
		to, err := addressOf(health.UDP.Port, api.UDP, ports)
		payload, hexErr := hex.DecodeString(health.UDP.SendHex)
		payload = append(payload, health.UDP.Send...)
		return func(ctx context.Context) error { return checkUDP(ctx, to, payload) }, cmp.Or(err, hexErr)
	default:
		return nil, nil
	}
}

// addressOf refuses a port in another protocol, as the same number may there be someone else's.
func addressOf(name string, protocol api.Protocol, ports []api.Port) (string, error) {
	tcp, udp := api.Port{Name: name}.Split()
	half := tcp.Name
	if protocol == api.UDP {
		half = udp.Name
	}
	for _, name := range []string{name, half} {
		i := slices.IndexFunc(ports, func(p api.Port) bool { return p.Name == name && p.Protocol == protocol && p.HostPort != 0 })
		if i >= 0 {
			host := hostOf(ports[i])
			if err := checkLocal(host); err != nil {
				return "", fmt.Errorf("the health probe cannot go to the port %q: %w", name, err)
			}
			return netip.AddrPortFrom(host, uint16(ports[i].HostPort)).String(), nil
		}
	}
	return "", fmt.Errorf("the health probe needs a %s port named %q, and the server has none", protocol, name)
}

func hostOf(port api.Port) netip.Addr {
	switch host, err := netip.ParseAddr(port.HostIP); {
	case host == netip.IPv6Unspecified():
		return netip.IPv6Loopback()
	case err != nil || host.IsUnspecified():
		return netip.AddrFrom4([4]byte{127, 0, 0, 1})
	default:
		return host
	}
}

// checkLocal keeps a template's hostIP from aiming the agent at another machine.
func checkLocal(host netip.Addr) error {
	if host.IsLoopback() {
		return nil
	}
	own, err := net.InterfaceAddrs()
	isHost := func(address net.Addr) bool {
		network, ok := address.(*net.IPNet)
		return ok && network.IP.Equal(host.AsSlice())
	}
	if err == nil && !slices.ContainsFunc(own, isHost) {
		err = fmt.Errorf("its hostIP %s is no address of this machine", host)
	}
	return err
}

func checkTCP(ctx context.Context, address string) error {
	connection, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err == nil {
		_ = connection.Close()
	}
	return err
}

func checkHTTP(ctx context.Context, address, path string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+path, nil)
	if err != nil {
		return err
	}
	request.Header.Set("User-Agent", "portd-probe")
	// A bare transport follows no redirect and uses no proxy. This one dials nothing but the address.
	transport := &http.Transport{
		DialContext: func(context.Context, string, string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", address)
		},
		DisableKeepAlives:      true,
		MaxResponseHeaderBytes: maxHeaderBytes,
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	_ = response.Body.Close()
	if response.StatusCode < 200 || response.StatusCode > 399 {
		return fmt.Errorf("GET %s got the status %d", path, response.StatusCode)
	}
	return nil
}

func checkUDP(ctx context.Context, address string, payload []byte) error {
	socket, err := new(net.Dialer).DialContext(ctx, "udp", address)
	if err != nil {
		return err
	}
	defer socket.Close()
	defer context.AfterFunc(ctx, func() { _ = socket.Close() })()
	// If the server has not bound its port, the kernel may give it to this socket, which would answer itself.
	if socket.LocalAddr().String() == address {
		return errors.New("nothing listens on " + address)
	}
	if _, err := socket.Write(payload); err != nil {
		return err
	}
	_, err = socket.Read(make([]byte, 1))
	return err
}
