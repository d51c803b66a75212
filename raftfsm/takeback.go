package raftfsm

import (
	"slices"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm/internal/packed"
	"github.com/portd/portd/raftfsm/internal/ports"
	"github.com/portd/portd/raftfsm/internal/wire"
)

// TakeBack grants an owned lease for a process that already uses its ports, in place of any
// lease of that id. Only another holder of the ports stands in its way, or its team's quotas, or that the node has gone.
//
// If its guard fails it does nothing, as [Place] does. It is not among the commands of [Rules1].
type TakeBack struct {
	// Lease is as in [Place], and each of its picks must have a number.
	Lease    Allocate
	Requests api.Amounts
	Guard    Record
}

func (*TakeBack) kind() commandKind { return kindTakeBack }

func (c *TakeBack) appendBody(dst []byte) []byte {
	return c.Lease.appendBody(packed.AppendAmounts(c.Guard.appendTo(dst), c.Requests))
}

func (f *FSM) takeBack(body *wire.Reader) Result {
	guard, requests := readRecord(body), packed.ReadAmounts(body)
	n, header, ok := f.readAllocate(body)
	entries := slices.Clone(f.ports) // ending the earlier lease overwrites f.ports
	lacksNumber := func(p api.Port) bool { return p.PortPolicy.Picks() && (p.HostPort == 0 || p.LastPort() > api.MaxPort) }
	switch {
	case !ok || slices.ContainsFunc(entries, lacksNumber):
		return refuseMalformed()
	case f.live.Record(guard.Kind, guard.Name).Version != guard.Version:
		return Result{}
	case n.gone || n.isVirtual():
		return refuse(NoSuchNode(n.name))
	}
	if err := f.conflictWithOthers(n, header.ID, entries); err != nil {
		return refuse(err)
	}

	replaced, held := n.leases.Get(header.ID)
	if t := f.live.teams.ownerOfHolder(header.ID); t != nil {
		var counted int
		if held {
			counted = PortCount(replaced.Ports(nil))
		}
		if err := f.live.checkQuotas(t, n, entries, f.elsewhere, counted); err != nil {
			return refuse(err)
		}
		header.Team = t.Name
	}

	n = f.own(n)
	if held {
		f.endLease(n, replaced.Lease, api.LeaseReleased)
		f.madeRoom(n)
	}
	header.Request, header.Owned, header.Requests = packed.RequestOf(entries), true, requests
	result := Result{Changed: true, lease: f.addLease(n, header, entries)}
	f.settle(n)
	if n.spec != nil {
		result.detail = n.spec.Address
	}
	return result
}

// conflictWithOthers returns the error for entries that conflict with a holder other than the lease of an id.
func (f *FSM) conflictWithOthers(n *node, id string, entries []api.Port) *api.Error {
	// The bitsets do not say whose a port is, so the lease's own are taken out for the test.
	if own, held := n.leases.Get(id); held {
		for _, p := range own.Ports(nil) {
			n.ports.Release(&p)
			defer n.ports.Hold(&p)
		}
	}
	others := func(yield func(string, []api.Port) bool) {
		for holder, held := range entriesOf(&n.leases) {
			if holder != id && !yield(holder, held) {
				return
			}
		}
	}
	amongOthers := func(_ *node, wanted api.Port) func() (ports.Holding, bool) {
		return func() (ports.Holding, bool) { return ports.FindAmong(others, &wanted) }
	}
	for i := range entries {
		if p := &entries[i]; n.ports.IsHeld(p) || slices.ContainsFunc(entries[:i], p.Conflicts) {
			return f.portConflict(n, p, i, amongOthers)(n.name)
		}
	}
	return nil
}
