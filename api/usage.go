package api

// Usage answers GET /v1/usage: how full the ranges and the nodes are. It is read
// from the live bitsets, and so is cheap, but is not one instant.
type Usage struct {
	Ranges []RangeUsage `json:"ranges"`
	// Nodes are the fullest of those that match, fullest first. Matching counts them all.
	Nodes    []NodeUsage `json:"nodes"`
	Matching int         `json:"matching"`
	Leases   int         `json:"leases"`
	// States counts all nodes by their State, and those that are Unregistered as "unregistered".
	States map[string]int `json:"states,omitempty"`
}

// RangeUsage is how full a range is.
type RangeUsage struct {
	Name string `json:"name"`
	// Size and Used count port numbers, summed over the real nodes. Used leaves out those of services.
	Size int `json:"size"`
	Used int `json:"used"`
	// Services counts the numbers that services hold, each once.
	Services int `json:"services,omitzero"`
	// Fullest is the share that is not free on the fullest real node.
	Fullest float64 `json:"fullest"`
}

// NodeUsage is a node with the range that is fullest there.
type NodeUsage struct {
	Name    string `json:"name"`
	Address string `json:"address,omitzero"`
	// State is the first that applies of virtual, not_ready, draining, cordoned and ready.
	State string `json:"state"`
	// Unregistered says that the node is not_ready because only an allocate created it.
	Unregistered bool `json:"unregistered,omitzero"`
	Leases       int  `json:"leases"`
	Capacity     *int `json:"capacity,omitzero"`
	// Resources are the node's, and Requested is how much of them its servers request.
	Resources Resources `json:"resources,omitzero"`
	Requested Resources `json:"requested,omitzero"`

	// Fullness is the largest share that is taken of any of the node's limits, from 0 to 1.
	// Limit names that one: ports, capacity, cpu or memory.
	Fullness float64 `json:"fullness"`
	Limit    string  `json:"limit,omitzero"`

	// The counts are those of [RangeStatus].

	Range    string `json:"range,omitzero"`
	Size     int    `json:"size"`
	Used     int    `json:"used"`
	Reserved int    `json:"reserved,omitzero"`
	Cooling  int    `json:"cooling,omitzero"`
	// Ports is the range's port list on this node. Held is the part of it that
	// is held, and Barred the part that is reserved, cooling or busy.
	Ports  string `json:"ports,omitzero"`
	Held   string `json:"held,omitzero"`
	Barred string `json:"barred,omitzero"`
}

// Share returns the node's Fullness, or for a member that gives none, how much of its range it holds.
func (n *NodeUsage) Share() float64 { return max(n.Fullness, float64(n.Used)/float64(max(n.Size, 1))) }
