package raftfsm

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/portd/portd/api"
	"github.com/portd/portd/bitmap"
	"github.com/portd/portd/raftfsm/internal/wire"
)

// Reserve makes a holder hold exactly these port numbers, in every protocol, on
// every node of the shard, present and future. It is refused whole if another
// holder has one of them anywhere: see [Result.Contested].
//
// If its guard fails it does nothing. Otherwise its result is Changed, or an error.
type Reserve struct {
	Holder string
	Ports  []uint16
	// Guard is a record that must have its version.
	Guard Record
	// Kept, if it is not 0, is how many of Ports the holder is to have once its change is complete. If that is more
	// than it has, the portsPerNode of its team must allow it. Only replicas that have [Rules2] know it.
	Kept int
}

func (c *Reserve) kind() commandKind {
	if c.Kept != 0 {
		return kindReserveWithinQuota
	}
	return kindReserve
}

func (c *Reserve) appendBody(dst []byte) []byte {
	if c.Kept != 0 {
		dst = wire.AppendInt(dst, c.Kept)
	}
	dst = wire.AppendString(c.Guard.appendTo(dst), c.Holder)
	for _, port := range c.Ports {
		dst = wire.AppendInt(dst, int(port))
	}
	return dst
}

func single(port uint16) bitmap.Span { return bitmap.Span{First: port, Last: port} }

func (f *FSM) reserve(body *wire.Reader) Result { return f.reserveKeeping(0, body) }

func (f *FSM) reserveWithinQuota(body *wire.Reader) Result {
	return f.reserveKeeping(body.Int(api.MaxPort), body)
}

func (f *FSM) reserveKeeping(kept int, body *wire.Reader) Result {
	guard, holder := readRecord(body), strings.Clone(body.Text())
	var wanted []uint16
	for body.More() {
		wanted = append(wanted, uint16(body.Int(api.MaxPort)))
	}
	if body.Close() != nil || holder == "" || slices.Contains(wanted, 0) {
		return refuseMalformed()
	}
	if f.live.Record(guard.Kind, guard.Name).Version != guard.Version {
		return Result{}
	}
	if port, err := f.firstConflict(holder, wanted); err != nil {
		return Result{refusal: refusalOf(err), detail: string(wire.AppendInt(nil, int(port)))}
	}

	byHolder, owner := f.reserveIndex().byHolder, f.live.teams.ownerOfHolder(holder)
	if err := f.live.checkNodePorts(owner, kept-len(byHolder[holder])); err != nil {
		return refuse(err)
	}
	before := f.live.reservations.Len()
	for _, port := range byHolder[holder] {
		f.live.reservations.Delete(port)
		f.everywhere.Release(single(port))
	}
	delete(byHolder, holder)
	for _, port := range wanted {
		f.live.reservations.Set(port, holder)
		f.everywhere.Add(single(port))
		byHolder[holder] = append(byHolder[holder], port)
	}
	if owner != nil {
		f.live.addUse(owner.Name, teamUse{nodePorts: f.live.reservations.Len() - before})
	}
	f.live.everywhere = new(bitmap.Set)
	f.live.everywhere.AddFrom(allPorts, f.everywhere)
	f.changedAllNodes()
	return Result{Changed: true}
}

// firstConflict is conflict for the first of some ports that has one. It
// looks at each node at most twice, not once for each port.
func (f *FSM) firstConflict(holder string, wanted []uint16) (uint16, *api.Error) {
	var added []bitmap.Span
	for _, port := range wanted {
		if present, _ := f.live.reservations.Get(port); present != holder {
			added = append(added, single(port))
		}
	}
	unavailable := f.unavailableOnSomeNode(added)
	var suspects []uint16
	for _, span := range added {
		if overlaps(unavailable, span) || overlaps(f.everywhere, span) {
			suspects = append(suspects, span.First)
		}
	}
	if len(suspects) == 0 {
		return 0, nil
	}

	// A number that is only reserved, cooling or busy on a node is no conflict.
	span, held := bitmap.Span{First: slices.Min(suspects), Last: slices.Max(suspects)}, new(bitmap.Set)
	held.AddFrom(span, f.everywhere)
	for _, n := range f.live.nodes.Scan {
		n.ports.AddHeld(held, span)
	}
	for _, port := range suspects {
		if overlaps(held, single(port)) {
			return port, f.conflict(holder, port)
		}
	}
	return 0, nil
}

