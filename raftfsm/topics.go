package raftfsm

import "github.com/portd/portd/internal/wakeup"

// A Topic is a part of the state that can be watched. Build one with the
// functions below. It survives a round trip through JSON.
type Topic struct {
	Of    string `json:"of"`
	Scope string `json:"scope,omitzero"`
	// Name is empty for all of its kind.
	Name string `json:"name,omitzero"`
}

const (
	ofLeases    = "leases"
	ofNodes     = "nodes"
	ofRecords   = "records"
	ofRoom      = "room"
	ofMisses    = "misses"
	ofDeadline  = "deadline"
	ofStandings = "standings"
)

// LeasesTopic is the leases of a node, or with "" of every node. A renewal is no change.
func LeasesTopic(node string) Topic { return Topic{Of: ofLeases, Name: node} }

// NodesTopic is a node with its status, or with "" every node.
func NodesTopic(node string) Topic { return Topic{Of: ofNodes, Name: node} }

// RecordsTopic is a record, or with the name "" every record of the kind.
func RecordsTopic(kind, name string) Topic { return Topic{Of: ofRecords, Scope: kind, Name: name} }

// RoomTopic changes when a request that did not fit on a node may fit now.
// With "" it is about every node that takes placements.
func RoomTopic(node string) Topic { return Topic{Of: ofRoom, Name: node} }

// MissTopic wakes at a free of that id that has neither a serial nor a team. Its version counts
// those of the node, whatever their id and team, that found no lease.
func MissTopic(node, id string) Topic { return Topic{Of: ofMisses, Scope: node, Name: id} }

// TeamMissTopic is [MissTopic], but wakes at the frees of one team, or with "" of none.
func TeamMissTopic(node, id, team string) Topic {
	if team == "" {
		return MissTopic(node, id)
	}
	return MissTopic(node, id+"\n"+team) // no id has a line break
}

// StandingsTopic changes when a node is registered or removed, or its [api.Standing] changes.
func StandingsTopic() Topic { return Topic{Of: ofStandings} }

// DeadlineTopic changes when [Advisor.NextDeadline] moves closer.
func DeadlineTopic() Topic { return Topic{Of: ofDeadline} }

// Version returns a number that differs after a change to the topic. It counts
// changes, not entries. Only the topics of leases, nodes, standings and records
// have numbers of their own; the others share one with their like.
func (v *View) Version(topic Topic) uint64 {
	if topic.Of == ofRecords {
		if topic.Name == "" {
			return v.KindVersion(topic.Scope)
		}
		return v.Record(topic.Scope, topic.Name).Version
	}
	switch topic.Of {
	case ofLeases:
		return v.LeaseVersion(topic.Name)
	case ofNodes:
		return v.nodeVersion(topic.Name)
	case ofStandings:
		return v.standingChanges
	case ofMisses:
		if n, ok := v.nodes.Get(topic.Scope); ok {
			return n.misses
		}
		return 0
	default:
		return v.roomChanges
	}
}

func (v *View) nodeVersion(name string) uint64 {
	if name == "" {
		return v.nodeChanges
	}
	if n, ok := v.nodes.Get(name); ok && !n.gone {
		return max(n.version, v.allNodesVersion)
	}
	return 0
}

// watchers are the channels to wake, by topic. They are this replica's own,
// and no part of the state. Going by a topic's Of first, a change to what nobody
// watches, as most are, hashes no name.
type watchers map[string]map[Topic]map[chan<- struct{}]struct{}

func (w watchers) add(topic Topic, watcher chan<- struct{}) {
	if w[topic.Of] == nil {
		w[topic.Of] = map[Topic]map[chan<- struct{}]struct{}{}
	}
	if w[topic.Of][topic] == nil {
		w[topic.Of][topic] = map[chan<- struct{}]struct{}{}
	}
	w[topic.Of][topic][watcher] = struct{}{}
}

func (w watchers) remove(topic Topic, watcher chan<- struct{}) {
	if delete(w[topic.Of][topic], watcher); len(w[topic.Of][topic]) == 0 {
		delete(w[topic.Of], topic)
	}
}

func (w watchers) wake(topic Topic) {
	if topics := w[topic.Of]; len(topics) > 0 {
		wakeAll(topics[topic])
	}
}

func wakeAll(watchers map[chan<- struct{}]struct{}) {
	for watcher := range watchers {
		wakeup.Send(watcher)
	}
}

// wakeBoth wakes a topic, and that of all of its kind.
func (w watchers) wakeBoth(topic Topic) {
	if topics := w[topic.Of]; len(topics) > 0 {
		wakeAll(topics[topic])
		topic.Name = ""
		wakeAll(topics[topic])
	}
}

func (w watchers) wakeWhere(selected func(Topic) bool) {
	for _, topics := range w {
		for topic := range topics {
			if selected(topic) {
				w.wake(topic)
			}
		}
	}
}
