package api

// Usage answers GET /v1/usage: how full the ranges and the nodes are. It is read
// from the live bitsets, and so is cheap, but is not one instant.
type Usage struct {
	Ranges []RangeUsage `json:"ranges"`
	// Nodes are the fullest of those that match, fullest first. Matching counts them all.
	Nodes    []NodeUsage `json:"nodes"`
	Matching int         `json:"matching"`
	Leases   int         `json:"leases"`
}

// RangeUsage is how full a range is.
type RangeUsage struct {
	Name string `json:"name"`
	// Size and Used count port numbers, summed over the real nodes.
	Size int `json:"size"`
	Used int `json:"used"`
	// Fullest is the share that is held on the fullest real node.
	Fullest float64 `json:"fullest"`
}

// NodeUsage is a node with the range that is fullest there.
type NodeUsage struct {
	Name    string `json:"name"`
	Address string `json:"address,omitzero"`
	// State is the first that applies of virtual, not_ready, draining, cordoned and ready.
	State  string `json:"state"`
	Leases int    `json:"leases"`
	// Resources are the node's, and Requested is how much of them its servers request.
	Resources Resources `json:"resources,omitzero"`
	Requested Resources `json:"requested,omitzero"`

	Range string `json:"range,omitzero"`
	Size  int    `json:"size"`
	Used  int    `json:"used"`
	// Ports is the range's port list on this node, and Held the part of it that is held.
	Ports string `json:"ports,omitzero"`
	Held  string `json:"held,omitzero"`
}

// Share returns how much of its range the node holds, from 0 to 1.
func (n *NodeUsage) Share() float64 { return float64(n.Used) / float64(max(n.Size, 1)) }
