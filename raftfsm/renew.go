package raftfsm

import (
	"math"
	"time"

	"github.com/portd/portd/api"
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

func (f *FSM) renewIDs(body *wire.Reader) Result {
	n, ids := f.lookUp(body.Text()), body.Texts()
	if body.Close() != nil {
		return refuseMalformed()
	}
	return f.renewAll(n, ids, nil)
}

func (f *FSM) renewSerials(body *wire.Reader) Result {
	n, ids := f.lookUp(body.Text()), body.Texts()
	serials := make([]uint64, len(ids))
	for i := range serials {
		serials[i] = body.Uint()
	}
	if body.Close() != nil {
		return refuseMalformed()
	}
	return f.renewAll(n, ids, serials)
}

// renewAll takes a serial for each id, or nil for any.
func (f *FSM) renewAll(n *node, ids []string, serials []uint64) Result {
	var missing []string
	for i, id := range ids {
		if lease, held := n.leases.Get(id); held && (serials == nil || lease.Header().Serial == serials[i]) {
			n = f.renew(n, lease)
		} else {
			missing = append(missing, id)
		}
	}
	detail := wire.AppendStrings(wire.AppendInt(nil, len(ids)-len(missing)), missing)
	return Result{detail: string(wire.AppendBool(detail, f.live.NodeNeedsSync(n.name)))}
}

// Renewal returns the answer to a [Renew] that was not refused.
func (r *Result) Renewal() api.RenewResponse {
	detail := wire.NewReader(r.detail)
	return api.RenewResponse{Renewed: detail.Int(math.MaxInt), Missing: detail.Texts(), NeedsSync: detail.Bool()}
}

// renew returns the node, which it may have had to copy.
func (f *FSM) renew(n *node, lease packed.Lease) *node {
	if header := lease.Header(); header.TTL != 0 && !header.Stopping {
		n = f.own(n)
		f.setLeaseDeadline(n, header.ID, f.live.clock+header.TTL)
	}
	return n
}

// setTTL returns the node and the lease, which it may have had to copy. It leaves the deadline to [FSM.renew].
func (f *FSM) setTTL(n *node, lease packed.Lease, ttl time.Duration) (*node, packed.Lease) {
	header := lease.Header()
	if header.TTL == ttl || header.Stopping {
		return n, lease
	}
	header.TTL = ttl
	lease = packed.Lease(packed.AppendLease(nil, header, lease.Ports(nil)))
	n = f.own(n)
	n.leases.Set(lease.ID(), lease)
	f.changedLeases(n)
	return n, lease
}
