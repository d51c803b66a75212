package api

// DiscoveryFilter is the query of GET /v1/discovery/prometheus.
type DiscoveryFilter struct {
	// Port is required. It is the name of the port to scrape, and also finds the TCP half of a
	// TCPUDP port of that name.
	Port string `json:"port"`
	Node string `json:"node,omitzero"`
	ID   string `json:"id,omitzero"`
	// Set matches the leases of that set's servers.
	Set    string `json:"set,omitzero"`
	Labels Labels `json:"labels,omitempty"`
}

// Normalize checks the filter, and folds its names.
func (f *DiscoveryFilter) Normalize() error {
	if f.Port == "" {
		return Invalidf("port", "is required: give the name of the port to scrape, as in port=metrics")
	}
	var nodeErr, setErr *Error
	if f.Node != "" {
		f.Node, nodeErr = normalizeName("node", f.Node)
	}
	if f.Set != "" {
		f.Set, setErr = normalizeName("set", f.Set)
	}
	return orNil(checkText("port", f.Port, MaxNameBytes+len("-tcp")), nodeErr, setErr)
}

// TargetGroup is one lease's port, in the format of Prometheus's HTTP service discovery.
type TargetGroup struct {
	// Targets has one HOST:PORT.
	Targets []string `json:"targets"`
	// Labels are __meta_portd_node, __meta_portd_id, for a server __meta_portd_set, and
	// __meta_portd_label_KEY for each label of the lease.
	Labels map[string]string `json:"labels"`
}
