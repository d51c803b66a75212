package api

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"
)

// maxNodeSets bounds Node.Sets.
const maxNodeSets = 1000

// Node is a machine whose ports are handed out. An allocate that names a node
// works whatever its state; the state steers placements.
type Node struct {
	Name string `json:"name"`
	// Address is where clients reach the machine.
	Address string `json:"address,omitzero"`
	// Labels are what a nodeSelector matches.
	Labels Labels `json:"labels,omitempty"`
	// Ready defaults to true. It is false on a node that only an allocate created.
	Ready *bool `json:"ready,omitzero"`
	// Cordoned takes no new placements.
	Cordoned bool `json:"cordoned"`
	// Draining is about to be removed: no new placements, and no balancer traffic.
	Draining             bool `json:"draining"`
	ExcludeFromBalancers bool `json:"excludeFromBalancers"`
	// Sets, unless it is nil, names the only sets whose servers are placed here.
	Sets map[string]bool `json:"sets,omitzero"`
	// Capacity, if given, sends placements elsewhere once the node has that many leases.
	Capacity *int `json:"capacity,omitzero"`
	// Resources, if given, make the node take servers only while their requests fit.
	Resources Resources `json:"resources,omitzero"`
	// Reserved is a port list that no new lease may take.
	Reserved string `json:"reserved,omitzero"`
	// Ranges has port lists that replace those of the named ranges on this node.
	Ranges map[string]string `json:"ranges,omitempty"`
	// HeartbeatTTL, if given, makes the node not ready after that long without a heartbeat.
	HeartbeatTTL Duration `json:"heartbeatTTL,omitzero"`

	// The rest is read-only.

	// Team is that of the token that created the node, until a token without a team writes it.
	// The node takes only that team's placements, servers and service traffic.
	Team   string     `json:"team,omitzero"`
	Status NodeStatus `json:"status,omitzero"`
	// Version differs after every change to the node or its status.
	Version string `json:"version,omitzero"`
}

// NodeStatus is what portd knows of a node.
type NodeStatus struct {
	// Ready is the readiness in effect, heartbeats included.
	Ready bool `json:"ready"`
	// Virtual marks a machine that does not exist yet, and holds pending placements.
	Virtual bool `json:"virtual"`
	// Unregistered marks a node that only an allocate or a sync created.
	Unregistered bool `json:"unregistered,omitzero"`
	// NeedsSync is true from a restore until the node has had a complete sync.
	NeedsSync bool                   `json:"needsSync,omitzero"`
	Shard     int                    `json:"shard"`
	Leases    int                    `json:"leases"`
	Ranges    map[string]RangeStatus `json:"ranges"`
	// Requested sums the requests of the servers whose leases the node has.
	Requested Resources `json:"requested,omitzero"`
}

// RangeStatus counts the port numbers of a range on one node. Each is counted
// under the first of Used, Reserved, Cooling and Free that it is.
type RangeStatus struct {
	Size     int `json:"size"`
	Used     int `json:"used"`
	Reserved int `json:"reserved,omitzero"`
	// Cooling includes the busy ones.
	Cooling int `json:"cooling"`
	Free    int `json:"free"`
}

// Normalize checks the node, fills in its defaults, and clears what is read-only.
func (n *Node) Normalize() error {
	n.Team, n.Status, n.Version = "", NodeStatus{}, ""
	n.Ready = cmp.Or(n.Ready, new(true))
	var nameErr, reservedErr, setsErr, rangesErr, capacityErr *Error
	n.Name, nameErr = normalizeName("name", n.Name)
	n.Reserved, reservedErr = normalizePortList("reserved", n.Reserved)
	n.Sets, setsErr = normalizeByName("sets", n.Sets, maxNodeSets, func(_ string, member bool) (bool, *Error) { return member, nil })
	n.Ranges, rangesErr = normalizeByName("ranges", n.Ranges, MaxRanges, normalizePortList)
	if n.Capacity != nil && *n.Capacity < 0 {
		capacityErr = Invalidf("capacity", "must be 0 or more")
	}
	return orNil(nameErr, checkAddress(n.Address), n.Labels.check("labels"), setsErr, capacityErr, reservedErr, rangesErr,
		n.Resources.check().within("resources"), n.HeartbeatTTL.check("heartbeatTTL", minHeartbeatTTL, maxTimer))
}

