package raftfsm

import (
	"github.com/portd/portd/api"
	"github.com/portd/portd/bitmap"
)

// RoomChanges says where a demand that did not fit at some version may fit now.
type RoomChanges struct {
	// Version is that of RoomTopic(""), to ask with next time. It is below the
	// version asked with if that came from a replica which is further on.
	Version uint64 `json:"version"`
	// Everywhere says that any node may have room. Nodes is then empty.
	Everywhere bool `json:"everywhere,omitzero"`
	// Nodes has each node once, and only real ones that take placements now, the latest to gain room first.
	Nodes []NodeRoom `json:"nodes,omitempty"`
	// Teams has those that have come to hold fewer ports.
	Teams []string `json:"teams,omitempty"`
}

// NodeRoom is a node that has gained room, with what tells the demands it may serve.
type NodeRoom struct {
	Node string `json:"node"`
	// Labels must not be changed.
	Labels api.Labels `json:"labels,omitempty"`
	// Sets has, in order, the sets that the node admits, unless it admits any. Some may end in "*".
	Sets   []string `json:"sets,omitempty"`
	AnySet bool     `json:"anySet,omitzero"`
}

// RoomSince returns where room has appeared since RoomTopic("") had a version, on any replica.
//
// Taking ports never counts as making room. Yet picks are made one after another,
// so unlike picks of one demand can be in each other's way, and a grant or a
// reservation that moves the first may let the next fit. That is not reported.
func (a Advisor) RoomSince(version uint64) RoomChanges {
	f := a.f
	f.lock()
	defer f.mu.Unlock()
	changes := RoomChanges{Version: f.live.roomChanges, Everywhere: version < f.roomEverywhere}
	if changes.Everywhere {
		return changes
	}
	for team, at := range f.teamRoom {
		if at > version {
			changes.Teams = append(changes.Teams, team)
		}
	}
	for l := range f.index.room.since(version) {
		f.index.looks++
		changes.Nodes = append(changes.Nodes, NodeRoom{Node: l.name, Labels: l.spec.Labels, Sets: l.admittedSets(), AnySet: !l.class().namesSets})
	}
	return changes
}

// madeRoom notes a change to n that could help a request which did not fit.
// If the change is to its spec or its agents, n must have been settled.
func (f *FSM) madeRoom(n *node) {
	f.watchers.wake(RoomTopic(n.name))
	if !n.isReady() {
		return
	}
	f.live.roomChanges++
	// A node that takes no placements now makes room again when it starts to.
	if n.takesPlacements() && !f.live.NodeNeedsSync(n.name) {
		f.index.room.record(&n.listing.room, f.live.roomChanges)
	}
	f.watchers.wake(RoomTopic(""))
}

// madeRoomEverywhere notes a change that could help a request on any node.
func (f *FSM) madeRoomEverywhere() {
	f.changedAllNodes()
	f.roomEverywhere = f.live.roomChanges
}

// changedAllNodes notes a change that shows in every node's status.
// It counts as room everywhere if a reserved number has been released.
func (f *FSM) changedAllNodes() {
	f.live.roomChanges++
	f.live.nodeChanges++
	f.live.allNodesVersion = f.live.nodeChanges
	if bitmap.Count(allPorts, f.everywhere, f.wasReserved) > bitmap.Count(allPorts, f.everywhere) {
		f.roomEverywhere = f.live.roomChanges
	}
	f.noteReserved()
	f.logRoomOnAllNodes()
	f.watchers.wakeWhere(func(topic Topic) bool { return topic.Of == ofRoom || topic.Of == ofNodes })
}

var allPorts = bitmap.Span{First: 1, Last: api.MaxPort}

// noteReserved remembers the reserved numbers, so that the next change can tell whether it released any.
func (f *FSM) noteReserved() {
	f.wasReserved = new(bitmap.Set)
	f.wasReserved.AddFrom(allPorts, f.everywhere)
}
