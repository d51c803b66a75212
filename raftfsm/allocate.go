package raftfsm

import (
	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm/internal/packed"
	"github.com/portd/portd/raftfsm/internal/wire"
)

// Allocate grants a lease, or renews and returns the one that the same request
// was granted before, which then has the request's TTL if that gives one. The request must have been normalized. Its Wait is not
// the state machine's business.
type Allocate api.AllocateRequest

func (*Allocate) kind() commandKind { return kindAllocate }

func (a *Allocate) appendBody(dst []byte) []byte {
	dst = wire.AppendString(dst, a.Node)
	dst = wire.AppendString(dst, a.ID)
	dst = packed.AppendRequest(dst, a.Ports)
	dst = packed.AppendLabels(dst, a.Labels)
	return wire.AppendDuration(dst, a.TTL)
}

// readAllocate reads the rest of a body, and leaves its entries in f.ports.
func (f *FSM) readAllocate(body *wire.Reader) (n *node, header packed.Header, ok bool) {
	nodeName := body.Text()
	header = packed.Header{
		ID:      body.Text(),
		Request: packed.Request(body.Text()),
		Labels:  packed.Labels(body.Text()),
		TTL:     body.Duration(),
	}
	var err error
	f.ports, err = header.Request.Unpack(f.ports[:0])
	return f.lookUp(nodeName), header, err == nil && body.Close() == nil
}

func (f *FSM) allocate(body *wire.Reader) Result {
	n, header, ok := f.readAllocate(body)
	if !ok {
		return refuseMalformed()
	}
	return f.allocateOn(n, header)
}

func (f *FSM) allocateOn(n *node, header packed.Header) Result {
	t, err := f.actingTeam()
	if err != nil {
		return refuse(err)
	}
	existing, idTaken := n.leases.Get(header.ID)
	if idTaken && !t.mayChange(existing.Lease) {
		return refuse(heldByAnother(n.name, header.ID))
	}
	// A repeat is answered even if its range has gone since.
	if idTaken && repeats(existing.Header().Request, header.Request, f.ports) {
		if f.rules >= Rules2 && header.TTL != 0 {
			n, existing = f.setTTL(n, existing, header.TTL)
		}
		f.renew(n, existing.Lease)
		return Result{lease: existing.Lease}
	}
	if err := f.live.ranges.checkNames(f.ports); err != nil {
		return refuse(err)
	}
	if idTaken {
		return refuse(idConflict(n.name, header.ID))
	}
	if err := f.live.checkGrant(t, n, f.ports, f.elsewhere); err != nil {
		return refuse(err)
	}
	header.Team = t.name()
	if why := f.planOrExplain(n, f.ports, (*node).holderByIndex); why != nil {
		nodeName := n.name
		return Result{refusal: func() *api.Error { return why(nodeName) }}
	}
	return Result{Changed: true, lease: f.grant(f.ownForLease(n), header, f.ports)}
}

// repeats reports whether a request, whose entries are given too, is the granted
// one. A sync cannot tell dns-tcp and dns-udp from a TCPUDP entry, and adopts them as that.
func repeats(granted, request packed.Request, entries []api.Port) bool {
	return granted == request || granted == packed.RequestOf(api.Unresolve(entries))
}

// grant makes a lease of entries that [FSM.plan] has found to fit.
func (f *FSM) grant(n *node, header packed.Header, entries []api.Port) packed.Lease {
	for i := range entries {
		if entries[i].PortPolicy.Picks() {
			n.moveCursor(&entries[i], f.live.ranges)
		}
	}
	lease := f.addLease(n, header, entries)
	f.settle(n)
	return lease
}

// Retry is an [Allocate] that has been waiting. It does nothing, and its result
// has neither an error nor a lease, if a free has missed on the node since the
// waiter last looked: that free may have been meant to call it off.
type Retry struct {
	*Allocate
	// Misses is the version of the node's [MissTopic] when it looked.
	Misses uint64
}

func (Retry) kind() commandKind { return kindRetry }

func (c Retry) appendBody(dst []byte) []byte {
	return c.Allocate.appendBody(wire.AppendUint(dst, c.Misses))
}

func (f *FSM) retry(body *wire.Reader) Result {
	misses := body.Uint()
	n, header, ok := f.readAllocate(body)
	switch {
	case !ok:
		return refuseMalformed()
	case n.misses != misses:
		return Result{}
	default:
		return f.allocateOn(n, header)
	}
}
