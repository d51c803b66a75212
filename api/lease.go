package api

import (
	"hash/maphash"
	"slices"
	"time"
)

// Lease is the ports that one id holds on one node.
type Lease struct {
	Node string `json:"node"`
	ID   string `json:"id"`
	// Serial rises with every grant on the node and never repeats. It is a
	// fencing token: a caller that reuses ids sends it with the free.
	Serial    uint64    `json:"serial"`
	CreatedAt time.Time `json:"createdAt,omitzero"`
	Ports     []Port    `json:"ports"`
	Labels    Labels    `json:"labels,omitempty"`
	// TTL is how long the lease lasts after its last renewal, or 0 for ever.
	TTL       Duration `json:"ttl,omitzero"`
	ExpiresIn Duration `json:"expiresIn,omitzero"`
	// Stopping is set on the lease of a server that is Shutdown. It ends after
	// ExpiresIn, renewed or not, unless it is freed sooner.
	Stopping bool `json:"stopping,omitzero"`
	// Requests are what the lease's server needs of its node. They count until the lease ends.
	Requests *Resources `json:"requests,omitzero"`
	// Team is the one whose lease it is, if any.
	Team string `json:"team,omitzero"`
}

// AllocateRequest is the body of POST /v1/allocate. Repeating it with the same
// node, id and ports returns the same lease, renewed.
type AllocateRequest struct {
	Node string `json:"node"`
	ID   string `json:"id"`
	// Ports are granted all or none. It must not be nil; empty holds nothing.
	Ports  []Port `json:"ports"`
	Labels Labels `json:"labels,omitempty"`
	// TTL, if given, ends the lease that long after its last renewal. Time in
	// which its shard could not commit does not count.
	TTL Duration `json:"ttl,omitzero"`
	// Wait, if given, is how long to wait for ports that are not free.
	Wait Duration `json:"wait,omitzero"`
}

// Normalize checks the request and fills in its defaults.
func (r *AllocateRequest) Normalize() error {
	if err := normalizeLeaseKey(&r.Node, r.ID); err != nil {
		return err
	}
	if IsOwnID(r.ID) {
		return Invalidf("id", "%q starts with a prefix that belongs to portd (placement/, set/); choose another", r.ID)
	}
	return orNil(normalizePorts(r.Ports), r.Labels.check("labels"), r.TTL.check("ttl", MinTTL, maxTimer), r.Wait.check("wait", 0, MaxWait))
}

// FreeRequest is the body of POST /v1/free.
type FreeRequest struct {
	Node string `json:"node"`
	ID   string `json:"id"`
	// Serial, if given, frees the lease only if it has that serial.
	Serial *uint64 `json:"serial,omitzero"`
	// Busy says that another process has the ports, so picks skip them for 5 minutes.
	Busy bool `json:"busy,omitzero"`
}

// Normalize checks the request.
func (r *FreeRequest) Normalize() error {
	return orNil(normalizeLeaseKey(&r.Node, r.ID))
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

// RenewRequest is the body of POST /v1/renew.
type RenewRequest struct {
	Node string   `json:"node"`
	IDs  []string `json:"ids"`
	// Serials, if given, has one for each id. A lease with another serial is missing.
	Serials []uint64 `json:"serials,omitzero"`
}

// Normalize checks the request, and drops repeated ids.
func (r *RenewRequest) Normalize() error {
	var err *Error
	if r.Node, err = normalizeName("node", r.Node); err != nil {
		return err
	}
	if r.IDs == nil || len(r.IDs) > MaxSyncLeases {
		return Invalidf("ids", "must be a list of at most %d lease ids", MaxSyncLeases)
	}
	if r.Serials != nil && len(r.Serials) != len(r.IDs) {
		return Invalidf("serials", "must have one for each of the %d ids, and has %d", len(r.IDs), len(r.Serials))
	}
	for i, id := range r.IDs {
		if err := checkID("ids", id); err != nil {
			return err.at(i)
		}
	}
	if len(r.IDs) == 0 {
		r.Serials = nil
	}
	if mayRepeat(r.IDs) {
		r.dropRepeats()
	}
	return nil
}

var repeatSeed = maphash.MakeSeed()

// mayRepeat is false only if all ids differ. It spares most renewals the map of
// dropRepeats, which would cost more than all else that is done with their ids.
func mayRepeat(ids []string) bool {
	// An open-addressed table of hashes. The slot of a hash of 0 seems taken by that hash.
	var table [1024]uint64
	if len(ids) > len(table)/2 {
		return true
	}
	for _, id := range ids {
		hash := maphash.String(repeatSeed, id)
		slot := hash % uint64(len(table))
		for table[slot] != 0 && table[slot] != hash {
			slot = (slot + 1) % uint64(len(table))
		}
		if table[slot] == hash {
			return true
		}
		table[slot] = hash
	}
	return false
}

// dropRepeats keeps the first of each id, or with serials of each id and serial.
func (r *RenewRequest) dropRepeats() {
	type grant struct {
		id     string
		serial uint64
	}
	seen := make(map[grant]bool, len(r.IDs))
	unique := RenewRequest{Node: r.Node, IDs: make([]string, 0, len(r.IDs))}
	for i, id := range r.IDs {
		g := grant{id: id}
		if r.Serials != nil {
			g.serial = r.Serials[i]
		}
		if seen[g] {
			continue
		}
		seen[g], unique.IDs = true, append(unique.IDs, id)
		if r.Serials != nil {
			unique.Serials = append(unique.Serials, g.serial)
		}
	}
	*r = unique
}

// RenewResponse answers a renewal.
type RenewResponse struct {
	Renewed int `json:"renewed"`
	// Missing are the ids that have no lease.
	Missing []string `json:"missing"`
	// NeedsSync is true from a restore until the node has had a complete sync.
	NeedsSync bool `json:"needsSync,omitzero"`
	// Draining says that the node is about to be removed.
	Draining bool `json:"draining,omitzero"`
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
	// Range matches the leases with an entry that names this range, as each pick does.
	Range string `json:"range,omitzero"`
}

// MatchesRange reports whether a lease with these ports meets the filter's Range.
func (f *LeaseFilter) MatchesRange(ports []Port) bool {
	return f.Range == "" || slices.ContainsFunc(ports, func(p Port) bool { return p.Range == f.Range })
}

// PortState is what stands on a port number of a node.
type PortState string

// The states of a port.
const (
	PortFree     PortState = "free"
	PortHeld     PortState = "held"
	PortReserved PortState = "reserved"
	PortCooling  PortState = "cooling"
	PortBusy     PortState = "busy"
)

// PortStatus answers GET /v1/nodes/{name}/ports/{port}.
type PortStatus struct {
	State   PortState    `json:"state"`
	Holders []PortHolder `json:"holders,omitempty"`
	// FreeIn is how long picks still skip a port that is cooling or busy, rounded up to a second.
	FreeIn Duration `json:"freeIn,omitzero"`
}

// PortHolder is one holding of a port number.
type PortHolder struct {
	Holder string `json:"holder"`
	// Protocol is empty for a service, which holds the number in all.
	Protocol Protocol `json:"protocol,omitzero"`
	// HostIP is empty for every address.
	HostIP string `json:"hostIP,omitzero"`
}
