package faults

import (
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"
)

const shards = 4

// The checker's work can double with each unknown outcome on a node, and its
// memory grows with the square of the node's history. So clients move on to a
// fresh node at either limit, which only the requests in flight can exceed.
const (
	unknownsPerNode = 3
	requestsPerNode = 400
)

// target is a node, and what its clients have learnt of it.
type target struct {
	node               string
	requests, unknowns atomic.Int64
	// seenSerials are often out of date, as a fenced free should sometimes be.
	seenSerials [leaseIDs]atomic.Uint64
}

func (t *target) learn(a answer) {
	if a == (unknown{}) {
		t.unknowns.Add(1)
	}
	for _, l := range leasesIn(a) {
		t.seenSerials[l.id].Store(l.serial)
	}
}

func (t *target) spent() bool {
	return t.unknowns.Load() >= unknownsPerNode || t.requests.Load() >= requestsPerNode
}

// lane is a succession of nodes on one shard. Its clients all use the latest.
type lane struct {
	shard int

	mu      sync.Mutex
	targets []*target
}

// next returns the target of one more request.
func (l *lane) next() *target {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.targets) == 0 || l.targets[len(l.targets)-1].spent() {
		l.targets = append(l.targets, &target{node: nodeOn(l.shard, fmt.Sprintf("n%d", len(l.targets)))})
	}
	latest := l.targets[len(l.targets)-1]
	latest.requests.Add(1)
	return latest
}

// nodeOn returns a name, beginning with prefix, that belongs to a shard.
func nodeOn(shard int, prefix string) string {
	for suffix := 0; ; suffix++ {
		if name := fmt.Sprintf("%s-%d", prefix, suffix); xxhash.Sum64String(name)%shards == uint64(shard) {
			return name
		}
	}
}
