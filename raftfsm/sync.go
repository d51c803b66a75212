package raftfsm

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm/internal/packed"
	"github.com/portd/portd/raftfsm/internal/ports"
	"github.com/portd/portd/raftfsm/internal/wire"
)

// Sync makes the leases of a node agree with its own report. The request must
// have been normalized. Only replicas that have [Rules2] know a lease with Requests or a Team.
//
// A team's sync leaves the leases of others alone, adopts only what the team could have
// allocated, and turns nothing busy. Any other adopts a lease for the team that it reports.
type Sync api.SyncRequest

func (*Sync) kind() commandKind { return kindSync }

func (c *Sync) appendBody(dst []byte) []byte {
	dst = wire.AppendString(dst, c.Node)
	dst = wire.AppendUint(dst, c.UpToSerial)
	dst = packed.AppendLabels(dst, c.MatchLabels)
	dst = wire.AppendBool(dst, c.Complete)
	dst = wire.AppendInt(dst, len(c.Leases))
	for _, lease := range c.Leases {
		header := packed.Header{
			ID: lease.ID, Request: packed.RequestOf(lease.Ports), Labels: packed.LabelsOf(lease.Labels), TTL: time.Duration(lease.TTL),
			Team: lease.Team,
		}
		if lease.Requests != nil {
			header.Requests = lease.Requests.Amounts()
		}
		dst = wire.Enclose(packed.AppendLease(dst, header, lease.Ports), len(dst))
	}
	return dst
}

// syncOutcome is a SyncResponse, before it is encoded.
type syncOutcome struct {
	kept, adopted, freed, unreported []string
	conflicts                        []api.SyncConflict
}

func (f *FSM) sync(body *wire.Reader) Result {
	n, upToSerial, selector, complete := f.lookUp(body.Text()), body.Uint(), packed.Labels(body.Text()).Unpack(), body.Bool()
	report := body.Texts()
	reported := make(map[string]bool, len(report))
	for _, lease := range report {
		if packed.Lease(lease).Check() != nil {
			body.Fail()
		}
		reported[packed.Lease(lease).Header().ID] = true
	}
	if body.Close() != nil {
		return refuseMalformed()
	}

	t, err := f.actingTeam()
	switch {
	case err != nil:
		return refuse(err)
	case t != nil && complete:
		return refuse(&api.Error{Code: api.ErrForbidden, Field: "complete",
			Message: "a team's token cannot speak for all that runs on a node; sync without complete, and have an admin run: portd cluster resume --node " + n.name})
	}

	var outcome syncOutcome
	for _, lease := range slices.Collect(n.leases.All()) {
		switch header := lease.Header(); {
		case reported[header.ID] || api.IsOwnID(header.ID) || !header.Labels.Match(selector) || !t.mayChange(lease.Lease):
		case header.Serial > upToSerial:
			outcome.unreported = append(outcome.unreported, header.ID)
		default:
			n = f.own(n)
			f.endLease(n, lease.Lease, api.LeaseSynced)
			outcome.freed = append(outcome.freed, header.ID)
		}
	}
	var refused []packed.Lease
	for _, lease := range report {
		if n, err = f.keepOrAdopt(t, n, packed.Lease(lease), &outcome); err != nil {
			outcome.conflicts = append(outcome.conflicts, api.SyncConflict{ID: packed.Lease(lease).Header().ID, Error: err})
			if t == nil {
				refused = append(refused, packed.Lease(lease))
			}
		}
	}
	// Last, so that a port which a later lease of the report holds is not marked.
	for _, lease := range refused {
		n = f.own(n)
		f.store(n) // an unknown node must be there, though gone, to keep its marks
		f.markUnheld(n, lease)
	}

	newlySynced := complete && f.live.NodeNeedsSync(n.name)
	if newlySynced {
		f.live.synced.Set(strings.Clone(n.name), struct{}{})
	}
	changed := newlySynced || len(outcome.freed)+len(outcome.adopted)+len(refused) > 0
	if changed {
		n = f.own(n)
		f.madeRoom(n)
		f.settle(n)
	}
	return Result{Changed: changed, detail: string(outcome.appendTo(nil))}
}

