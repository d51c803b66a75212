package api

import (
	"cmp"
	"time"
)

// Lease is the ports that one id holds on one node.
type Lease struct {
	Node string `json:"node"`
	ID   string `json:"id"`
	// Serial rises with every grant on the node and never repeats. It is a
	// fencing token: a caller that reuses ids sends it with the free.
	Serial    uint64    `json:"serial"`
	CreatedAt time.Time `json:"createdAt"`
	Ports     []Port    `json:"ports"`
	Labels    Labels    `json:"labels,omitempty"`
}

// AllocateRequest is the body of POST /v1/allocate. Repeating it with the same
// node, id and ports returns the same lease.
type AllocateRequest struct {
	Node string `json:"node"`
	ID   string `json:"id"`
	// Ports are granted all or none. It must not be nil; empty holds nothing.
	Ports  []Port `json:"ports"`
	Labels Labels `json:"labels,omitempty"`
}

// Normalize checks the request and fills in its defaults.
func (r *AllocateRequest) Normalize() error {
	if err := normalizeLeaseKey(&r.Node, r.ID); err != nil {
		return err
	}
	if isOwnID(r.ID) {
		return Invalidf("id", "%q starts with a prefix that belongs to portd (placement/, set/); choose another", r.ID)
	}
	if err := cmp.Or(normalizePorts(r.Ports), r.Labels.check("labels")); err != nil {
		return err
	}
	return nil
}

// FreeRequest is the body of POST /v1/free.
type FreeRequest struct {
	Node string `json:"node"`
	ID   string `json:"id"`
	// Serial, if given, frees the lease only if it has that serial.
	Serial *uint64 `json:"serial,omitzero"`
}

// Normalize checks the request.
func (r *FreeRequest) Normalize() error {
	if err := normalizeLeaseKey(&r.Node, r.ID); err != nil {
		return err
	}
	return nil
}

func normalizeLeaseKey(node *string, id string) (err *Error) {
	if *node, err = normalizeName("node", *node); err != nil {
		return err
	}
	return checkID("id", id)
}

// FreeResponse answers a free.
type FreeResponse struct {
	// Freed is false if there was no such lease, or its serial differed.
	Freed bool `json:"freed"`
}

// BatchRequest is the body of POST /v1/batch. Its ops succeed or fail singly;
// those of one node apply in order, in one commit.
type BatchRequest struct {
	Ops []BatchOp `json:"ops"`
}

// BatchOp holds exactly one request.
type BatchOp struct {
	Allocate *AllocateRequest `json:"allocate,omitzero"`
	Free     *FreeRequest     `json:"free,omitzero"`
}

// BatchResponse has one result for each op, in order.
type BatchResponse struct {
	Results []BatchResult `json:"results"`
}

// BatchResult holds exactly one outcome.
type BatchResult struct {
	Lease *Lease `json:"lease,omitzero"`
	Freed *bool  `json:"freed,omitzero"`
	Error *Error `json:"error,omitzero"`
}

// LeaseFilter narrows a list of leases. Zero fields match every lease.
type LeaseFilter struct {
	Node string `json:"node,omitzero"`
	ID   string `json:"id,omitzero"`
	// Port matches the leases that hold this number, in any protocol.
	Port   uint16 `json:"port,omitzero"`
	Labels Labels `json:"labels,omitempty"`
}

// PortState is what stands on a port number of a node.
type PortState string

// The states of a port.
const (
	PortFree PortState = "free"
	PortHeld PortState = "held"
)

// PortStatus answers GET /v1/nodes/{name}/ports/{port}.
type PortStatus struct {
	State   PortState    `json:"state"`
	Holders []PortHolder `json:"holders,omitempty"`
}

// PortHolder is one holding of a port number.
type PortHolder struct {
	Holder   string   `json:"holder"`
	Protocol Protocol `json:"protocol"`
	// HostIP is empty for every address.
	HostIP string `json:"hostIP,omitzero"`
}
