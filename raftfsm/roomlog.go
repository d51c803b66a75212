package raftfsm

import (
	"slices"

	"github.com/portd/portd/api"
	"github.com/portd/portd/bitmap"
	"github.com/portd/portd/raftfsm/internal/ports"
)

// Room is the changes to a node that may give a waiting allocate its answer.
type Room struct {
	// Anywhere says that any request may be answered now. The lists are then incomplete.
	Anywhere bool
	Released []Release
	// Granted has the ids of new leases.
	Granted []string
}

// Release is ports that a lease has let go of, or that are no longer cooling or busy.
type Release struct {
	Span bitmap.Span
	// HostIP is empty for every address.
	HostIP string
}

// maxLogged bounds the changes that a [RoomLog] lists. More count as room anywhere.
const maxLogged = 4096

// RoomLog collects the [Room] of one node. Like watchers, it is this replica's
// own and no part of the state. It wakes nobody: [RoomTopic] does.
type RoomLog struct {
	f    *FSM
	node string
	room Room // under f.mu
}

// LogRoom starts a log, which must be closed.
func (a Advisor) LogRoom(node string) *RoomLog {
	f := a.f
	f.lock()
	defer f.mu.Unlock()
	if f.roomLogs == nil {
		f.roomLogs = map[string][]*RoomLog{}
	}
	log := &RoomLog{f: f, node: node}
	f.roomLogs[node] = append(f.roomLogs[node], log)
	return log
}

// Take returns the changes since the last call.
func (l *RoomLog) Take() Room {
	l.f.lock()
	defer l.f.mu.Unlock()
	room := l.room
	l.room = Room{}
	return room
}

// Close ends the log.
func (l *RoomLog) Close() {
	f := l.f
	f.lock()
	defer f.mu.Unlock()
	f.roomLogs[l.node] = slices.DeleteFunc(f.roomLogs[l.node], func(other *RoomLog) bool { return other == l })
	if len(f.roomLogs[l.node]) == 0 {
		delete(f.roomLogs, l.node)
	}
}

// admits reports whether one more change is to be listed.
func (r *Room) admits() bool {
	if len(r.Released)+len(r.Granted) >= maxLogged {
		*r = Room{Anywhere: true}
	}
	return !r.Anywhere
}

func (f *FSM) logGrant(n *node, id string) {
	for _, log := range f.roomLogs[n.name] {
		if log.room.admits() {
			log.room.Granted = append(log.room.Granted, id)
		}
	}
}

func (f *FSM) logReleases(n *node, entries []api.Port) {
	for _, log := range f.roomLogs[n.name] {
		for i := range entries {
			if p := &entries[i]; p.PortPolicy != api.None && log.room.admits() {
				log.room.Released = append(log.room.Released, Release{ports.SpanOf(p), p.HostIP})
			}
		}
	}
}

func (f *FSM) logLift(n *node, span bitmap.Span) {
	for _, log := range f.roomLogs[n.name] {
		if log.room.admits() {
			log.room.Released = append(log.room.Released, Release{Span: span})
		}
	}
}

func (f *FSM) logRoomAnywhere(node string) {
	for _, log := range f.roomLogs[node] {
		log.room = Room{Anywhere: true}
	}
}

func (f *FSM) logRoomOnAllNodes() {
	for node := range f.roomLogs {
		f.logRoomAnywhere(node)
	}
}
