package raftfsm

import (
	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm/internal/packed"
	"github.com/portd/portd/raftfsm/internal/wire"
)

// Allocate grants a lease, or returns the one that the same request was
// granted before. The request must have been normalized.
type Allocate api.AllocateRequest

func (*Allocate) kind() commandKind { return kindAllocate }

func (a *Allocate) appendBody(dst []byte) []byte {
	dst = wire.AppendString(dst, a.Node)
	dst = wire.AppendString(dst, a.ID)
	dst = packed.AppendRequest(dst, a.Ports)
	return packed.AppendLabels(dst, a.Labels)
}

func (f *FSM) allocate(body *wire.Reader, wall int64) Result {
	nodeName := body.Text()
	header := packed.Header{
		ID:      body.Text(),
		Request: packed.Request(body.Text()),
		Labels:  packed.Labels(body.Text()),
		Created: wall,
	}
	var err error
	if f.ports, err = header.Request.Unpack(f.ports[:0]); err != nil || body.Close() != nil {
		return refuseMalformed()
	}

	n, known := f.live.nodes.Get(nodeName)
	if !known {
		n = newNode(nodeName, f.epoch)
	}
	// A repeat is answered even if its range has gone since.
	existing, idTaken := n.leases.Get(header.ID)
	if idTaken && existing.Header().Request == header.Request {
		return Result{lease: existing}
	}
	if err := f.live.ranges.checkNames(f.ports); err != nil {
		return refuse(err)
	}
	if idTaken {
		return refuseID(nodeName, header.ID)
	}
	if f.live.needsSync {
		return refuseUnsynced(nodeName)
	}
	if refusal := n.take(f.ports, f.live.ranges); refusal != nil {
		return Result{refusal: refusal}
	}

	if known {
		n = f.own(n)
	} else {
		f.live.nodes.Set(n.name, n)
	}
	return Result{Changed: true, lease: f.grant(n, header, f.ports)}
}

// grant records a lease for entries whose ports the node's table has taken.
func (f *FSM) grant(n *node, header packed.Header, entries []api.Port) packed.Lease {
	for i := range entries {
		if entries[i].PortPolicy.Picks() {
			n.moveCursor(&entries[i], f.live.ranges)
		}
	}
	f.live.lastSerial++
	header.Serial = f.live.lastSerial
	f.packer = packed.AppendLease(f.packer[:0], header, entries)
	lease := packed.Lease(f.packer)

	id := lease.Header().ID
	n.leases.Set(id, lease)
	if n.ports.Holders != nil {
		// The index must keep the lease's strings, not those of the log entry.
		n.ports.Holders.Add(id, lease.Ports(entries))
	}
	f.live.leaseCount++
	f.touch(n)
	return lease
}

// touch records a change to the leases of n.
func (f *FSM) touch(n *node) {
	f.live.leaseChanges++
	n.version = f.live.leaseChanges
}

// take claims the ports of all entries and fills in the picks, or claims none
// and says why. Static entries go first, so that picks step round them.
func (n *node) take(entries []api.Port, ranges rangeTable) refusal {
	for i := range entries {
		if p := &entries[i]; !p.PortPolicy.Picks() && !n.ports.Claim(p) {
			n.release(entries[:i], isStatic)
			return n.portConflict(p, i)
		}
	}
	for i := range entries {
		p := &entries[i]
		if !p.PortPolicy.Picks() {
			continue
		}
		spans := ranges.find(p.Range).spans
		if !n.ports.Pick(p, spans, n.cursorWithin(entries[:i], p.Range)) {
			refusal := rangeExhausted(n.name, *p, i, n.ports.Available(p.HostIP, spans))
			n.release(entries[:i], api.PortPolicy.Picks)
			n.release(entries, isStatic)
			return refusal
		}
	}
	return nil
}

// cursorWithin returns a range's cursor after the earlier entries of a
// request. The node's own moves only once the whole request is granted.
func (n *node) cursorWithin(earlier []api.Port, rangeName string) uint16 {
	for i := len(earlier) - 1; i >= 0; i-- {
		if p := &earlier[i]; p.PortPolicy.Picks() && p.Range == rangeName {
			return cursorAfter(p)
		}
	}
	return n.cursor(rangeName)
}

func isStatic(policy api.PortPolicy) bool { return policy == api.Static }

func (n *node) release(entries []api.Port, selected func(api.PortPolicy) bool) {
	for i := range entries {
		if selected(entries[i].PortPolicy) {
			n.ports.Release(&entries[i])
		}
	}
}

// Free ends a lease. Its result is Changed if there was one to end.
type Free api.FreeRequest

func (*Free) kind() commandKind { return kindFree }

func (c *Free) appendBody(dst []byte) []byte {
	dst = wire.AppendString(dst, c.Node)
	dst = wire.AppendString(dst, c.ID)
	dst = wire.AppendBool(dst, c.Serial != nil)
	if c.Serial != nil {
		dst = wire.AppendUint(dst, *c.Serial)
	}
	return dst
}

func (f *FSM) free(body *wire.Reader) Result {
	nodeName, id, fenced := body.Text(), body.Text(), body.Bool()
	var serial uint64
	if fenced {
		serial = body.Uint()
	}
	if body.Close() != nil {
		return refuseMalformed()
	}

	n, ok := f.live.nodes.Get(nodeName)
	if !ok {
		return Result{}
	}
	lease, ok := n.leases.Get(id)
	if !ok || fenced && lease.Header().Serial != serial {
		return Result{}
	}

	n = f.own(n)
	f.ports = lease.Ports(f.ports)
	for i := range f.ports {
		n.ports.Release(&f.ports[i])
	}
	n.ports.Holders.Remove(f.ports)
	n.leases.Delete(id)
	f.live.leaseCount--
	f.touch(n)
	return Result{Changed: true}
}
