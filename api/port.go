package api

import (
	"cmp"
	"fmt"
	"net/netip"
)

// Protocol is the transport protocol of a port.
type Protocol string

// The protocols. TCPUDP holds one number for both, and is answered as two entries.
const (
	TCP    Protocol = "TCP"
	UDP    Protocol = "UDP"
	SCTP   Protocol = "SCTP"
	TCPUDP Protocol = "TCPUDP"
)

// PortPolicy says who chooses a port's number.
type PortPolicy string

// The port policies.
const (
	// Dynamic lets portd pick HostPort.
	Dynamic PortPolicy = "Dynamic"
	// Passthrough lets portd pick HostPort, and sets ContainerPort to it.
	Passthrough PortPolicy = "Passthrough"
	// Static takes exactly HostPort, inside or outside any range.
	Static PortPolicy = "Static"
	// None holds nothing; the entry is only echoed.
	None PortPolicy = "None"
)

// Picks reports whether portd chooses the number under this policy.
func (p PortPolicy) Picks() bool { return p == Dynamic || p == Passthrough }

// MaxPort is the highest port number.
const MaxPort = 65535

// Port is one entry of a request or a lease. The zero value asks for one
// dynamic TCP port from the default range.
type Port struct {
	// Name is optional, and unique within the lease.
	Name string `json:"name,omitzero"`
	// PortPolicy defaults to Static if HostPort is given, else to Dynamic.
	PortPolicy PortPolicy `json:"portPolicy,omitzero"`
	// Range is where a pick comes from.
	Range    string   `json:"range,omitzero"`
	Protocol Protocol `json:"protocol,omitzero"`
	// HostIP is the address that the port is held on. Empty is every address.
	HostIP        string `json:"hostIP,omitzero"`
	HostPort      int    `json:"hostPort,omitzero"`
	ContainerPort int    `json:"containerPort,omitzero"`
	// Count makes the entry a block of consecutive ports from HostPort. Zero
	// stands for the default, 1, which a lease leaves out.
	Count int `json:"count,omitzero"`
	// Align makes a picked block start on a multiple of it. Zero stands for 1.
	Align int `json:"align,omitzero"`
}

// LastPort returns the highest number of the entry's block.
func (p Port) LastPort() int { return p.HostPort + max(p.Count, 1) - 1 }

// Split returns the two entries that a TCPUDP entry is answered with.
func (p Port) Split() (tcp, udp Port) {
	prefix := p.Name
	if prefix != "" {
		prefix += "-"
	}
	tcp, udp = p, p
	tcp.Name, tcp.Protocol = prefix+"tcp", TCP
	udp.Name, udp.Protocol = prefix+"udp", UDP
	return tcp, udp
}

func normalizePorts(ports []Port) *Error { return normalizePortsAt(ports, nil) }

// normalizePortsAt takes where each entry stood in the request, or nil if none has moved.
func normalizePortsAt(ports []Port, places []int) *Error {
	place := func(i int) int {
		if places != nil {
			return places[i]
		}
		return i
	}
	if ports == nil {
		return Invalidf("ports", "is required: send [{}] for one dynamic TCP port, or [] for none")
	}
	if len(ports) > MaxPorts {
		return Invalidf("ports", "has more than %d entries; use count for a block of ports", MaxPorts)
	}
	for i := range ports {
		err := ports[i].normalize()
		for earlier := 0; err == nil && earlier < i; earlier++ {
			err = ports[i].checkAgainst(&ports[earlier], place(earlier))
		}
		if err != nil {
			return err.within(fmt.Sprintf("ports[%d]", place(i)))
		}
	}
	return nil
}

func (p *Port) normalize() *Error {
	return cmp.Or(
		checkText("name", p.Name, MaxNameBytes),
		p.normalizeNumbers(),
		p.normalizePolicy(),
		p.normalizeProtocol(),
		p.normalizeRange(),
		p.normalizeHostIP(),
	)
}

