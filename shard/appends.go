package shard

import (
	"sync"

	"github.com/hashicorp/raft"
)

// appends tells of entries that are added to the log.
type appends struct {
	mu   sync.Mutex
	last uint64
	// next is closed at the next append. It is nil unless somebody has asked for it.
	next chan struct{}
}

func (a *appends) note(logs []*raft.Log) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, log := range logs {
		a.last = log.Index
	}
	if a.next != nil {
		close(a.next)
		a.next = nil
	}
}

// after returns a channel that is closed once the log no longer ends at index.
func (a *appends) after(index uint64) <-chan struct{} {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.last != index {
		passed := make(chan struct{})
		close(passed)
		return passed
	}
	if a.next == nil {
		a.next = make(chan struct{})
	}
	return a.next
}
