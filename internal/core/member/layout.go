// Package member manages a cluster's membership: it adds and removes members, spreads replicas
// and leaders over them, and reports on the result. It runs in every member.
//
// The desired state is the layout, one record in the meta group. Each member runs the same
// reconcile loop: it reads the layout, starts or deletes its own replicas, and makes one safe
// configuration change in each Raft group that it leads. All decisions are pure functions of
// the layout and of what members report, so a new leader can continue where the last one
// stopped.
package member

import (
	"slices"

	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/core/object"
	"github.com/portd/portd/raftfsm"
)

// SupportedLevel is the highest feature level that this version has. A version
// that adds a command, a stored format or a field of the layout raises it, and
// uses the addition only once the cluster's level has followed.
const SupportedLevel = cluster.Level2

// MaxReplicas bounds the replicas of a shard. More only slow every write.
const MaxReplicas = 9

// leastMetaVoters is how many members vote in the meta group, unless shards have more replicas
// than that. The other members hold non-voting replicas.
const leastMetaVoters = 5

const (
	layoutKind object.Kind[Layout] = "layout"
	layoutName string              = "cluster"
)

// Layout is what the cluster should look like.
type Layout struct {
	ID           string `json:"id"`
	Replicas     int    `json:"replicas"`
	FeatureLevel int    `json:"featureLevel"`
	// Members are in the order in which they joined, except where healing has swapped two. The
	// first of them vote in the meta group.
	Members []Member `json:"members"`
	// Holders has, for each shard, the ids of the members that should hold it.
	// The first should lead.
	Holders [][]string `json:"holders"`
}

// Member is a member's entry in the layout. The member itself keeps it up to date, except for
// Leaving, which a removal sets.
type Member struct {
	ID             string `json:"id"`
	Name           string `json:"name"`
	Address        string `json:"address"`
	PeerAddress    string `json:"peerAddress"`
	Version        string `json:"version"`
	SupportedLevel int    `json:"supportedLevel"`
	Leaving        bool   `json:"leaving,omitzero"`
}

// NewLayout returns the layout of a new cluster, with an empty ID.
func NewLayout(initial []Member, shards, replicas int) Layout {
	layout := Layout{Replicas: replicas, Members: initial, Holders: make([][]string, shards)}
	layout.FeatureLevel = layout.commonLevel()
	layout.plan(func(string) bool { return true })
	return layout
}

// LayoutIn returns the layout that a view of the meta group holds, if any.
func LayoutIn(meta *raftfsm.View) (Layout, bool) {
	stored := layoutKind.Get(meta, layoutName)
	return stored.Value, stored.Exists()
}

// Overwrite returns the command that puts the layout into a meta group whose state is meta.
func (l Layout) Overwrite(meta *raftfsm.View) raftfsm.Txn {
	stored := layoutKind.Get(meta, layoutName)
	stored.Value = l
	return raftfsm.Txn{layoutKind.Put(stored)}
}

func (l Layout) clone() Layout {
	l.Members, l.Holders = slices.Clone(l.Members), slices.Clone(l.Holders)
	for i := range l.Holders {
		l.Holders[i] = slices.Clone(l.Holders[i])
	}
	return l
}

// byID returns nil if there is no such member.
func (l Layout) byID(id string) *Member { return l.find(func(m Member) bool { return m.ID == id }) }

func (l Layout) byName(name string) *Member {
	return l.find(func(m Member) bool { return m.Name == name })
}

func (l Layout) find(matches func(Member) bool) *Member {
	if i := slices.IndexFunc(l.Members, matches); i >= 0 {
		return &l.Members[i]
	}
	return nil
}

func (l Layout) isStaying(id string) bool {
	m := l.byID(id)
	return m != nil && !m.Leaving
}

// staying returns the ids of the members that are not leaving.
func (l Layout) staying() []string {
	var ids []string
	for _, m := range l.Members {
		if !m.Leaving {
			ids = append(ids, m.ID)
		}
	}
	return ids
}

// Peers returns the peer address of each member, by its id.
func (l Layout) Peers() map[string]string {
	peers := map[string]string{}
	for _, m := range l.Members {
		peers[m.ID] = m.PeerAddress
	}
	return peers
}

func (l Layout) names() map[string]string {
	names := map[string]string{}
	for _, m := range l.Members {
		names[m.ID] = m.Name
	}
	return names
}

// Wanted returns the members that should vote in a group, and those that
// should only follow it.
func (l Layout) Wanted(group cluster.Group) (voters, followers []string) {
	if group != cluster.Meta {
		return l.Holders[group], nil
	}
	staying := l.staying()
	n := min(len(staying), max(leastMetaVoters, l.Replicas))
	return staying[:n:n], staying[n:]
}

func (l Layout) wants(group cluster.Group, id string) bool {
	voters, followers := l.Wanted(group)
	return slices.Contains(voters, id) || slices.Contains(followers, id)
}

// prefers reports whether a member should lead a shard.
func (l Layout) prefers(shard cluster.Group, id string) bool {
	return int(shard) < len(l.Holders) && slices.Index(l.Holders[shard], id) == 0
}

// commonLevel returns the highest feature level that every member supports.
func (l Layout) commonLevel() int {
	level := l.Members[0].SupportedLevel
	for _, m := range l.Members {
		level = min(level, m.SupportedLevel)
	}
	return level
}
