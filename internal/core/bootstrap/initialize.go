// Package bootstrap initializes an empty data directory, so that a new member has a cluster to
// belong to. The member starts a cluster of one, bootstraps a cluster together with the other
// initial members, or joins a cluster that exists. It runs in a member as it starts, and in the
// command that restores a backup. Afterwards it answers other processes that ask to join.
package bootstrap

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/raft"
	"golang.org/x/sync/errgroup"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/core/datadir"
	"github.com/portd/portd/internal/core/lease"
	"github.com/portd/portd/internal/core/member"
	"github.com/portd/portd/internal/core/peer"
	"github.com/portd/portd/internal/core/team"
	"github.com/portd/portd/raftfsm"
	"github.com/portd/portd/shard"
)

// Settings are fixed when a cluster is created. Its initial members must agree on them.
type Settings struct {
	Shards   int `json:"shards"`
	Replicas int `json:"replicas"`
	// Ranges are normalized, and in name order.
	Ranges []api.Range `json:"ranges"`
}

// genesis is the initial state of a new cluster. Members that have the same genesis create
// identical replicas.
type genesis struct {
	Layout member.Layout `json:"layout"`
	Ranges []api.Range   `json:"ranges"`
}

// newGenesis derives the cluster's id from a hash of the members and settings. Members that
// disagree on any of them get different ids, and so refuse each other's connections.
func newGenesis(members []member.Member, settings Settings) genesis {
	c := genesis{Layout: member.NewLayout(members, settings.Shards, settings.Replicas), Ranges: settings.Ranges}
	hash := sha256.Sum256(c.encode())
	c.Layout.ID = fmt.Sprintf("%x", hash[:8])
	return c
}

func (c genesis) encode() []byte {
	encoded, _ := json.Marshal(c) // strings and numbers cannot fail
	return encoded
}

func (c genesis) initialize(dir *datadir.Dir, self member.Member) error {
	var meta raftfsm.FSM
	meta.Execute(time.Time{}, lease.FirstRanges(c.Ranges))
	identity := identityIn(c.Layout, self)
	identity.Genesis = c.encode()
	empty := func(int) (*raftfsm.FSM, error) { return new(raftfsm.FSM), nil }
	return initialize(dir, identity, c.Layout, States{Meta: &meta, Shard: empty}, len(c.Layout.Holders)+1)
}

// States is what the groups of a new cluster start from.
type States struct {
	Meta *raftfsm.FSM
	// Shard makes the state of a shard, which is dropped as soon as it is on disk.
	Shard func(index int) (*raftfsm.FSM, error)
}

// Alone makes a new cluster of one that starts from the given states. It creates one shard at a
// time, so that only one is in memory. The member gets its name and addresses when it is first
// started.
func Alone(dir *datadir.Dir, states States, shards, replicas int) error {
	id, err := dir.MemberID()
	if err != nil {
		return err
	}
	self := member.Member{ID: id, SupportedLevel: member.SupportedLevel}
	layout := newGenesis([]member.Member{self}, Settings{Shards: shards, Replicas: replicas}).Layout
	return initialize(dir, identityIn(layout, self), layout, states, 1)
}

func identityIn(layout member.Layout, self member.Member) datadir.Identity {
	return datadir.Identity{
		ID: self.ID, Name: self.Name, Cluster: layout.ID, Shards: len(layout.Holders),
		FeatureLevel: layout.FeatureLevel, Peers: layout.Peers(), Replicas: map[string]string{},
	}
}

// initialize writes the layout into meta and the ranges and teams into the shards, and then creates the
// replicas that an initial member should hold, up to atOnce at a time.
func initialize(dir *datadir.Dir, identity datadir.Identity, layout member.Layout, states States, atOnce int) error {
	states.Meta.Execute(time.Time{}, layout.Overwrite(states.Meta.View()))
	copies := []raftfsm.Command{lease.RangeTable(states.Meta.View())}
	if teams := team.Table(states.Meta.View()); teams.Version != 0 {
		copies = append(copies, teams)
	}
	found := func(group cluster.Group, dir string, voters []string) error {
		if group == cluster.Meta {
			return shard.Create(dir, states.Meta, replicaIDs(voters)...)
		}
		state, err := states.Shard(int(group))
		if err != nil {
			return err
		}
		state.Execute(time.Time{}, copies...)
		return shard.Create(dir, state, replicaIDs(voters)...)
	}

	var creations []func(state string) error
	for _, group := range cluster.Groups(len(layout.Holders)) {
		voters, followers := layout.Wanted(group)
		switch {
		case slices.Contains(voters, identity.ID):
			identity.Replicas[group.String()] = identity.ID
			creations = append(creations, func(state string) error { return found(group, group.Dir(state), voters) })
		case slices.Contains(followers, identity.ID):
			identity.Replicas[group.String()] = peer.NewReplicaID(identity.ID)
			creations = append(creations, func(state string) error { return shard.CreateEmpty(group.Dir(state)) })
		}
	}
	return dir.Create(identity, func(state string) error {
		for batch := range slices.Chunk(creations, atOnce) {
			var creating errgroup.Group
			for _, create := range batch {
				creating.Go(func() error { return create(state) })
			}
			if err := creating.Wait(); err != nil {
				return err
			}
		}
		return nil
	})
}

func replicaIDs(members []string) []raft.ServerID {
	ids := make([]raft.ServerID, len(members))
	for i, id := range members {
		ids[i] = raft.ServerID(id)
	}
	return ids
}

// initializeJoined fills the data directory of a member that has joined a cluster. The member
// starts with an empty replica of the meta group, and learns from that which shards to hold.
func initializeJoined(dir *datadir.Dir, layout member.Layout, self member.Member) error {
	identity := identityIn(layout, self)
	identity.Replicas[cluster.Meta.String()] = peer.NewReplicaID(self.ID)
	return dir.Create(identity, func(state string) error { return shard.CreateEmpty(cluster.Meta.Dir(state)) })
}
