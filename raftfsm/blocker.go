package raftfsm

import "github.com/portd/portd/api"

// Blocker is what keeps a request from fitting on a node. The request cannot
// fit before a [Room] has a release of that port on that address, or room anywhere.
// If it names neither a port nor an address, a grant may help too, by moving the cursor.
type Blocker struct {
	// Port is 0 if any port may help.
	Port uint16
	// HostIP is empty if a release on any address may help.
	HostIP string
	// Need is a part of the request that it cannot do without: one static port, or
	// one pick. Requests that differ otherwise may have the same.
	Need api.Port
}

// Blocker returns what keeps normalized entries from fitting on a node, if they
// would get a port_conflict or a range_exhausted.
func (a Advisor) Blocker(node string, entries []api.Port) (_ Blocker, blocked bool) {
	f := a.f
	f.lock()
	defer f.mu.Unlock()
	if f.live.ranges.checkNames(entries) != nil {
		return Blocker{}, false
	}
	n := f.lookUp(node)
	f.ports = append(f.ports[:0], entries...)
	index, fits := f.plan(n, f.ports)
	if fits {
		return Blocker{}, false
	}

	p := &entries[index]
	if p.PortPolicy.Picks() {
		// A pick avoids every protocol, so its own makes no difference.
		need := api.Port{PortPolicy: api.Dynamic, Protocol: api.TCP, Range: p.Range, HostIP: p.HostIP, Count: p.Count, Align: p.Align}
		if len(entries) > 1 {
			// A release on another address could move an earlier pick out of the way.
			return Blocker{Need: need}, true
		}
		return Blocker{HostIP: p.HostIP, Need: need}, true
	}
	port, held := n.ports.HeldPort(p)
	if !held {
		port, _ = n.ports.FirstReserved(p)
	}
	need := api.Port{PortPolicy: api.Static, Protocol: p.Protocol, HostPort: int(port), HostIP: p.HostIP}
	return Blocker{Port: port, HostIP: p.HostIP, Need: need}, true
}
