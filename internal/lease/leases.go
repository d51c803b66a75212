// Package lease is the feature that the others stand on: leases, and the
// ranges that their ports are picked from. It checks requests, sends them to
// the shard of their node, and reads the answers; the rules themselves are the
// state machine's.
package lease

import (
	"context"
	"strings"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/cluster"
	"github.com/portd/portd/raftfsm"
)

// Leases grants, frees and finds leases.
type Leases struct {
	cluster *cluster.Cluster
	list    cluster.Query[listQuestion, cluster.Part[api.Lease]]
	port    cluster.Query[portQuestion, api.PortStatus]
}

// NewLeases returns the leases of a cluster.
func NewLeases(c *cluster.Cluster) *Leases {
	return &Leases{
		cluster: c,
		list:    cluster.NewQuery(c, "lease.list", answerList),
		port:    cluster.NewQuery(c, "lease.port", answerPort),
	}
}

// Allocate grants a lease, or returns the one that the request was granted before.
func (l *Leases) Allocate(ctx context.Context, request *api.AllocateRequest) (api.Lease, error) {
	if err := request.Normalize(); err != nil {
		return api.Lease{}, err
	}
	result, err := l.commit(ctx, request.Node, (*raftfsm.Allocate)(request))
	if err != nil {
		return api.Lease{}, err
	}
	return result.Lease(request.Node), nil
}

// Free ends a lease.
func (l *Leases) Free(ctx context.Context, request *api.FreeRequest) (api.FreeResponse, error) {
	if err := request.Normalize(); err != nil {
		return api.FreeResponse{}, err
	}
	result, err := l.commit(ctx, request.Node, (*raftfsm.Free)(request))
	if err != nil {
		return api.FreeResponse{}, err
	}
	return api.FreeResponse{Freed: result.Changed}, nil
}

func (l *Leases) commit(ctx context.Context, node string, command raftfsm.Command) (*raftfsm.Result, error) {
	results, err := l.cluster.Propose(ctx, l.cluster.ShardOf(node), command)
	if err != nil {
		return nil, err
	}
	return &results[0], results[0].Err()
}

// keySeparator sorts below every character of a node's name, so that keys sort
// by node and then by id.
const keySeparator = " "

type listQuestion struct {
	Filter api.LeaseFilter `json:"filter"`
	Window cluster.Window  `json:"window"`
}

// List returns a page of the leases that match filter, whose node, if it has
// one, must be normalized.
func (l *Leases) List(ctx context.Context, filter api.LeaseFilter, page api.Page) (api.List[api.Lease], error) {
	window, err := cluster.WindowOf(page)
	if err != nil {
		return api.List[api.Lease]{}, err
	}
	shards := l.cluster.Shards()
	if filter.Node != "" {
		shards = []cluster.Group{l.cluster.ShardOf(filter.Node)}
	}
	parts, err := l.list.Gather(ctx, shards, listQuestion{filter, window})
	return cluster.MergeParts(parts, window, func(lease *api.Lease) string { return lease.Node + keySeparator + lease.ID }), err
}

func answerList(view *raftfsm.View, q listQuestion) cluster.Part[api.Lease] {
	node, id, _ := strings.Cut(q.Window.After, keySeparator)
	return cluster.NewPart(view.Leases(q.Filter, node, id), weigh, q.Window, view.LeaseVersion(q.Filter.Node))
}

// weigh estimates the size of a lease as JSON.
func weigh(lease *api.Lease) int {
	bytes := 80 + len(lease.Node) + len(lease.ID)
	for key, value := range lease.Labels {
		bytes += len(key) + len(value)
	}
	for i := range lease.Ports {
		bytes += 80 + len(lease.Ports[i].Name) + len(lease.Ports[i].Range)
	}
	return bytes
}

type portQuestion struct {
	Node string `json:"node"`
	Port uint16 `json:"port"`
}

// Port says who holds a port on a node, whose name must be normalized.
func (l *Leases) Port(ctx context.Context, node string, port uint16) (api.PortStatus, error) {
	return l.port.Ask(ctx, l.cluster.ShardOf(node), portQuestion{node, port})
}

func answerPort(view *raftfsm.View, q portQuestion) api.PortStatus { return view.Port(q.Node, q.Port) }
