// Package lease implements leases, nodes, and the ranges that ports are picked from. It runs in
// every member: it validates requests, sends them to the shard of their node, and converts the
// results. Allocates that wait are queued at the shard's leader. The rules themselves are in
// package raftfsm.
package lease

import (
	"context"
	"slices"
	"strings"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/core/team"
	"github.com/portd/portd/raftfsm"
)

// Leases grants, frees and finds leases.
type Leases struct {
	cluster   *cluster.Cluster
	teams     *team.Teams
	list      cluster.Query[listQuestion, cluster.Part[api.Lease]]
	port      cluster.Query[portQuestion, api.PortStatus]
	endpoints cluster.Query[endpointsQuestion, cluster.Part[Endpoint]]
	fit       cluster.Task[fitQuestion, []api.Fit]
	wait      cluster.Task[waitQuestion, api.Lease]
	waitLists waitLists
}

// NewLeases returns the leases of a cluster.
func NewLeases(c *cluster.Cluster, teams *team.Teams) *Leases {
	l := &Leases{
		cluster:   c,
		teams:     teams,
		list:      cluster.NewQuery(c, "lease.list", answerList),
		port:      cluster.NewQuery(c, "lease.port", answerPort),
		endpoints: cluster.NewQuery(c, "lease.endpoints", answerEndpoints),
		fit:       cluster.NewTask(c, "lease.fit", answerFit).Bulk(),
		waitLists: waitLists{teams: teams, byNode: map[waitListKey]*waitList{}},
	}
	l.wait = cluster.NewTask(c, "lease.wait", l.answerWait)
	return l
}

// Allocate grants a lease, or returns the one that the request was granted before.
// The lease may take over the memory of the request's ports.
func (l *Leases) Allocate(ctx context.Context, request *api.AllocateRequest) (api.Lease, error) {
	if err := request.Normalize(); err != nil {
		return api.Lease{}, err
	}
	acting := cluster.ActorOf(ctx).Team
	if request.Wait > 0 {
		lease, err := l.allocateWaiting(ctx, *request)
		l.teams.CountRefusal(acting, err)
		return lease, err
	}
	result, err := l.commitFor(ctx, acting, request.Node, (*raftfsm.Allocate)(request))
	if err != nil {
		l.teams.CountRefusal(acting, err)
		return api.Lease{}, err
	}
	return result.LeaseOver(request), nil
}

// Free ends a lease.
func (l *Leases) Free(ctx context.Context, request *api.FreeRequest) (api.FreeResponse, error) {
	if err := request.Normalize(); err != nil {
		return api.FreeResponse{}, err
	}
	result, err := commit(ctx, l.cluster, request.Node, (*raftfsm.Free)(request))
	if err != nil {
		return api.FreeResponse{}, err
	}
	return api.FreeResponse{Freed: result.Changed}, nil
}

// Renew starts the TTLs of leases again.
func (l *Leases) Renew(ctx context.Context, request *api.RenewRequest) (api.RenewResponse, error) {
	if err := request.Normalize(); err != nil {
		return api.RenewResponse{}, err
	}
	if !l.cluster.Supports(cluster.Level2) {
		request.Serials = nil
	}
	result, err := commit(ctx, l.cluster, request.Node, (*raftfsm.Renew)(request))
	if err != nil {
		return api.RenewResponse{}, err
	}
	return result.Renewal(), nil
}

// Sync makes portd agree with a node, in one commit.
func (l *Leases) Sync(ctx context.Context, request *api.SyncRequest) (api.SyncResponse, error) {
	if err := request.Normalize(); err != nil {
		return api.SyncResponse{}, err
	}
	if slices.ContainsFunc(request.Leases, func(lease api.Lease) bool { return lease.Requests != nil }) {
		if err := l.cluster.RequireLevel(ctx, cluster.Level2, "a lease with requests"); err != nil {
			return api.SyncResponse{}, err
		}
	}
	for i := 0; i < len(request.Leases) && !l.cluster.Supports(cluster.Level2); i++ {
		request.Leases[i].Team = "" // there can be none yet, and an earlier replica could not read it
	}
	acting := cluster.ActorOf(ctx).Team
	result, err := l.commitFor(ctx, acting, request.Node, (*raftfsm.Sync)(request))
	if err != nil {
		return api.SyncResponse{}, err
	}
	answer := result.Sync(request.Node)
	for _, conflict := range answer.Conflicts {
		l.teams.CountRefusal(acting, conflict.Error)
	}
	return answer, nil
}

// commitFor is commit for a command that may grant leases to a team, or with "" to none.
func (l *Leases) commitFor(ctx context.Context, team, node string, command raftfsm.Command) (*raftfsm.Result, error) {
	if team != "" {
		command = raftfsm.Beside(l.teams.Holdings(team).Outside(l.cluster.ShardOf(node)), command)
	}
	return commit(ctx, l.cluster, node, command)
}

func commit(ctx context.Context, c *cluster.Cluster, node string, command raftfsm.Command) (*raftfsm.Result, error) {
	results, err := c.Propose(ctx, c.ShardOf(node), command)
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

// Subject returns what to watch for the leases of a node, or with "" of all.
func (l *Leases) Subject(node string) cluster.Subject {
	return cluster.Subject{Groups: l.cluster.ShardsOf(node), Topic: raftfsm.LeasesTopic(node)}
}

// List returns a page of the leases that match filter, whose node, if it has
// one, must be normalized.
func (l *Leases) List(ctx context.Context, filter api.LeaseFilter, page api.Page) (api.List[api.Lease], error) {
	if filter.Range != "" {
		// A member of an earlier version would answer with the leases of every range.
		if err := l.cluster.RequireLevel(ctx, cluster.Level2, "the filter range"); err != nil {
			return api.List[api.Lease]{}, err
		}
	}
	shards := l.cluster.ShardsOf(filter.Node)
	window, err := cluster.WindowOf(ctx, page, len(shards))
	if err != nil {
		return api.List[api.Lease]{}, err
	}
	parts, err := l.list.Gather(ctx, shards, listQuestion{filter, window})
	return cluster.MergeParts(parts, window, func(lease *api.Lease) string { return lease.Node + keySeparator + lease.ID }), err
}

func answerList(view *raftfsm.View, q listQuestion) cluster.Part[api.Lease] {
	node, id, _ := strings.Cut(q.Window.After, keySeparator)
	return cluster.NewPart(view.Leases(q.Filter, node, id), Bytes, q.Window, view.LeaseVersion(q.Filter.Node))
}

// Bytes estimates the size of a lease as JSON.
func Bytes(lease *api.Lease) int {
	bytes := 80 + len(lease.Node) + len(lease.ID) + len(lease.Team) + labelBytes(lease.Labels)
	for i := range lease.Ports {
		bytes += 80 + len(lease.Ports[i].Name) + len(lease.Ports[i].Range)
	}
	return bytes
}

// labelOverhead estimates the bytes of a label's punctuation in JSON and of its entry in a map.
const labelOverhead = 32

func labelBytes(labels map[string]string) (bytes int) {
	for key, value := range labels {
		bytes += labelOverhead + len(key) + len(value)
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
