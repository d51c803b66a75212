package api

// Team keeps its tokens from changing the leases, ports and objects of others.
type Team struct {
	Name string `json:"name"`
	// Ranges are those that it may take ports from.
	Ranges []string `json:"ranges,omitempty"`
	// Names are those of its sets, autoscalers, placements and services. Each is exact, or ends in "*".
	Names []string `json:"names,omitempty"`
	// PortsPerNode, if given, is the most port numbers that it may hold on a node.
	PortsPerNode *int `json:"portsPerNode,omitzero"`
	// MaxPorts is the most that it may hold on all nodes.
	MaxPorts *int `json:"maxPorts,omitzero"`

	// The rest is read-only.

	Status  TeamStatus `json:"status,omitzero"`
	Version string     `json:"version,omitzero"`
}

// TeamStatus is what a team holds.
type TeamStatus struct {
	Leases int `json:"leases"`
	Ports  int `json:"ports"`
}