// conflict returns the error that keeps a holder from reserving a port, or nil.
func (f *FSM) conflict(holder string, port uint16) *api.Error {
	if present, reserved := f.live.reservations.Get(port); present == holder {
		return nil
	} else if reserved {
		return heldEverywhere(port, present, "")
	}
	for name, n := range f.live.nodes.Scan {
		if n.ports.Used([]bitmap.Span{single(port)}) > 0 {
			lease := f.live.Port(name, port).Holders[0].Holder
			return &api.Error{Code: api.ErrPortConflict, Holder: lease,
				Message: fmt.Sprintf("port %d on node %s is held by the lease %q; free that lease, or ask for another port", port, name, lease)}
		}
	}
	return nil
}

func heldEverywhere(port uint16, holder, field string) *api.Error {
	return &api.Error{Code: api.ErrPortConflict, Field: field, Holder: holder,
		Message: fmt.Sprintf("port %d is held on every node by %s; change or delete that service, or ask for another port", port, holder)}
}

// Contested returns the port at which a [Reserve] was refused.
func (r *Result) Contested() uint16 {
	detail := wire.NewReader(r.detail)
	return uint16(detail.Int(api.MaxPort))
}

func (v *View) buildEverywhere() *bitmap.Set {
	set := new(bitmap.Set)
	for port := range v.reservations.Scan {
		set.Add(single(port))
	}
	return set
}

func (f *FSM) auditReservations() error {
	f.lock()
	defer f.mu.Unlock()
	if !f.everywhere.Equal(f.live.buildEverywhere()) {
		return errors.New("the bitset of ports held on every node differs from their holders")
	}
	return nil
}

// Reservations returns the ports that each holder has on every node, in order.
func (v *View) Reservations() map[string][]uint16 {
	byHolder := map[string][]uint16{}
	for port, holder := range v.reservations.Scan {
		byHolder[holder] = append(byHolder[holder], port)
	}
	return byHolder
}

// Availability is what a shard has for a pick that is to be held on every node.
type Availability struct {
	// Invalid is set if the range does not exist.
	Invalid *api.Error `json:"invalid,omitzero"`
	// Range has all numbers of the range, in order.
	Range api.PortList `json:"range,omitempty"`
	// Free has the numbers of the range that a pick could take on each node.
	Free api.PortList `json:"free,omitempty"`
	// NeedsSync is set if some node may use ports that the shard takes for free.
	NeedsSync *api.Error `json:"needsSync,omitzero"`
	// Conflict is what a [Reserve] would be refused with, at the port Contested.
	Conflict  *api.Error `json:"conflict,omitzero"`
	Contested uint16     `json:"contested,omitzero"`
}

// Availability returns what a holder could pick from a range, and whether it could have some given ports.
func (a Advisor) Availability(rangeName, holder string, given []uint16) (availability Availability) {
	f := a.f
	f.lock()
	defer f.mu.Unlock()
	availability.Contested, availability.Conflict = f.firstConflict(holder, given)
	var spans []bitmap.Span
	if r := f.live.ranges.find(rangeName); r != nil {
		spans, availability.Range = r.spans, portListOf(r.spans)
	} else {
		availability.Invalid = unknownRange("range", rangeName)
	}
	taken := f.unavailableOnSomeNode(spans)
	for _, span := range spans {
		availability.Free = append(availability.Free, portListOf(slices.Collect(bitmap.Gaps(span, taken, f.everywhere)))...)
	}
	availability.NeedsSync = f.live.anyNeedsSync()
	return availability
}

// anyNeedsSync returns the error of the first real node that has not synced since a restore, or nil.
func (v *View) anyNeedsSync() *api.Error {
	if !v.needsSync {
		return nil
	}
	for name := range v.RealNodeNames() {
		if v.NodeNeedsSync(name) {
			return needsSync(name)
		}
	}
	return nil
}
