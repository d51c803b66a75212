package api

import "cmp"

// Scheduling says which of the nodes that fit takes a placement. Ties go by name.
type Scheduling string

// The kinds of scheduling.
const (
	// Packed takes the node with most leases, so that others can be given up.
	Packed Scheduling = "Packed"
	// Distributed takes the node with fewest.
	Distributed Scheduling = "Distributed"
)

// PlacementState says whether a placement has a real node.
type PlacementState string

// The states of a placement.
const (
	Bound PlacementState = "Bound"
	// Pending has its ports on a virtual node, and moves with the same numbers
	// to the first real one that can take them.
	Pending PlacementState = "Pending"
)

// PlacementPrefix is what the id of a placement's lease has before its name.
const PlacementPrefix = "placement/"

// Placement is a lease whose node portd chose. It ends when that lease does.
type Placement struct {
	Name string `json:"name"`
	// State, Node and Address are read-only. A pending placement has no node.
	State   PlacementState `json:"state,omitzero"`
	Node    string         `json:"node,omitzero"`
	Address string         `json:"address,omitzero"`

	// Ports are as for an allocate, and in an answer have their numbers.
	Ports  []Port   `json:"ports"`
	Labels Labels   `json:"labels,omitempty"`
	TTL    Duration `json:"ttl,omitzero"`
	// NodeSelector has the labels that the node must have.
	NodeSelector Labels `json:"nodeSelector,omitempty"`
	// Scheduling defaults to Packed.
	Scheduling Scheduling `json:"scheduling,omitzero"`
	// Overflow makes a request that fits nowhere Pending, instead of refused.
	Overflow bool `json:"overflow,omitzero"`

	// These are read-only too. Serial is that of the lease. UID tells a placement
	// from a later one of its name, and stays when it moves.
	UID       string   `json:"uid,omitzero"`
	Serial    uint64   `json:"serial,omitzero"`
	ExpiresIn Duration `json:"expiresIn,omitzero"`
	Version   string   `json:"version,omitzero"`
}

// Normalize checks a request, fills in its defaults, and clears what is
// read-only. Given an answer, which has a State, it returns to the request.
func (p *Placement) Normalize() error {
	if p.State != "" {
		p.Ports = Unresolve(p.Ports)
	}
	p.UID, p.State, p.Node, p.Address, p.Serial, p.ExpiresIn, p.Version = "", "", "", "", 0, 0, ""
	var nameErr, schedulingErr *Error
	p.Name, nameErr = normalizeName("name", p.Name)
	p.Scheduling, schedulingErr = normalizeEnum("scheduling", cmp.Or(p.Scheduling, Packed), Packed, Distributed)
	return orNil(nameErr, normalizePorts(p.Ports), p.Labels.check("labels"), p.TTL.check("ttl", MinTTL, maxTimer),
		p.NodeSelector.check("nodeSelector"), schedulingErr)
}
