package raftfsm

import (
	"math"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm/internal/leases"
	"github.com/portd/portd/raftfsm/internal/packed"
	"github.com/portd/portd/raftfsm/internal/wire"
)

// Renew starts the TTLs of leases again. Only replicas that have [Rules2] know one with Serials.
type Renew api.RenewRequest

func (c *Renew) kind() commandKind {
	if c.Serials != nil {
		return kindRenewSerials
	}
	return kindRenew
}

func (c *Renew) appendBody(dst []byte) []byte {
	dst = wire.AppendStrings(wire.AppendString(dst, c.Node), c.IDs)
	for _, serial := range c.Serials {
		dst = wire.AppendUint(dst, serial)
	}
	return dst
}

func (f *FSM) renewIDs(body *wire.Reader) Result { return f.renewAll(body, false) }

func (f *FSM) renewSerials(body *wire.Reader) Result { return f.renewAll(body, true) }

// renewAll allocates nothing for a lease that it finds, and moves the node's timer once.
func (f *FSM) renewAll(body *wire.Reader, bySerial bool) Result {
	n, count := f.lookUp(body.Text()), body.Int(len(body.Rest()))
	// A malformed command must change nothing, so it is read to its end first. The copies ids and serials read it again.
	ids := *body
	for range count {
		body.Text()
	}
	serials := *body
	for i := 0; bySerial && i < count; i++ {
		body.Uint()
	}
	if body.Close() != nil {
		return refuseMalformed()
	}

	if _, err := f.actingTeam(); err != nil {
		return refuse(err)
	}

	n = f.own(n)
	n.leases.Expect(count)
	var missing []string
	for range count {
		id, found := ids.Text(), false
		var serial uint64
		if bySerial {
			serial = serials.Uint()
		}
		n.leases.SetDeadline(id, func(lease packed.Lease) time.Duration {
			header := lease.Header()
			found = (!bySerial || header.Serial == serial) && (f.actor.Team == "" || header.Team == f.actor.Team)
			if !found {
				return 0
			}
			return f.renewedDeadline(&header)
		})
		if !found {
			missing = append(missing, id)
		}
	}
	f.nodeTimers.update(n)
	detail := wire.AppendStrings(wire.AppendInt(f.packer[:0], count-len(missing)), missing)
	detail = wire.AppendBool(detail, f.live.NodeNeedsSync(n.name))
	return Result{detail: string(wire.AppendBool(detail, n.isDraining()))}
}

// Renewal returns the answer to a [Renew] that was not refused.
func (r *Result) Renewal() api.RenewResponse {
	detail := wire.NewReader(r.detail)
	return api.RenewResponse{Renewed: detail.Int(math.MaxInt), Missing: detail.Texts(), NeedsSync: detail.Bool(), Draining: detail.Bool()}
}

// renewedDeadline returns the deadline that a renewal gives a lease, or 0 if it changes nothing.
func (f *FSM) renewedDeadline(header *packed.Header) time.Duration {
	if header.Stopping {
		return 0
	}
	return f.deadlineAfter(header.TTL)
}

// renew returns the node, which it may have had to copy.
func (f *FSM) renew(n *node, lease packed.Lease) *node {
	header := lease.Header()
	if deadline := f.renewedDeadline(&header); deadline != 0 {
		n = f.own(n)
		n.leases.Set(leases.Entry{Lease: lease, Deadline: deadline})
		f.nodeTimers.update(n)
	}
	return n
}

// setTTL returns the node and the lease, which it may have had to copy. It leaves the deadline to [FSM.renew].
func (f *FSM) setTTL(n *node, held leases.Entry, ttl time.Duration) (*node, leases.Entry) {
	header := held.Header()
	if header.TTL == ttl || header.Stopping {
		return n, held
	}
	header.TTL = ttl
	held.Lease = packed.Lease(packed.AppendLease(nil, header, held.Ports(nil)))
	n = f.own(n)
	n.leases.Set(held)
	f.changedLeases(n)
	return n, held
}
