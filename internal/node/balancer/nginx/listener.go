package nginx

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/portd/portd/api"
)

// listener is a socket that nginx serves on.
type listener struct {
	Protocol api.Protocol
	At       netip.AddrPort
}

func (l listener) String() string { return l.At.String() + "/" + string(l.Protocol) }

func (l listener) MarshalText() ([]byte, error) { return []byte(l.String()), nil }

func (l *listener) UnmarshalText(text []byte) error {
	at, protocol, _ := strings.Cut(string(text), "/")
	l.Protocol = api.Protocol(protocol)
	return l.At.UnmarshalText([]byte(at))
}

// receives reports whether what this machine sends to an address is sure to come to the listener.
func (l listener) receives(to netip.AddrPort) bool {
	ip := l.At.Addr()
	return to == l.At || to.Port() == l.At.Port() && ip.IsUnspecified() && to.Addr().IsLoopback() && to.Addr().Is4() == ip.Is4()
}

func (l listener) overlaps(other listener) bool {
	a, b := l.At.Addr(), other.At.Addr()
	return l.Protocol == other.Protocol && l.At.Port() == other.At.Port() &&
		(a == b || a.Is4() == b.Is4() && (a.IsUnspecified() || b.IsUnspecified()))
}

// probe binds the socket for a moment. It is needed because nginx -t overlooks a port that is
// in use, and one such port fails a whole reload.
func (l listener) probe() error {
	family := "6"
	if l.At.Addr().Is4() {
		family = "4"
	}
	var socket io.Closer
	var err error
	if l.Protocol == api.UDP {
		socket, err = net.ListenUDP("udp"+family, net.UDPAddrFromAddrPort(l.At))
	} else {
		socket, err = net.ListenTCP("tcp"+family, net.TCPAddrFromAddrPort(l.At))
	}
	if cause, ok := errors.AsType[*os.SyscallError](err); ok {
		return cause.Err
	} else if err != nil {
		return err
	}
	return socket.Close()
}

func inUse(err error) bool { return errors.Is(err, syscall.EADDRINUSE) }

// assignListeners gives each listener to one site: its present owner, or else the first by
// name. It returns an error for each port that a site does not get.
func assignListeners(sites map[string]site, before map[listener]string, probe func(listener) error) (owners map[listener]string, problems map[string][]error) {
	owners, problems = map[listener]string{}, map[string][]error{}
	byNumber := map[uint16][]listener{}
	grant := func(name string, l listener) error {
		samePort := byNumber[l.At.Port()]
		if i := slices.IndexFunc(samePort, l.overlaps); i >= 0 {
			return fmt.Errorf("the service %s has it", owners[samePort[i]])
		}
		if err := probe(l); err != nil {
			return err
		}
		owners[l], byNumber[l.At.Port()] = name, append(samePort, l)
		return nil
	}
	names := slices.Sorted(maps.Keys(sites))
	for _, owning := range []bool{true, false} {
		for _, name := range names {
			for _, port := range sites[name].Ports {
				if (before[port.Listener] == name) != owning {
					continue
				}
				if err := grant(name, port.Listener); err != nil {
					problems[name] = append(problems[name], fmt.Errorf("cannot listen on %v: %w", port.Listener, err))
				}
			}
		}
	}
	return owners, problems
}

// awaitClosed gives the old workers time to close the listeners that a reload
// has dropped, so that the next change finds them free.
func awaitClosed(before, after map[listener]string) {
	open := slices.DeleteFunc(slices.Collect(maps.Keys(before)), func(l listener) bool { return after[l] != "" })
	poll(handOverTimeout, func() bool {
		open = slices.DeleteFunc(open, func(l listener) bool { return !inUse(l.probe()) })
		return len(open) == 0
	})
}
