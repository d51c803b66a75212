package nftables

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"strings"
	"syscall"

	"github.com/prometheus/procfs"
)

// checkForwarding fails unless the machine forwards packets of an address's family, or for :: of both.
func checkForwarding(ip netip.Addr) error {
	var problems []error
	check := func(setting string) {
		value, err := os.ReadFile("/proc/sys/" + strings.ReplaceAll(setting, ".", "/"))
		if err == nil && string(bytes.TrimSpace(value)) == "0" {
			problems = append(problems, fmt.Errorf("the nftables provider needs IP forwarding; run sysctl -w %s=1, and keep that in /etc/sysctl.d", setting))
		}
	}
	if ip.Is4() || ip.IsUnspecified() {
		check("net.ipv4.ip_forward")
	}
	if ip.Is6() {
		check("net.ipv6.conf.all.forwarding")
	}
	return errors.Join(problems...)
}

// addressesFor returns ip, or for 0.0.0.0 and :: the addresses at which other machines reach this one.
func addressesFor(ip netip.Addr) (addresses []netip.Addr, _ error) {
	if !ip.IsUnspecified() {
		return []netip.Addr{ip}, nil
	}
	assigned, err := net.InterfaceAddrs()
	if err != nil {
		return nil, err
	}
	for _, a := range assigned {
		prefix, err := netip.ParsePrefix(a.String())
		if err == nil && prefix.Addr().IsGlobalUnicast() && (ip.Is6() || prefix.Addr().Is4()) {
			addresses = append(addresses, prefix.Addr())
		}
	}
	if len(addresses) == 0 {
		return nil, errors.New("this machine has no address but loopback and link-local ones")
	}
	return addresses, nil
}

// checkAddress fails unless a program on this machine could listen at an address.
func checkAddress(ip netip.Addr) error {
	return probe(listener{udp, netip.AddrPortFrom(ip, 0)})
}

// probe binds a listener's port for a moment. A rule would take the clients of a program that
// listens there, such as sshd, or the traffic for the address of another machine.
func probe(l listener) error {
	var socket io.Closer
	var err error
	switch l.protocol {
	case udp:
		socket, err = net.ListenUDP("udp", net.UDPAddrFromAddrPort(l.at))
	case tcp:
		socket, err = net.ListenTCP("tcp", net.TCPAddrFromAddrPort(l.at))
	default:
		return checkAddress(l.at.Addr())
	}
	cause, ok := errors.AsType[*os.SyscallError](err)
	switch {
	case errors.Is(err, syscall.EACCES):
		return probeLowPort(l)
	case ok:
		return cause.Err
	case err != nil:
		return err
	}
	return socket.Close()
}

// probeLowPort is probe for a port that this process may not bind. The kernel has accepted the address by then.
func probeLowPort(l listener) error {
	const listening = 10 // the state of a TCP socket
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return err
	}
	// A machine without IPv6 has no list for it.
	var inUse bool
	check := func(ip net.IP, port uint64) {
		local, _ := netip.AddrFromSlice(ip)
		local = local.Unmap()
		inUse = inUse || port == uint64(l.at.Port()) && (local.IsUnspecified() || local == l.at.Addr())
	}
	//nolint:staticcheck // netlink is faster, but this runs only when a low port is added
	if l.protocol == tcp {
		v4, _ := proc.NetTCP()
		v6, _ := proc.NetTCP6()
		for _, socket := range append(v4, v6...) {
			if socket.St == listening {
				check(socket.LocalAddr, socket.LocalPort)
			}
		}
	} else {
		v4, _ := proc.NetUDP()
		v6, _ := proc.NetUDP6()
		for _, socket := range append(v4, v6...) {
			check(socket.LocalAddr, socket.LocalPort)
		}
	}
	if inUse {
		return syscall.EADDRINUSE
	}
	return nil
}
