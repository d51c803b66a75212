package api

import (
	"cmp"
	"encoding/hex"
	"net/url"
	"slices"
	"strings"
)

const (
	maxHealthSeconds = 24 * 60 * 60
	maxProbeBytes    = 1024
)

// Health says how an agent checks that a server works. It has at most one probe.
type Health struct {
	Disabled bool `json:"disabled"`
	// InitialDelaySeconds is the time from the start until the first check. The default is 5.
	InitialDelaySeconds *int `json:"initialDelaySeconds,omitzero"`
	// PeriodSeconds is the time between checks, and the time that each has to succeed. The default is 5.
	PeriodSeconds int `json:"periodSeconds,omitzero"`
	// FailureThreshold failures in a row make a server Unhealthy. The default is 3.
	FailureThreshold int `json:"failureThreshold,omitzero"`

	TCP  *TCPProbe  `json:"tcp,omitzero"`
	HTTP *HTTPProbe `json:"http,omitzero"`
	UDP  *UDPProbe  `json:"udp,omitzero"`
}

// TCPProbe succeeds on a connection.
type TCPProbe struct {
	// Port is the name of one of the template's ports.
	Port string `json:"port"`
}

// HTTPProbe succeeds on a status of 200 to 399. It follows no redirect.
type HTTPProbe struct {
	Port string `json:"port"`
	// Path may have a query, and defaults to "/".
	Path string `json:"path,omitzero"`
}

// UDPProbe sends Send or the bytes of SendHex, and succeeds on any answer.
type UDPProbe struct {
	Port    string `json:"port"`
	Send    string `json:"send,omitzero"`
	SendHex string `json:"sendHex,omitzero"`
}

// OrDefault returns a copy with the defaults filled in. h may be nil.
func (h *Health) OrDefault() Health {
	full := *cmp.Or(h, &Health{})
	full.InitialDelaySeconds = cmp.Or(full.InitialDelaySeconds, new(5))
	full.PeriodSeconds = cmp.Or(full.PeriodSeconds, 5)
	full.FailureThreshold = cmp.Or(full.FailureThreshold, 3)
	return full
}

// NeedsPings reports whether a game is to show its health by the pings of Agones's SDK. h may be nil.
func (h *Health) NeedsPings() bool {
	return h == nil || !h.Disabled && h.TCP == nil && h.HTTP == nil && h.UDP == nil
}

func (h *Health) normalize(ports []Port) *Error {
	if h == nil {
		return nil
	}
	*h = h.OrDefault()
	return cmp.Or(checkOptional("initialDelaySeconds", h.InitialDelaySeconds, 0, maxHealthSeconds),
		checkBetween("periodSeconds", h.PeriodSeconds, 1, maxHealthSeconds),
		checkBetween("failureThreshold", h.FailureThreshold, 1, MaxReplicas), h.normalizeProbe(ports))
}

func (h *Health) normalizeProbe(ports []Port) *Error {
	const secondProbe = "is a second probe; give one of tcp, http and udp"
	switch {
	case h.UDP != nil && (h.TCP != nil || h.HTTP != nil):
		return Invalidf("udp", secondProbe)
	case h.HTTP != nil && h.TCP != nil:
		return Invalidf("http", secondProbe)
	case h.TCP != nil:
		return checkProbePort(h.TCP.Port, ports).within("tcp")
	case h.HTTP != nil:
		return cmp.Or(checkProbePort(h.HTTP.Port, ports), h.HTTP.normalize()).within("http")
	case h.UDP != nil:
		return cmp.Or(checkProbePort(h.UDP.Port, ports), h.UDP.check()).within("udp")
	default:
		return nil
	}
}

func checkProbePort(name string, ports []Port) *Error {
	named := slices.IndexFunc(ports, func(p Port) bool {
		tcp, udp := p.Split()
		return p.Name == name || p.Protocol == TCPUDP && (tcp.Name == name || udp.Name == name)
	})
	switch {
	case name == "":
		return Invalidf("port", "is required: the name of one of the template's ports")
	case named < 0:
		return Invalidf("port", "%.256q is not the name of one of the template's ports", name)
	case ports[named].PortPolicy == None:
		return Invalidf("port", "%q has the policy None, so the server holds no number to probe", name)
	default:
		return nil
	}
}

func (p *HTTPProbe) normalize() *Error {
	if !strings.HasPrefix(p.Path, "/") {
		p.Path = "/" + p.Path
	}
	if err := checkText("path", p.Path, maxProbeBytes); err != nil {
		return err
	}
	if _, err := url.ParseRequestURI(p.Path); err != nil || strings.Contains(p.Path, " ") {
		return Invalidf("path", "%q must be a path as in a URL, such as /health", p.Path)
	}
	return nil
}

func (p *UDPProbe) check() *Error {
	switch payload, err := hex.DecodeString(p.SendHex); {
	case p.Send != "" && p.SendHex != "":
		return Invalidf("sendHex", "cannot go with send; give one of them")
	case err != nil:
		return Invalidf("sendHex", "must be pairs of hexadecimal digits, such as ffff01")
	case len(p.Send) > maxProbeBytes:
		return Invalidf("send", "is %d bytes long; the limit is %d", len(p.Send), maxProbeBytes)
	case len(payload) > maxProbeBytes:
		return Invalidf("sendHex", "stands for %d bytes; the limit is %d", len(payload), maxProbeBytes)
	default:
		return nil
	}
}
