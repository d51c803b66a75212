package api

import (
	"cmp"
	"time"
)

// ServerState is where a server stands in its life.
type ServerState string

// The states of a server. There is no way back from the last three.
const (
	// ServerPending has no real node yet. It may get other ports once it has.
	ServerPending ServerState = "Pending"
	// ServerStarting has its node and ports, and its agent has not reported yet.
	ServerStarting ServerState = "Starting"
	ServerReady    ServerState = "Ready"
	// ServerReserved is neither claimed nor scaled down.
	ServerReserved ServerState = "Reserved"
	// ServerAllocated has been claimed, and is not scaled down.
	ServerAllocated ServerState = "Allocated"
	// ServerError could not start, and is stopped after 30 s.
	ServerError ServerState = "Error"
	// ServerUnhealthy is stopped at once.
	ServerUnhealthy ServerState = "Unhealthy"
	// ServerShutdown keeps its ports until its agent frees them, or the set's stopGrace ends.
	ServerShutdown ServerState = "Shutdown"
)

// ServerStates returns all states, in the order of a server's life.
func ServerStates() []ServerState {
	return []ServerState{ServerPending, ServerStarting, ServerReady, ServerReserved, ServerAllocated, ServerError, ServerUnhealthy, ServerShutdown}
}

// Protected reports whether a server in this state is spared by scale-down.
func (s ServerState) Protected() bool { return s == ServerReserved || s == ServerAllocated }

// Serving reports whether a server in this state is up.
func (s ServerState) Serving() bool { return s == ServerReady || s.Protected() }

// Server is one of a set's servers. It goes when its lease does.
type Server struct {
	Name    string      `json:"name"`
	Set     string      `json:"set"`
	State   ServerState `json:"state"`
	Node    string      `json:"node,omitzero"`
	Address string      `json:"address,omitzero"`
	Ports   []Port      `json:"ports"`

	Labels   Labels               `json:"labels,omitempty"`
	Players  *Counter             `json:"players,omitzero"`
	Counters map[string]Counter   `json:"counters,omitempty"`
	Lists    map[string]ValueList `json:"lists,omitempty"`

	CreatedAt time.Time `json:"createdAt"`
	// Version differs after every change to the server.
	Version string `json:"version"`
}

// ServerFilter narrows a list of servers. Zero fields match every server.
type ServerFilter struct {
	State ServerState `json:"state,omitzero"`
	Node  string      `json:"node,omitzero"`
}

// Normalize checks the filter.
func (f *ServerFilter) Normalize() error {
	var stateErr, nodeErr *Error
	if f.State != "" {
		f.State, stateErr = normalizeEnum("state", f.State, ServerStates()...)
	}
	if f.Node != "" {
		f.Node, nodeErr = normalizeName("node", f.Node)
	}
	return orNil(stateErr, nodeErr)
}

// ServerChange is the body of POST /v1/sets/{set}/servers/{name}. It is made whole or not at all.
type ServerChange struct {
	// IfVersion, if given, is the version that the server must have. It makes an
	// increment safe to repeat, and is required to leave Allocated for Ready or Reserved.
	IfVersion string      `json:"ifVersion,omitzero"`
	State     ServerState `json:"state,omitzero"`
	// ReserveFor goes with the state Reserved, and returns the server to Ready after that long.
	ReserveFor Duration `json:"reserveFor,omitzero"`
	// Labels are added to the server's, or replace their values.
	Labels   Labels                   `json:"labels,omitempty"`
	Players  *PlayersChange           `json:"players,omitzero"`
	Counters map[string]CounterChange `json:"counters,omitempty"`
	Lists    map[string]ListChange    `json:"lists,omitempty"`
}

// Normalize checks the change.
func (c *ServerChange) Normalize() error {
	var stateErr, reserveErr *Error
	if c.State != "" {
		c.State, stateErr = normalizeEnum("state", c.State, ServerStates()[2:]...)
	}
	if c.ReserveFor != 0 && c.State != ServerReserved {
		reserveErr = Invalidf("reserveFor", `goes only with "state":"Reserved"`)
	}
	return orNil(stateErr, reserveErr, c.ReserveFor.check("reserveFor", 0, maxTimer), c.Labels.check("labels"), c.Players.normalize().within("players"),
		normalizeKeyed("counters", c.Counters, (*CounterChange).normalize), normalizeKeyed("lists", c.Lists, (*ListChange).normalize))
}

// Edit returns the server with the labels, players, counters and lists of a
// normalized change. A counter or list that it lacks starts empty, with
// DefaultCapacity. The maps of s stay as they are.
func (s Server) Edit(change *ServerChange) (Server, error) {
	var labelsErr, playersErr, countersErr, listsErr *Error
	s.Labels, _ = editKeyed("labels", s.Labels, change.Labels, "", func(_, value string) (string, *Error) { return value, nil })
	if len(change.Labels) > 0 {
		labelsErr = s.Labels.check("labels")
	}
	if p := change.Players; p != nil {
		var players Counter
		players, playersErr = cmp.Or(s.Players, &Counter{Capacity: DefaultCapacity}).edit(CounterChange{Count: p.Count, Capacity: p.Capacity})
		s.Players = &players
	}
	s.Counters, countersErr = editKeyed("counters", s.Counters, change.Counters, Counter{Capacity: DefaultCapacity}, Counter.edit)
	s.Lists, listsErr = editKeyed("lists", s.Lists, change.Lists, ValueList{Capacity: DefaultCapacity}, ValueList.edit)
	if len(change.Lists) > 0 {
		listsErr = cmp.Or(listsErr, checkListBytes(s.Lists))
	}
	return s, orNil(labelsErr, playersErr.within("players"), countersErr, listsErr)
}
