package raftfsm

import (
	"iter"
	"maps"
	"strconv"
	"strings"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm/internal/leases"
	"github.com/portd/portd/raftfsm/internal/packed"
	"github.com/portd/portd/raftfsm/internal/wire"
)

// Place grants an owned lease on a node that portd chose, if that node is still
// fit to be chosen. The end of an owned lease leaves a notice: see [View.Ended].
//
// The lease is that of the team whose names match its owner's. The team's portsPerNode is checked here, and its maxPorts by the scheduler.
//
// If its guard fails it does nothing, and its result has neither an error nor a lease.
type Place struct {
	// Lease must have been normalized, but that its picks may have numbers,
	// which it then takes or fails.
	Lease Allocate
	// Selector has the labels that the node must have.
	Selector api.Labels
	// Set, if given, is the set that the node must admit.
	Set string
	// Requests must fit in the node's resources. Only replicas that have [Rules2] know them.
	Requests api.Amounts
	// Virtual asks for a virtual node of exactly that selector, and creates it
	// if there is no node of that name.
	Virtual bool
	// Guard is a record that must have its version.
	Guard Record
}

func (c *Place) kind() commandKind {
	if c.Requests != (api.Amounts{}) {
		return kindPlaceWithRequests
	}
	return kindPlace
}

func (c *Place) appendBody(dst []byte) []byte {
	if c.kind() == kindPlaceWithRequests {
		dst = packed.AppendAmounts(dst, c.Requests)
	}
	dst = c.Guard.appendTo(dst)
	dst = packed.AppendLabels(dst, c.Selector)
	dst = wire.AppendBool(wire.AppendString(dst, c.Set), c.Virtual)
	return c.Lease.appendBody(dst)
}

func (f *FSM) place(body *wire.Reader) Result { return f.placeWith(api.Amounts{}, body) }

func (f *FSM) placeWithRequests(body *wire.Reader) Result {
	return f.placeWith(packed.ReadAmounts(body), body)
}

func (f *FSM) placeWith(requests api.Amounts, body *wire.Reader) Result {
	guard, selector, set, virtual := readRecord(body), packed.Labels(body.Text()).Unpack(), body.Text(), body.Bool()
	n, header, ok := f.readAllocate(body)
	if !ok {
		return refuseMalformed()
	}
	if f.live.Record(guard.Kind, guard.Name).Version != guard.Version {
		return Result{}
	}
	if err := f.live.ranges.checkNames(f.ports); err != nil {
		return refuse(err)
	}
	if _, taken := n.leases.Get(header.ID); taken {
		return refuse(idConflict(n.name, header.ID))
	}

	t := f.live.teams.ownerOfHolder(header.ID)
	header.Team = t.name()
	founding := virtual && n.gone
	eligible := founding || n.isVirtual() == virtual && f.live.obstacleOn(n, &Demand{Selector: selector, Set: set, Requests: requests, Team: header.Team}) == ""
	eligible = eligible && f.live.roomInQuota(t, n, f.ports) > 0 && !f.live.overriddenOn(t, n, f.ports)
	if _, fits := f.plan(n, f.ports); !eligible || !fits {
		return refuse(api.Errorf(api.ErrNoNodeFits, "node %s has changed since it was chosen", n.name))
	}
	if n = f.ownPresent(n); founding {
		n.spec = virtualSpec(selector)
	}
	header.Request, header.Owned, header.Requests = packed.RequestOf(f.ports), true, requests
	return Result{Changed: true, lease: f.grant(n, header, f.ports), detail: n.spec.Address}
}

// Address returns the address that the node of a [Place] or a [TakeBack] had at the grant.
func (r *Result) Address() string { return r.detail }

// Obstacle is why a node is not a candidate, as words that follow a count of nodes.
type Obstacle string

// The obstacles, in the order in which they are tested.
const (
	NotReady      Obstacle = "not ready"
	Draining      Obstacle = "draining"
	Cordoned      Obstacle = "cordoned"
	OtherLabels   Obstacle = "not matching the nodeSelector"
	OtherTeam     Obstacle = "kept for another team"
	OtherSets     Obstacle = "kept for other sets"
	AgentSilent   Obstacle = "not ready for the set"
	AtCapacity    Obstacle = "at capacity"
	CPUNotFree    Obstacle = "without the cpu free"
	MemoryNotFree Obstacle = "without the memory free"
	AwaitingSync  Obstacle = "needing a sync"
	OtherRanges   Obstacle = "with the ports outside the team's ranges"
	AtQuota       Obstacle = "at the team's portsPerNode"
	PortsNotFree  Obstacle = "without the ports free"
)

