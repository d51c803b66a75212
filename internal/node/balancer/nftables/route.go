package nftables

import (
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/portd/portd/api"
)

// protocol is the number of a transport protocol.
type protocol uint8

const (
	tcp  protocol = syscall.IPPROTO_TCP
	udp  protocol = syscall.IPPROTO_UDP
	sctp protocol = 132
)

var protocols = map[api.Protocol]protocol{api.TCP: tcp, api.UDP: udp, api.SCTP: sctp}

// String returns nft's word for it.
func (p protocol) String() string {
	switch p {
	case tcp:
		return "tcp"
	case udp:
		return "udp"
	default:
		return "sctp"
	}
}

// listener is where clients reach one port of a service.
type listener struct {
	protocol protocol
	at       netip.AddrPort
}

func (l listener) String() string { return l.at.String() + "/" + strings.ToUpper(l.protocol.String()) }

// holder names the server, or the node port, that has a target, and so tells the users of one
// address and port apart. It is a hash, which for a server is followed by "/" and the set's name.
type holder string

func nodeHolder(node string, nodePort int) holder { return hashOf(node + " " + strconv.Itoa(nodePort)) }

func serverHolder(node, server string) holder { return hashOf(node + "/" + server) }

func hashOf(text string) holder {
	sum := sha256.Sum256([]byte(text))
	return holder(hex.EncodeToString(sum[:8]))
}

// holderOf returns the holder of a backend's port. set is a result of [recordedSet].
func holderOf(set string, backend api.Backend, port api.BackendPort) holder {
	switch {
	case backend.Server == "":
		return nodeHolder(backend.Node, port.Port)
	case set == "":
		return serverHolder(backend.Node, backend.Server)
	default:
		return serverHolder(backend.Node, backend.Server) + "/" + holder(set)
	}
}

// split returns a holder without its set, and the set or "".
func (h holder) split() (_ holder, set string) {
	hash, set, _ := strings.Cut(string(h), "/")
	return holder(hash), set
}

// route is what happens to the flows of one listener. It is not changed once it is made.
type route struct {
	// service is a [shortName].
	service, uid string
	// allowed, unless it is empty, has the only clients that are let in.
	allowed []netip.Prefix
	sticky  bool
	// backends get the new flows. Their indexes are the keys of a map in the table.
	backends []netip.AddrPort
	// targets has the backends, and all former ones that may still have flows.
	targets map[netip.AddrPort]holder
	// leased says that the targets are servers, so that a new holder of one is another process.
	leased bool
	// inherited says that an earlier provider wrote the route. Only its service, UID and targets are known.
	inherited bool
}

// withRunning returns the route without the targets whose holders no longer run.
func (r *route) withRunning(running map[holder]bool) *route {
	next := *r
	next.targets = maps.Clone(r.targets)
	maps.DeleteFunc(next.targets, func(_ netip.AddrPort, h holder) bool {
		hash, _ := h.split()
		return !running[hash]
	})
	next.backends = slices.DeleteFunc(slices.Clone(r.backends), func(b netip.AddrPort) bool { return next.targets[b] == "" })
	return &next
}

// withTargetsOf returns the route with the targets of an earlier one added, so that their flows go on.
func (r *route) withTargetsOf(earlier *route) *route {
	if earlier == nil || earlier.uid != r.uid {
		return r
	}
	next := *r
	next.targets = make(map[netip.AddrPort]holder, len(earlier.targets))
	maps.Copy(next.targets, earlier.targets)
	maps.Copy(next.targets, r.targets)
	return &next
}

// interim returns the targets whose flows end between two routes, either of which may be nil, and
// the route that holds until they have. That sends those targets no new flow but still lists
// them, so that the next provider ends their flows if this one is killed.
func interim(before, after *route) (_ *route, ended []netip.AddrPort) {
	if before == nil {
		return after, nil
	}
	for target, was := range before.targets {
		if after == nil || after.uid != before.uid || after.targets[target] == "" || after.leased && after.targets[target] != was {
			ended = append(ended, target)
		}
	}
	switch {
	case len(ended) == 0:
		return after, nil
	case after == nil || after.uid != before.uid:
		return &route{service: before.service, uid: before.uid, allowed: before.allowed, targets: before.targets}, ended
	}
	between := *after
	between.targets = maps.Clone(after.targets)
	for _, target := range ended {
		delete(between.targets, target)
	}
	between.backends = slices.DeleteFunc(slices.Clone(after.backends), func(b netip.AddrPort) bool { return between.targets[b] == "" })
	for _, target := range ended {
		between.targets[target] = before.targets[target]
	}
	return &between, ended
}

// arrange orders the wanted backends so that as many as possible keep their present index.
func arrange(wanted, present []netip.AddrPort) []netip.AddrPort {
	unplaced := setOf(wanted)
	arranged := make([]netip.AddrPort, len(wanted))
	for i, backend := range present[:min(len(present), len(wanted))] {
		if unplaced[backend] {
			arranged[i], unplaced[backend] = backend, false
		}
	}
	free := 0
	for _, backend := range wanted {
		if unplaced[backend] {
			for arranged[free].IsValid() {
				free++
			}
			arranged[free] = backend
		}
	}
	return arranged
}

func setOf(backends []netip.AddrPort) map[netip.AddrPort]bool {
	set := make(map[netip.AddrPort]bool, len(backends))
	for _, backend := range backends {
		set[backend] = true
	}
	return set
}