func (p *Port) normalizeNumbers() *Error {
	switch {
	case p.HostPort < 0 || p.HostPort > MaxPort:
		return Invalidf("hostPort", "%d must be from 1 to %d", p.HostPort, MaxPort)
	case p.ContainerPort < 0 || p.ContainerPort > MaxPort:
		return Invalidf("containerPort", "%d must be from 1 to %d", p.ContainerPort, MaxPort)
	case p.Count < 0 || p.Count > MaxPort:
		return Invalidf("count", "must be from 1 to %d", MaxPort)
	case p.Align < 0 || p.Align > MaxPort:
		return Invalidf("align", "must be from 1 to %d", MaxPort)
	case p.LastPort() > MaxPort:
		return Invalidf("count", "%d from port %d runs past %d", p.Count, p.HostPort, MaxPort)
	}
	if p.Count == 1 {
		p.Count = 0
	}
	if p.Align == 1 {
		p.Align = 0
	}
	return nil
}

func (p *Port) normalizePolicy() (err *Error) {
	switch {
	case p.PortPolicy != "":
		p.PortPolicy, err = normalizeEnum("portPolicy", p.PortPolicy, Dynamic, Passthrough, Static, None)
	case p.HostPort != 0:
		p.PortPolicy = Static
	default:
		p.PortPolicy = Dynamic
	}
	switch {
	case p.PortPolicy.Picks() && p.HostPort != 0:
		return Invalidf("hostPort", "is picked by portd under the policy %s: leave it out, or use Static", p.PortPolicy)
	case p.PortPolicy == Static && p.HostPort == 0:
		return Invalidf("hostPort", "is required under the policy Static, from 1 to %d", MaxPort)
	case p.PortPolicy == Passthrough && p.ContainerPort != 0:
		return Invalidf("containerPort", "is set by portd under the policy Passthrough: leave it out, or use Dynamic")
	}
	return err
}

func (p *Port) normalizeProtocol() (err *Error) {
	p.Protocol, err = normalizeEnum("protocol", cmp.Or(p.Protocol, TCP), TCP, UDP, SCTP, TCPUDP)
	return err
}

// normalizeRange leaves the default range off an entry that picks nothing, so
// that such an entry does not depend on the range's existence.
func (p *Port) normalizeRange() (err *Error) {
	p.Range, err = normalizeName("range", cmp.Or(p.Range, DefaultRange))
	if !p.PortPolicy.Picks() && p.Range == DefaultRange {
		p.Range = ""
	}
	return err
}

func (p *Port) normalizeHostIP() *Error {
	if p.HostIP == "" {
		return nil
	}
	addr, err := netip.ParseAddr(p.HostIP)
	if err != nil || addr.Zone() != "" {
		return Invalidf("hostIP", "%.64q must be an IPv4 or IPv6 address, without a port, brackets or a zone", p.HostIP)
	}
	if addr = addr.Unmap(); addr.IsUnspecified() {
		p.HostIP = ""
	} else {
		p.HostIP = addr.String()
	}
	return nil
}

// checkAgainst refuses an entry that clashes with an earlier one of its request.
func (p *Port) checkAgainst(earlier *Port, index int) *Error {
	for _, name := range p.names() {
		for _, taken := range earlier.names() {
			if name != "" && name == taken {
				return Invalidf("name", "repeats %q, a name of ports[%d]; give each entry its own (TCPUDP takes NAME-tcp and NAME-udp)", name, index)
			}
		}
	}
	if p.PortPolicy == Static && earlier.PortPolicy == Static && p.Conflicts(*earlier) {
		return Invalidf("hostPort", "overlaps ports[%d] of the same request at port %d", index, max(p.HostPort, earlier.HostPort))
	}
	return nil
}

// names returns the names that the entry takes in the request and in the lease.
func (p *Port) names() [3]string {
	if p.Protocol != TCPUDP {
		return [3]string{p.Name}
	}
	tcp, udp := p.Split()
	return [3]string{p.Name, tcp.Name, udp.Name}
}

// Conflicts reports whether two normalized entries with their numbers cannot
// both be held on one node: they share a number and a protocol, and their
// addresses are equal or either is every address.
func (p Port) Conflicts(other Port) bool {
	return p.PortPolicy != None && other.PortPolicy != None &&
		p.HostPort <= other.LastPort() && other.HostPort <= p.LastPort() &&
		p.Protocol.overlaps(other.Protocol) &&
		(p.HostIP == other.HostIP || p.HostIP == "" || other.HostIP == "")
}

func (p Protocol) overlaps(other Protocol) bool {
	return p == other || p == TCPUDP && other != SCTP || other == TCPUDP && p != SCTP
}
