package scheduler

import (
	"slices"

	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/raftfsm"
)

// ledger compares the leases that nodes hold with those that records own, and
// queues what to do about each difference. It judges a lease only while it has a
// listing of both shards. Those were fenced first, so nobody else can grant or
// bind: a lease without a record will never get one, and is freed.
type ledger struct {
	shardOf func(key string) cluster.Group
	// shards has nil for each shard that is down.
	shards []*shardLedger
}

type shardLedger struct {
	// held has the leases on the shard's nodes, by the shard of their records.
	// The value is nil, unless the lease is on a virtual node or from a backup.
	held []map[LeaseRef]*raftfsm.Owned
	// owned has the leases of the shard's records, by the shard of their nodes.
	// The value is nil, unless the record wants the lease stopped.
	owned []map[LeaseRef]*raftfsm.Stop

	// stops wait to be committed to the shard, and events to be handed to its kinds, by prefix.
	stops  []raftfsm.Stop
	events map[string][]Event
	// strays are the leases that no record has a use for, until their frees have been committed.
	// The room that one takes up may be just what a repeated request needs.
	strays map[LeaseRef]struct{}
	// rereadNodes says that some records may have missed changes to the shard's nodes.
	rereadNodes bool
}

func (l *ledger) shardOfRecord(id string) cluster.Group {
	_, record := ownerOf(id)
	return l.shardOf(record)
}

func put[V any](maps []map[LeaseRef]V, group cluster.Group, lease LeaseRef, value V) {
	if maps[group] == nil {
		maps[group] = map[LeaseRef]V{}
	}
	maps[group][lease] = value
}

// add takes the listing of a shard that has just been fenced.
func (l *ledger) add(group cluster.Group, listed listing) {
	added := &shardLedger{
		held: make([]map[LeaseRef]*raftfsm.Owned, len(l.shards)), owned: make([]map[LeaseRef]*raftfsm.Stop, len(l.shards)),
		events: map[string][]Event{}, strays: map[LeaseRef]struct{}{},
	}
	l.shards[group] = added
	for _, lease := range listed.Held {
		l.hold(lease)
	}
	for _, lease := range listed.Owned {
		put(added.owned, l.shardOf(lease.Node), lease, nil)
	}
	for i, shard := range l.shards {
		if other := cluster.Group(i); shard != nil {
			l.compare(other, group)
			if other != group {
				l.compare(group, other)
			}
		}
	}
}

// remove forgets a shard. What was queued for it follows again from its next listing.
func (l *ledger) remove(group cluster.Group) { l.shards[group] = nil }

func (l *ledger) hold(lease raftfsm.Owned) {
	var details *raftfsm.Owned
	if lease.Virtual || lease.Restored {
		details = new(lease)
	}
	put(l.shards[l.shardOf(lease.Lease.Node)].held, l.shardOfRecord(lease.Lease.ID), RefOf(lease.Lease), details)
}

// compare judges the leases that have their nodes on one shard and their records on another.
func (l *ledger) compare(ofNodes, ofRecords cluster.Group) {
	nodes := l.shards[ofNodes]
	held, owned := nodes.held[ofRecords], l.shards[ofRecords].owned[ofNodes]
	for lease := range owned {
		if _, isHeld := held[lease]; !isHeld {
			l.ended(lease, "")
		}
	}
	for lease, details := range held {
		switch stop, isOwned := owned[lease]; {
		case stop != nil:
			nodes.queue(*stop, true)
		case details != nil && isOwned && details.Virtual:
			l.tell(Event{Lease: lease, Granted: details})
		case details != nil && !isOwned && details.Restored:
			// The shards of a backup are saved at different instants, so it may be in use.
			l.granted(Event{Lease: lease, Granted: details})
		case !isOwned:
			nodes.queue(lease.Stop(0), true)
		}
	}
	nodes.rereadNodes = nodes.rereadNodes || len(held) > 0
}

// tell queues an event for the record of its lease. It returns false if that shard is down.
func (l *ledger) tell(event Event) bool {
	records := l.shards[l.shardOfRecord(event.Lease.ID)]
	if records != nil {
		prefix, _ := ownerOf(event.Lease.ID)
		records.events[prefix] = append(records.events[prefix], event)
	}
	return records != nil
}

// granted is tell for a new lease, which counts as owned unless its record stops it.
func (l *ledger) granted(event Event) bool {
	l.hold(*event.Granted)
	told := l.tell(event)
	if told {
		put(l.shards[l.shardOfRecord(event.Lease.ID)].owned, l.shardOf(event.Lease.Node), event.Lease, nil)
	}
	return told
}

// ended takes the notice of a lease that has ended. The notice can be removed at once,
// so that it holds up no other: if the record's shard is down, its next listing shows the loss.
func (l *ledger) ended(lease LeaseRef, by string) {
	ofNode, ofRecord := l.shardOf(lease.Node), l.shardOfRecord(lease.ID)
	delete(l.shards[ofNode].held[ofRecord], lease)
	if records := l.shards[ofRecord]; records != nil {
		if _, isOwned := records.owned[ofNode][lease]; isOwned {
			delete(records.owned[ofNode], lease)
			l.tell(Event{Lease: lease, By: by})
		}
	}
}

// stopAll takes the stops that a kind has asked for up to the end of some events.
func (l *ledger) stopAll(stops []raftfsm.Stop, handled []Event) {
	if len(stops) == 0 {
		return
	}
	justGranted := map[LeaseRef]bool{}
	for _, event := range handled {
		if event.Granted != nil {
			justGranted[event.Lease] = true
		}
	}
	for _, stop := range stops {
		l.stop(stop, justGranted[stopped(stop)])
	}
}

// stop takes a record's request to stop its lease, and remembers it until the lease has ended.
// unused says that the record has turned the lease down as it was granted.
func (l *ledger) stop(stop raftfsm.Stop, unused bool) {
	lease, ofNode := stopped(stop), l.shardOf(stop.Node)
	owned := l.shards[l.shardOfRecord(stop.ID)].owned[ofNode]
	if _, isOwned := owned[lease]; !isOwned {
		return
	}
	owned[lease] = &stop
	if nodes := l.shards[ofNode]; nodes != nil {
		nodes.queue(stop, unused)
	}
}

// queue adds a stop for the shard's worker to commit. One with a grace period makes no room, and so is no stray's.
func (s *shardLedger) queue(stop raftfsm.Stop, maybeUnused bool) {
	s.stops = append(s.stops, stop)
	if maybeUnused && stop.Grace == 0 {
		s.strays[stopped(stop)] = struct{}{}
	}
}

// committed takes the stops that the shard has applied.
func (s *shardLedger) committed(stops []raftfsm.Stop) {
	for _, stop := range stops {
		delete(s.strays, stopped(stop))
	}
}

func (l *ledger) hasStrays() bool {
	return slices.ContainsFunc(l.shards, func(s *shardLedger) bool { return s != nil && len(s.strays) > 0 })
}

// nodeChanged tells a kind, on each shard whose records have leases on the node's shard.
func (l *ledger) nodeChanged(prefix string, node Node) {
	for group, leases := range l.shards[l.shardOf(node.Node)].held {
		if records := l.shards[group]; records != nil && len(leases) > 0 {
			records.events[prefix] = append(records.events[prefix], Event{Node: &node})
		}
	}
}

// takeSome removes the first items of a list, up to maxBatch.
func takeSome[T any](list *[]T) []T {
	taken := (*list)[:min(len(*list), maxBatch)]
	if *list = (*list)[len(taken):]; len(*list) == 0 {
		*list = nil
	}
	return taken
}
