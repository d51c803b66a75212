package cluster

import (
	"path/filepath"
	"strconv"
)

// Group names a Raft group: a shard by its number, or Meta.
type Group int

// Meta is the group that holds what all shards share: the ranges, the members,
// and where each shard should be. Every member has a replica of it.
const Meta Group = -1

// MaxShards bounds the shards of a cluster. Each shard adds a log file and heartbeats to its
// members, and spreads writes over smaller batches.
const MaxShards = 256

func (g Group) String() string {
	if g == Meta {
		return "meta"
	}
	return "shard-" + strconv.Itoa(int(g))
}

// Dir returns the directory of the group's replica, within a member's state.
func (g Group) Dir(state string) string { return filepath.Join(state, g.String()) }

// Groups returns the groups of a cluster with n shards: Meta, then the shards.
func Groups(n int) []Group {
	groups := make([]Group, 1+n)
	for i := range groups {
		groups[i] = Meta + Group(i)
	}
	return groups
}
