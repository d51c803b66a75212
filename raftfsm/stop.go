package raftfsm

import (
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm/internal/leases"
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
		f.endLease(n, lease.Lease, api.LeaseReleased)
		f.madeRoom(n)
	} else {
		header := lease.Header()
		header.Stopping, header.TTL = true, grace
		stopping := packed.Lease(packed.AppendLease(nil, header, lease.Ports(nil)))
		n.leases.Set(leases.Entry{Lease: stopping, Deadline: f.deadlineAfter(grace)})
		f.changedLeases(n)
	}
	f.settle(n)
	return Result{Changed: true}
}

// GuardedStop is a [Stop] that does nothing unless its guard, a record, has its version.
// It is not among the commands of [Rules1].
type GuardedStop struct {
	Stop
	Guard Record
}

func (GuardedStop) kind() commandKind { return kindGuardedStop }

func (c GuardedStop) appendBody(dst []byte) []byte { return c.Stop.appendBody(c.Guard.appendTo(dst)) }

func (f *FSM) guardedStop(body *wire.Reader) Result {
	if guard := readRecord(body); f.live.Record(guard.Kind, guard.Name).Version != guard.Version {
		return Result{}
	}
	return f.stop(body)
}
