package lease

import (
	"context"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/raftfsm"
)

// Nodes reads and changes nodes. Names passed to its methods must be normalized.
type Nodes struct {
	cluster   *cluster.Cluster
	get       cluster.Query[string, *raftfsm.StoredNode]
	list      cluster.Query[cluster.Window, cluster.Part[api.Node]]
	standings cluster.Query[cluster.Window, cluster.Part[api.Standing]]
	eligible  cluster.Query[struct{}, raftfsm.EligibleDigest]
	survey    cluster.Query[usageQuestion, api.Usage]
}

// NewNodes returns the nodes of a cluster.
func NewNodes(c *cluster.Cluster) *Nodes {
	return &Nodes{
		cluster:   c,
		standings: cluster.NewQuery(c, "node.standings", listStandings),
		eligible:  cluster.NewQuery(c, "node.eligible", func(view *raftfsm.View, _ struct{}) raftfsm.EligibleDigest { return view.EligibleDigest() }),
		survey:    cluster.NewQuery(c, "node.survey", survey),
		get: cluster.NewQuery(c, "node.get", func(view *raftfsm.View, name string) *raftfsm.StoredNode {
			if stored, known := view.Node(name); known {
				return &stored
			}
			return nil
		}),
		list: cluster.NewQuery(c, "node.list", func(view *raftfsm.View, window cluster.Window) cluster.Part[api.Node] {
			return cluster.NewPart(view.Nodes(window.After), nodeBytes, window, view.Version(raftfsm.NodesTopic("")))
		}),
	}
}

// nodeBytes estimates the size of a node as JSON.
func nodeBytes(node *api.Node) int {
	bytes := 250 + len(node.Reserved) + 80*(len(node.Status.Ranges)+len(node.Sets)) + labelBytes(node.Labels)
	return bytes + labelBytes(node.Ranges)
}

// Subject returns what to watch for a node, or with "" for the list.
func (n *Nodes) Subject(name string) cluster.Subject {
	return cluster.Subject{Groups: n.cluster.ShardsOf(name), Topic: raftfsm.NodesTopic(name)}
}

// Get returns a node.
func (n *Nodes) Get(ctx context.Context, name string) (api.Node, error) {
	group := n.cluster.ShardOf(name)
	stored, err := n.get.Ask(ctx, group, name)
	switch {
	case err != nil:
		return api.Node{}, err
	case stored == nil:
		return api.Node{}, raftfsm.NoSuchNode(name)
	}
	stored.Node.Status.Shard = int(group)
	return stored.Node, nil
}

// List returns a page of the nodes.
func (n *Nodes) List(ctx context.Context, page api.Page) (api.List[api.Node], error) {
	window, err := cluster.WindowOf(ctx, page, len(n.cluster.Shards()))
	if err != nil {
		return api.List[api.Node]{}, err
	}
	parts, err := n.list.Gather(ctx, n.cluster.Shards(), window)
	for shard, part := range parts {
		for i := range part.Items {
			part.Items[i].Status.Shard = shard
		}
	}
	return cluster.MergeParts(parts, window, func(node *api.Node) string { return node.Name }), err
}

// Put creates or replaces a node.
func (n *Nodes) Put(ctx context.Context, node api.Node) (api.Node, error) {
	if _, err := n.store(ctx, &raftfsm.PutNode{Node: node}); err != nil {
		return api.Node{}, err
	}
	return n.readBack(ctx, node.Name)
}

// Patch replaces a node with what merge makes of it. One that is missing, or
// that only an allocate created, starts from the defaults.
func (n *Nodes) Patch(ctx context.Context, name string, merge func(api.Node) (api.Node, error)) (api.Node, error) {
	for {
		present, err := n.get.Ask(ctx, n.cluster.ShardOf(name), name)
		if err != nil {
			return api.Node{}, err
		}
		if present == nil || present.SpecVersion == 0 {
			present = &raftfsm.StoredNode{Node: api.Node{Name: name}}
		}
		spec := present.Node
		spec.Status = api.NodeStatus{} // which is read-only, and as long as the list of ranges
		merged, err := merge(spec)
		if err != nil {
			return api.Node{}, err
		}
		if stored, err := n.store(ctx, &raftfsm.PutNode{Node: merged, IfVersion: &present.SpecVersion}); err != nil {
			return api.Node{}, err
		} else if stored {
			return n.readBack(ctx, name)
		}
	}
}

func (n *Nodes) store(ctx context.Context, put *raftfsm.PutNode) (stored bool, _ error) {
	if err := put.Node.Normalize(); err != nil {
		return false, err
	}
	if put.Node.Resources != (api.Resources{}) {
		if err := n.cluster.RequireLevel(ctx, cluster.Level2, "a node with resources"); err != nil {
			return false, err
		}
	}
	result, err := commit(ctx, n.cluster, put.Node.Name, put)
	return err == nil && result.Changed, err
}

// readBack is Get after a write. Its errors say that the outcome is unknown, since a 503 would
// claim that nothing changed.
func (n *Nodes) readBack(ctx context.Context, name string) (api.Node, error) {
	node, err := n.Get(ctx, name)
	if err != nil {
		err = api.Errorf(api.ErrOutcomeUnknown, "the node was stored, but could not be read back; repeat the request (%v)", err)
	}
	return node, err
}

// Delete removes a node. With force it ends the node's leases first. A node has
// no uid, so a request that gives one is for something else.
func (n *Nodes) Delete(ctx context.Context, name string, options api.DeleteOptions) (api.DeleteResponse, error) {
	if options.UID != "" {
		return api.DeleteResponse{}, nil
	}
	result, err := commit(ctx, n.cluster, name, raftfsm.DeleteNode{Node: name, Force: options.Force})
	return api.DeleteResponse{Deleted: err == nil && result.Changed}, err
}

// Heartbeat keeps a node with a heartbeatTTL ready. Below [cluster.Level2] each counts for all sets.
func (n *Nodes) Heartbeat(ctx context.Context, name string, request api.HeartbeatRequest) (api.HeartbeatResponse, error) {
	if err := request.Normalize(); err != nil {
		return api.HeartbeatResponse{}, err
	}
	if !n.cluster.Supports(cluster.Level2) {
		request.Sets = nil
	}
	result, err := commit(ctx, n.cluster, name, raftfsm.Heartbeat{Node: name, Sets: request.Sets})
	if err != nil {
		return api.HeartbeatResponse{}, err
	}
	answer := result.Heartbeat()
	answer.Team = cluster.ActorOf(ctx).Team
	if len(request.Sets) > 0 {
		answer.Cluster = n.cluster.ID()
	}
	return answer, nil
}