// keepOrAdopt returns the node, which it may have had to copy. t is the team of the sync, or nil.
func (f *FSM) keepOrAdopt(t *team, n *node, reported packed.Lease, outcome *syncOutcome) (*node, *api.Error) {
	header, entries := reported.Header(), reported.Ports(nil)
	if existing, held := n.leases.Get(header.ID); held {
		if !t.mayChange(existing.Lease) {
			return n, heldByAnother(n.name, header.ID)
		}
		if !slices.Equal(holdingsOf(existing.Ports(nil)), holdingsOf(entries)) {
			return n, idConflict(n.name, header.ID)
		}
		outcome.kept = append(outcome.kept, header.ID)
		return f.renew(n, existing.Lease), nil
	}

	var err *api.Error
	if t == nil { // what runs is a fact: neither a range nor a reserved list stands in its way
		err = f.checkUnheld(n, entries)
	} else {
		err = f.checkAdoption(t, n, header.ID, entries)
	}
	if err != nil {
		return n, err
	}
	if t != nil && !api.IsOwnID(header.ID) {
		header.Requests = api.Amounts{} // an allocate cannot ask for any
	}
	header.Team = f.teamOfAdopted(&header)
	n, header.Owned, header.Stopping = f.ownForLease(n), false, false
	outcome.adopted = append(outcome.adopted, string(f.addLease(n, header, entries)))
	return n, nil
}

// checkUnheld returns the conflict of some entries with a holder or with each other, or nil.
func (f *FSM) checkUnheld(n *node, entries []api.Port) *api.Error {
	for i := range entries {
		if p := &entries[i]; n.ports.IsHeld(p) || slices.ContainsFunc(entries[:i], p.Conflicts) {
			return f.portConflict(n, p, i, (*node).holderByIndex)(n.name)
		}
	}
	return nil
}

// holdingsOf returns what entries hold, in one order, whatever they are named
// and however they were asked for.
func holdingsOf(entries []api.Port) []ports.Holding {
	var holdings []ports.Holding
	ports.EachHolding("", entries, func(h ports.Holding) { holdings = append(holdings, h) })
	slices.SortFunc(holdings, func(a, b ports.Holding) int {
		return cmp.Or(cmp.Compare(a.First, b.First), cmp.Compare(a.Protocol, b.Protocol), cmp.Compare(a.HostIP, b.HostIP))
	})
	return holdings
}

// markUnheld turns busy those ports of a lease that nobody holds.
func (f *FSM) markUnheld(n *node, lease packed.Lease) {
	done := f.markedAlready(n, ports.Busy)
	for _, p := range lease.Ports(nil) {
		for span := range n.ports.Unheld(&p, done) {
			f.markAll(n, ports.Busy, span, 0)
			done.Add(span)
		}
	}
}

func (o *syncOutcome) appendTo(dst []byte) []byte {
	for _, list := range [][]string{o.kept, o.freed, o.unreported, o.adopted} {
		dst = wire.AppendStrings(dst, list)
	}
	dst = wire.AppendInt(dst, len(o.conflicts))
	for _, conflict := range o.conflicts {
		dst = appendError(wire.AppendString(dst, conflict.ID), conflict.Error)
	}
	return dst
}

// Sync returns the answer to a [Sync] of node that was not refused.
func (r *Result) Sync(node string) api.SyncResponse {
	detail := wire.NewReader(r.detail)
	answer := api.SyncResponse{Kept: detail.Texts(), Freed: detail.Texts(), Unreported: detail.Texts()}
	for _, lease := range detail.Texts() {
		answer.Adopted = append(answer.Adopted, packed.Lease(lease).Unpack(node))
	}
	for range detail.Int(len(r.detail)) {
		answer.Conflicts = append(answer.Conflicts, api.SyncConflict{ID: detail.Text(), Error: readError(&detail)})
	}
	return answer
}