// checkAddress accepts what a host name or an IP address is made of, so that an
// address is safe to put beside a port, in a URL or in a configuration.
func checkAddress(address string) *Error {
	if _, err := netip.ParseAddr(address); address == "" || err == nil && !strings.Contains(address, "%") {
		return nil
	}
	if _, err := normalizeName("address", strings.TrimSuffix(address, ".")); err != nil {
		return Invalidf("address", "%.256q must be a host name or an IP address, without a port", address)
	}
	return nil
}

// normalizeByName normalizes the keys of a map as names, and its values with normalize.
func normalizeByName[V any](field string, entries map[string]V, limit int, normalize func(field string, value V) (V, *Error)) (map[string]V, *Error) {
	if entries == nil {
		return nil, nil
	}
	if len(entries) > limit {
		return nil, Invalidf(field, "has more than %d entries", limit)
	}
	normalized := make(map[string]V, len(entries))
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		name, err := normalizeName(field, key)
		if err != nil {
			return nil, err
		}
		if _, repeated := normalized[name]; repeated {
			return nil, Invalidf(field+"."+name, "is given twice, in different letter case")
		}
		if normalized[name], err = normalize(field+"."+name, entries[key]); err != nil {
			return nil, err
		}
	}
	return normalized, nil
}

// HeartbeatRequest is the optional body of POST /v1/nodes/{name}/heartbeat.
type HeartbeatRequest struct {
	// Sets are those whose agents are alive. A heartbeat without any counts for all.
	Sets []string `json:"sets,omitempty"`
}

// Normalize checks the request.
func (r *HeartbeatRequest) Normalize() error {
	if len(r.Sets) > maxNodeSets {
		return Invalidf("sets", "has more than %d entries", maxNodeSets)
	}
	for i := range r.Sets {
		var err *Error
		if r.Sets[i], err = normalizeName("sets", r.Sets[i]); err != nil {
			return err.at(i)
		}
	}
	return nil
}

// HeartbeatResponse answers POST /v1/nodes/{name}/heartbeat.
type HeartbeatResponse struct {
	// Ready is the node's readiness in effect.
	Ready     bool `json:"ready"`
	NeedsSync bool `json:"needsSync,omitzero"`
	// Draining says that the node is about to be removed.
	Draining bool `json:"draining,omitzero"`
	// Team is that of the token which sent the heartbeat, if it has one.
	Team string `json:"team,omitzero"`
	// Cluster is the cluster's id, if the heartbeat named sets. By it their agent notices a restore.
	Cluster string `json:"cluster,omitzero"`
}

// FitRequest is the body of POST /v1/fit, which holds nothing and is only advice.
type FitRequest struct {
	Ports []Port `json:"ports"`
	// Nodes is nil for all known ones.
	Nodes []string `json:"nodes,omitzero"`
}

// Normalize checks the request, and sorts its nodes.
func (r *FitRequest) Normalize() error {
	for i := range r.Nodes {
		var err *Error
		if r.Nodes[i], err = normalizeName("nodes", r.Nodes[i]); err != nil {
			return err.at(i)
		}
	}
	slices.Sort(r.Nodes)
	r.Nodes = slices.Compact(r.Nodes)
	return orNil(normalizePorts(r.Ports))
}

// FitResponse has one item for each node, in name order.
type FitResponse struct {
	Items []Fit `json:"items"`
}

// Fit says whether a request would be granted on a node, and if not, why.
type Fit struct {
	Node  string `json:"node"`
	Fits  bool   `json:"fits"`
	Error *Error `json:"error,omitzero"`
}