// obstacleOn returns what but its ports keeps a placement off a node, or "".
func (v *View) obstacleOn(n *node, demand *Demand) Obstacle {
	selector, set := demand.Selector, demand.Set
	byCPU, byMemory := n.roomInResources(demand.Requests)
	switch {
	case n.isVirtual() && maps.Equal(n.spec.Labels, selector):
		return ""
	case !n.isReady():
		return NotReady
	case n.spec.Draining:
		return Draining
	case n.spec.Cordoned:
		return Cordoned
	case !n.spec.Labels.Match(selector):
		return OtherLabels
	case n.spec.Team != "" && n.spec.Team != demand.Team:
		return OtherTeam
	case set != "" && n.spec.Sets != nil && !n.spec.Sets[set]:
		return OtherSets
	case set != "" && !n.readDetails().agents.admit(set):
		return AgentSilent
	case n.slots() <= 0:
		return AtCapacity
	case byCPU == 0:
		return CPUNotFree
	case byMemory == 0:
		return MemoryNotFree
	case v.NodeNeedsSync(n.name):
		return AwaitingSync
	}
	return ""
}

// lackOn returns why a demand's ports do not fit on a node that has no other obstacle.
func (v *View) lackOn(n *node, demand *Demand) Obstacle {
	switch t := v.teams.byName[demand.Team]; {
	case v.overriddenOn(t, n, demand.Ports):
		return OtherRanges
	case v.roomInQuota(t, n, demand.Ports) == 0:
		return AtQuota
	}
	return PortsNotFree
}

// EndedKind is the kind of the records that tell owners of their ended leases.
const EndedKind = "ended"

// Ended is the notice that an owned lease has ended.
type Ended struct {
	Node   string `json:"node"`
	ID     string `json:"id"`
	Serial uint64 `json:"serial"`
	// By is the name of the token that ended it.
	By string `json:"by,omitzero"`
	// Notice is the record that its owner deletes once it has acted.
	Notice Record `json:"notice"`
}

func (f *FSM) noteEnded(n *node, header packed.Header) {
	value := n.name
	if f.actor.Name != "" {
		value += " " + f.actor.Name
	}
	f.write(Write{Record: Record{Kind: EndedKind, Name: header.ID + " " + strconv.FormatUint(header.Serial, 10), Value: value}})
}

// Ended yields the notices for the leases whose ids have a prefix.
func (v *View) Ended(prefix string) iter.Seq[Ended] {
	return func(yield func(Ended) bool) {
		for notice := range v.Records(EndedKind, prefix) {
			space := strings.LastIndexByte(notice.Name, ' ')
			serial, _ := strconv.ParseUint(notice.Name[space+1:], 10, 64)
			node, by, _ := strings.Cut(notice.Value, " ")
			if !strings.HasPrefix(notice.Name, prefix) || !yield(Ended{node, notice.Name[:max(space, 0)], serial, by, notice}) {
				return
			}
		}
	}
}

// Owned is a lease that [Place] granted, with what its owner needs to know of its node.
type Owned struct {
	Lease   api.Lease `json:"lease"`
	Address string    `json:"address,omitzero"`
	Virtual bool      `json:"virtual,omitzero"`
	// Selector is that of a virtual node.
	Selector api.Labels `json:"selector,omitempty"`
	// Restored says that it came from a backup, which may lack its owner.
	Restored bool `json:"restored,omitzero"`
}

// Owned returns an owned lease, if the node has one with that id.
func (v *View) Owned(node, id string) (Owned, bool) {
	if n, known := v.nodes.Get(node); known {
		if lease, held := n.leases.Get(id); held && lease.Header().Owned {
			return v.owned(n, lease), true
		}
	}
	return Owned{}, false
}

// AllOwned yields the owned leases whose ids have a prefix.
func (v *View) AllOwned(prefix string) iter.Seq[Owned] {
	return func(yield func(Owned) bool) {
		v.nodes.Scan(func(_ string, n *node) bool {
			for lease := range n.leases.From(prefix) {
				if !strings.HasPrefix(lease.ID(), prefix) {
					break
				}
				if lease.Header().Owned && !yield(v.owned(n, lease)) {
					return false
				}
			}
			return true
		})
	}
}

func (v *View) owned(n *node, lease leases.Entry) Owned {
	owned := Owned{Lease: v.show(n, lease), Virtual: n.isVirtual()}
	owned.Restored = owned.Lease.Serial <= v.restoredSerial
	if n.spec != nil {
		owned.Address = n.spec.Address
	}
	if owned.Virtual {
		owned.Selector = n.spec.Labels
	}
	return owned
}
