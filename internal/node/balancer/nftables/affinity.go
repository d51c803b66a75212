package nftables

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"
)

// The kernel remembers the backend of each IPv4 client of a sticky route. nft 1.0 cannot write
// a rule that remembers an IPv6 address with a port, so IPv6 clients go by a consistent hash.

const (
	// stickySet has the listeners that remember, and affinityMap the backend of each of their clients.
	stickySet, affinityMap = "sticky4", "affinity4"
	// affinityTimeout is how long after its last new flow a client is remembered, as in Kubernetes.
	affinityTimeout = 3 * time.Hour
	// maxRemembered bounds the remembered clients. Further ones go by a hash of their address.
	maxRemembered = 1 << 20
	// maxAffinityDeletions bounds the tries to forget clients in one change. After them it fails, and is tried again later.
	maxAffinityDeletions = 10
	// hashBuckets is how many shares a consistent hash divides the clients into.
	hashBuckets = 4096
)

// remembers reports whether the kernel may remember clients for a listener's route.
func (r *route) remembers(l listener) bool { return (r.sticky || r.inherited) && l.at.Addr().Is4() }

// choices returns the values of a listener's map of backends. For a consistent hash, each
// bucket has the backend that scores highest for it, so a change moves as few buckets as it can.
func (r *route) choices(l listener) []netip.AddrPort {
	if !r.sticky || r.remembers(l) || len(r.backends) == 0 {
		return r.backends
	}
	chosen, best := make([]netip.AddrPort, hashBuckets), make([]uint64, hashBuckets)
	for _, backend := range r.backends {
		seed := xxhash.Sum64String(backend.String())
		scores := rand.NewPCG(seed, seed)
		for bucket := range chosen {
			if score := scores.Uint64(); score >= best[bucket] {
				chosen[bucket], best[bucket] = backend, score
			}
		}
	}
	return chosen
}

// affinity is the backend that a client of a listener is remembered for.
type affinity struct {
	flowKey
	client  netip.Addr
	expires time.Duration
}

func (a affinity) key() string { return a.listener.key() + " . " + a.client.String() }

// writeAffinityRules has each new flow of a sticky listener remembered, once its backend is chosen.
func (s *script) writeAffinityRules() {
	const listenerType = "ipv4_addr . inet_proto . inet_service"
	s.command("add set", "%s { type %s; }", stickySet, listenerType)
	s.command("add map", "%s { type %s . ipv4_addr : ipv4_addr . inet_service; flags dynamic, timeout; timeout %ds; size %d; }",
		affinityMap, listenerType, int(affinityTimeout.Seconds()), maxRemembered)
	listener, target := families[0].trackedListener(), families[0].trackedTarget()
	for _, hook := range [...]string{"input", "postrouting"} {
		for _, p := range [...]protocol{tcp, udp, sctp} {
			s.command("add rule", "%s %s %s @%s update @%s { %s . ct original ip saddr : %s }", hook, translated(p), listener, stickySet, affinityMap, listener, target)
		}
	}
}

func (s *script) rememberAffinity(remembered []affinity) {
	elements := make([]string, len(remembered))
	for i, a := range remembered {
		elements[i] = fmt.Sprintf("%s expires %ds : %s", a.key(), max(1, int(a.expires.Seconds())), pair(a.target))
	}
	s.elements("add", affinityMap, elements...)
}

// forgetAffinity adds the entries first, as one may have expired since it was read.
func (s *script) forgetAffinity(remembered []affinity) {
	s.rememberAffinity(remembered)
	keys := make([]string, len(remembered))
	for i, a := range remembered {
		keys[i] = a.key()
	}
	s.elements("delete", affinityMap, keys...)
}

// losesAffinity reports whether a change may leave a client remembered for what is no backend.
func losesAffinity(l listener, before, after *route) bool {
	switch {
	case before == nil || !before.remembers(l):
		return false
	case after == nil || !after.sticky || before.inherited:
		return true
	}
	kept := setOf(after.backends)
	return slices.ContainsFunc(before.backends, func(b netip.AddrPort) bool { return !kept[b] })
}

// keptBy returns a test of whether a client is remembered for a backend of the routes.
func keptBy(routes map[listener]*route) func(affinity) bool {
	backends := map[listener]map[netip.AddrPort]bool{}
	return func(a affinity) bool {
		r := routes[a.listener]
		if r == nil || !r.sticky {
			return r != nil && r.inherited
		}
		if backends[a.listener] == nil {
			backends[a.listener] = setOf(r.backends)
		}
		return backends[a.listener][a.target]
	}
}
