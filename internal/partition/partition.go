// Package partition says which shard a name belongs to. Members store by it, and the client,
// which must not link Raft, groups its calls by it. Data directories depend on it, so it never changes.
package partition

import "github.com/cespare/xxhash/v2"

// Of returns which of the given number of shards a normalized name belongs to.
func Of(name string, shards int) int {
	return int(xxhash.Sum64String(name) % uint64(shards))
}
