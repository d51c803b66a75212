package lease

import (
	"cmp"
	"context"
	"iter"
	"math"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/raftfsm"
)

// maxEndpointBytes bounds the memory of a discovery, whose answer has no pages. It has room for
// about 400,000 leases without labels.
const maxEndpointBytes = 64 << 20

// Endpoint is where one port of a lease is reached.
type Endpoint struct {
	Node string `json:"node"`
	ID   string `json:"id"`
	// Address is HOST:PORT.
	Address string     `json:"address"`
	Labels  api.Labels `json:"labels,omitempty"`
}

// endpointBytes estimates the size of an endpoint in an answer.
func endpointBytes(e *Endpoint) int {
	return 120 + len(e.Node) + len(e.ID) + len(e.Address) + labelBytes(e.Labels)
}

// endpointsQuestion asks a shard for the endpoints that sort after a lease.
type endpointsQuestion struct {
	Filter    api.DiscoveryFilter `json:"filter"`
	AfterNode string              `json:"afterNode,omitzero"`
	AfterID   string              `json:"afterID,omitzero"`
}

// Endpoints returns the named port of each lease that matches and whose node has an address,
// by node and then id.
func (l *Leases) Endpoints(ctx context.Context, filter api.DiscoveryFilter) ([]Endpoint, error) {
	if err := filter.Normalize(); err != nil {
		return nil, err
	}
	if err := l.cluster.RequireLevel(ctx, cluster.Level2, "discovery"); err != nil {
		return nil, err
	}
	var all []Endpoint
	var bytes int
	for _, shard := range l.cluster.ShardsOf(filter.Node) {
		for question := (endpointsQuestion{Filter: filter}); ; {
			part, err := l.endpoints.Ask(ctx, shard, question)
			if err != nil {
				return nil, err
			}
			for i := range part.Items {
				bytes += endpointBytes(&part.Items[i])
			}
			if bytes > maxEndpointBytes {
				return nil, api.Invalidf("port", "matches more leases than fit in an answer of %d MiB; divide them among jobs by set or label", maxEndpointBytes>>20)
			}
			all = append(all, part.Items...)
			if !part.More {
				break
			}
			last := all[len(all)-1]
			question.AfterNode, question.AfterID = last.Node, last.ID
		}
	}
	slices.SortFunc(all, func(a, b Endpoint) int { return cmp.Or(cmp.Compare(a.Node, b.Node), cmp.Compare(a.ID, b.ID)) })
	return all, nil
}

func answerEndpoints(view *raftfsm.View, q endpointsQuestion) cluster.Part[Endpoint] {
	return cluster.NewPart(q.endpoints(view), endpointBytes, cluster.Window{Size: math.MaxInt}, 0)
}

func (q endpointsQuestion) endpoints(view *raftfsm.View) iter.Seq[Endpoint] {
	nodes := view.Standings("", 0)
	if q.Filter.Node != "" {
		nodes = slices.Values([]api.Standing{view.Standing(q.Filter.Node)})
	}
	return func(yield func(Endpoint) bool) {
		for node := range nodes {
			if node.Address == "" || node.Node < q.AfterNode {
				continue
			}
			for lease := range q.leasesOn(view, node.Node) {
				port, found := namedPort(lease.Ports, q.Filter.Port)
				if found && !yield(Endpoint{lease.Node, lease.ID, net.JoinHostPort(node.Address, strconv.Itoa(port)), lease.Labels}) {
					return
				}
			}
		}
	}
}

// leasesOn yields the leases of a node that match. Those of a set have one prefix, so it looks at no others.
func (q endpointsQuestion) leasesOn(view *raftfsm.View, node string) iter.Seq[api.Lease] {
	var prefix string
	if q.Filter.Set != "" {
		prefix = api.ServerLeaseID(q.Filter.Set, "")
	}
	after := prefix
	if node == q.AfterNode {
		after = q.AfterID
	}
	return func(yield func(api.Lease) bool) {
		for lease := range view.Leases(api.LeaseFilter{Node: node, ID: q.Filter.ID, Labels: q.Filter.Labels}, node, after) {
			if !strings.HasPrefix(lease.ID, prefix) || !yield(lease) {
				return
			}
		}
	}
}

// namedPort returns the host port of the entry with a name, or else of the one with that name and "-tcp".
func namedPort(ports []api.Port, name string) (port int, found bool) {
	for _, p := range ports {
		switch suffix, named := strings.CutPrefix(p.Name, name); {
		case !named || p.PortPolicy == api.None:
		case suffix == "":
			return p.HostPort, true
		case suffix == "-tcp":
			port, found = p.HostPort, true
		}
	}
	return port, found
}
