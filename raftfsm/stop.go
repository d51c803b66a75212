package raftfsm

import (
	"time"

	"github.com/portd/portd/raftfsm/internal/packed"
	"github.com/portd/portd/raftfsm/internal/wire"
)

// Stop marks a lease as stopping, and ends it after Grace, renewed or not. Its
// result is Changed unless the lease has ended, or was stopping already.
type Stop struct {
	Node   string        `json:"node"`
	ID     string        `json:"id"`
	Serial uint64        `json:"serial"`
	Grace  time.Duration `json:"grace"`
}

func (Stop) kind() commandKind { return kindStop }

func (c Stop) appendBody(dst []byte) []byte {
	dst = wire.AppendString(wire.AppendString(dst, c.Node), c.ID)
	return wire.AppendDuration(wire.AppendUint(dst, c.Serial), c.Grace)
}

func (f *FSM) stop(body *wire.Reader) Result {
	n, id, serial, grace := f.lookUp(body.Text()), body.Text(), body.Uint(), body.Duration()
	if body.Close() != nil {
		return refuseMalformed()
	}
	lease, held := n.leases.Get(id)
	if !held || lease.Header().Serial != serial || lease.Header().Stopping {
		return Result{}
	}

	if n = f.own(n); grace == 0 {
		f.endLease(n, lease)
		f.madeRoom(n)
	} else {
		header := lease.Header()
		header.Stopping, header.TTL = true, grace
		lease = packed.Lease(packed.AppendLease(nil, header, lease.Ports(nil)))
		n.leases.Set(lease.Header().ID, lease)
		f.setLeaseDeadline(n, lease.Header().ID, f.live.clock+grace)
		f.changedLeases(n)
	}
	f.settle(n)
	return Result{Changed: true}
}
