package peer

import (
	"maps"
	"slices"
	"sync"
)

// addressBook maps the ids of members to their peer addresses.
type addressBook struct {
	mu       sync.RWMutex
	recorded map[string]string
	// heard has the addresses that members have announced since their record last changed. It
	// overrides recorded, because recording a new address takes a quorum, which may need the
	// member that moved.
	heard map[string]string
}

// SetMembers replaces the members that the port knows, given as addresses by id.
func (p *Port) SetMembers(addresses map[string]string) {
	b := &p.book
	b.mu.Lock()
	defer b.mu.Unlock()
	maps.DeleteFunc(b.heard, func(id, _ string) bool { return addresses[id] != b.recorded[id] })
	b.recorded = maps.Clone(addresses)
}

// Others returns the ids of the members other than this one, sorted.
func (p *Port) Others() []string {
	p.book.mu.RLock()
	defer p.book.mu.RUnlock()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(p.book.recorded)), func(id string) bool { return id == p.id })
}

func (b *addressBook) hear(id, address string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.heard == nil {
		b.heard = map[string]string{}
	}
	b.heard[id] = address
}

func (b *addressBook) lookup(id string) (address string, ok bool) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	if address, ok = b.heard[id]; !ok {
		address, ok = b.recorded[id]
	}
	return address, ok
}
