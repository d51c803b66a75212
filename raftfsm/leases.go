package raftfsm

import (
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm/internal/leases"
	"github.com/portd/portd/raftfsm/internal/packed"
	"github.com/portd/portd/raftfsm/internal/ports"
	"github.com/portd/portd/raftfsm/internal/wire"
)

// addLease and endLease take a node that f owns, and leave it to be settled.

// addLease records a lease whose entries conflict with no holding, and takes their ports.
func (f *FSM) addLease(n *node, header packed.Header, entries []api.Port) packed.Lease {
	for i := range entries {
		n.ports.Hold(&entries[i])
		f.reserves.touch(ports.SpanOf(&entries[i]))
	}
	f.live.lastSerial++
	header.Serial, header.Created, header.Millis, header.By = f.live.lastSerial, f.wall/1000, int(f.wall%1000), f.actor.Name
	f.packer = packed.AppendLease(f.packer[:0], header, entries)
	lease := packed.Lease(f.packer)

	// What is kept must be the lease's own strings, not those of the log entry.
	id := lease.ID()
	n.leases.Set(leases.Entry{Lease: lease, Deadline: f.deadlineAfter(header.TTL)})
	if n.ports.Holders != nil {
		n.ports.Holders.Add(id, lease.Ports(entries))
	}
	n.addRequests(header.Requests, 1)
	f.countLease(n, header.Team, entries, 1)
	f.logGrant(n, id)
	f.live.leaseCount++
	f.changedLeases(n)
	f.announceLease(n, lease, "")
	return lease
}

// endLease ends a lease, and leaves its entries in f.ports.
func (f *FSM) endLease(n *node, lease packed.Lease, reason api.LeaseReason) {
	var header packed.Header
	header, f.ports = lease.HeaderAndPorts(f.ports)
	for i := range f.ports {
		n.ports.Release(&f.ports[i])
		f.reserves.touch(ports.SpanOf(&f.ports[i]))
		f.cool(n, &f.ports[i], header.Team)
	}
	n.ports.Holders.Remove(f.ports)
	f.logReleases(n, f.ports)
	n.leases.Delete(header.ID)
	n.addRequests(header.Requests, -1)
	f.countLease(n, header.Team, f.ports, -1)
	if header.Owned {
		f.noteEnded(n, header)
	}
	f.live.leaseCount--
	f.changedLeases(n)
	f.announceLease(n, lease, reason)
}

// deadlineAfter returns when a TTL that starts now runs out, or 0 for no TTL.
func (f *FSM) deadlineAfter(ttl time.Duration) time.Duration {
	if ttl == 0 {
		return 0
	}
	return f.live.clock + ttl
}

func (f *FSM) changedLeases(n *node) {
	f.live.leaseChanges++
	n.leaseVersion = f.live.leaseChanges
	f.watchers.wakeBoth(LeasesTopic(n.name))
}

// Free ends a lease. Its result is Changed if there was one to end.
type Free api.FreeRequest

func (*Free) kind() commandKind { return kindFree }

func (c *Free) appendBody(dst []byte) []byte {
	dst = wire.AppendString(dst, c.Node)
	dst = wire.AppendString(dst, c.ID)
	dst = wire.AppendOptional(dst, c.Serial)
	return wire.AppendBool(dst, c.Busy)
}

func (f *FSM) free(body *wire.Reader) Result {
	nodeName, id := body.Text(), body.Text()
	serial, fenced := body.Optional()
	busy := body.Bool()
	if body.Close() != nil {
		return refuseMalformed()
	}

	n, known := f.byName[nodeName]
	var lease packed.Lease
	if known {
		held, _ := n.leases.Get(id)
		lease = held.Lease
	}
	t, err := f.actingTeam()
	switch {
	case err != nil:
		return refuse(err)
	case lease != "" && !t.mayChange(lease):
		return refuse(heldByAnother(nodeName, id))
	}
	// A free with a serial is about a past grant, and calls off no waiter.
	if !fenced {
		if known && lease == "" {
			n = f.own(n)
			n.misses++
		}
		f.watchers.wake(TeamMissTopic(nodeName, id, t.name()))
	}
	if lease == "" || fenced && lease.Header().Serial != serial {
		return Result{}
	}

	n = f.own(n)
	f.endLease(n, lease, api.LeaseFreed)
	for i := range f.ports {
		if p := &f.ports[i]; busy && p.PortPolicy != api.None {
			f.markOnce(n, ports.Busy, ports.SpanOf(p), n.slotOf(t.name()))
		}
	}
	f.madeRoom(n)
	f.settle(n)
	return Result{Changed: true}
}
