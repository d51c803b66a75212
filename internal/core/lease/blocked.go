package lease

import (
	"maps"
	"slices"

	"github.com/tidwall/btree"

	"github.com/portd/portd/raftfsm"
)

// blockedGroups indexes the blocked groups of waiters, to find those that a change could help.
// The zero value is empty.
type blockedGroups struct {
	// byPort has them by the port of their blocker, and then by its address.
	byPort btree.Map[uint16, groupsByAddress]
}

type groupsByAddress map[string]map[*group]struct{}

func (b *blockedGroups) add(g *group, blocker raftfsm.Blocker) {
	byAddress, found := b.byPort.Get(blocker.Port)
	if !found {
		byAddress = groupsByAddress{}
		b.byPort.Set(blocker.Port, byAddress)
	}
	if byAddress[blocker.HostIP] == nil {
		byAddress[blocker.HostIP] = map[*group]struct{}{}
	}
	byAddress[blocker.HostIP][g] = struct{}{}
	g.blocker = &blocker
}

// remove undoes add, if the group is blocked.
func (b *blockedGroups) remove(g *group) {
	if g.blocker == nil {
		return
	}
	port, hostIP := g.blocker.Port, g.blocker.HostIP
	g.blocker = nil
	byAddress, _ := b.byPort.Get(port)
	delete(byAddress[hostIP], g)
	if len(byAddress[hostIP]) == 0 {
		delete(byAddress, hostIP)
	}
	if len(byAddress) == 0 {
		b.byPort.Delete(port)
	}
}

// helpedBy returns the groups that wait for a released port, or for any port,
// on an address that overlaps the release's.
func (b *blockedGroups) helpedBy(release raftfsm.Release) []*group {
	forAnyPort, _ := b.byPort.Get(0)
	helped := forAnyPort.appendOverlapping(nil, release.HostIP)
	b.byPort.Ascend(release.Span.First, func(port uint16, byAddress groupsByAddress) bool {
		if port > release.Span.Last {
			return false
		}
		helped = byAddress.appendOverlapping(helped, release.HostIP)
		return true
	})
	return helped
}

// helpedByGrant returns the groups whose blocker names neither a port nor an address.
func (b *blockedGroups) helpedByGrant() []*group {
	forAnyPort, _ := b.byPort.Get(0)
	return slices.Collect(maps.Keys(forAnyPort[""]))
}

func (byAddress groupsByAddress) appendOverlapping(found []*group, hostIP string) []*group {
	if hostIP != "" {
		found = slices.AppendSeq(found, maps.Keys(byAddress[hostIP]))
		return slices.AppendSeq(found, maps.Keys(byAddress[""]))
	}
	for _, groups := range byAddress {
		found = slices.AppendSeq(found, maps.Keys(groups))
	}
	return found
}
