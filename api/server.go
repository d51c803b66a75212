package api

import (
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

// Ended reports whether this is one of the states from which there is no way back.
func (s ServerState) Ended() bool {
	return s == ServerError || s == ServerUnhealthy || s == ServerShutdown
}

// ServerReason says why a server is Pending, or has ended.
type ServerReason string

// The reasons of a server.
const (
	// ReasonNoNodeFits is for a Pending server. All others are for an end.
	ReasonNoNodeFits ServerReason = "NoNodeFits"

	// These are about the process. ReasonExited is for the status 0.

	ReasonExited            ServerReason = "Exited"
	ReasonCrashed           ServerReason = "Crashed"
	ReasonOutOfMemory       ServerReason = "OutOfMemory"
	ReasonHealthCheckFailed ServerReason = "HealthCheckFailed"
	ReasonStartFailed       ServerReason = "StartFailed"
	ReasonStartTimeout      ServerReason = "StartTimeout"

	// These are portd's decisions. ReasonReplaced is for a rollout or a drain.

	ReasonScaledDown   ServerReason = "ScaledDown"
	ReasonReplaced     ServerReason = "Replaced"
	ReasonNodeLost     ServerReason = "NodeLost"
	ReasonClaimExpired ServerReason = "ClaimExpired"
	ReasonMaxDuration  ServerReason = "MaxDuration"
	ReasonDeleted      ServerReason = "Deleted"

	// ReasonRequested is for a report that gives no reason.
	ReasonRequested ServerReason = "Requested"
)

// EndReasons returns the reasons for which a server can end.
func EndReasons() []ServerReason {
	return []ServerReason{
		ReasonExited, ReasonCrashed, ReasonOutOfMemory, ReasonHealthCheckFailed, ReasonStartFailed, ReasonStartTimeout,
		ReasonScaledDown, ReasonReplaced, ReasonNodeLost, ReasonClaimExpired, ReasonMaxDuration, ReasonDeleted, ReasonRequested,
	}
}

// ServerClaim is a claim, as its server shows it.
type ServerClaim struct {
	ID string    `json:"id,omitzero"`
	At time.Time `json:"at"`
}

// Server is one of a set's servers. It is removed when its lease ends, and can then be read by name for a while.
type Server struct {
	Name    string      `json:"name"`
	Set     string      `json:"set"`
	State   ServerState `json:"state"`
	Node    string      `json:"node,omitzero"`
	Address string      `json:"address,omitzero"`
	Ports   []Port      `json:"ports"`
	// Revision is that of the template which it was made from, and Build is that template's.
	Revision int    `json:"revision,omitzero"`
	Build    string `json:"build,omitzero"`

	Annotations map[string]string    `json:"annotations,omitempty"`
	Labels      Labels               `json:"labels,omitempty"`
	Players     *Counter             `json:"players,omitzero"`
	Counters    map[string]Counter   `json:"counters,omitempty"`
	Lists       map[string]ValueList `json:"lists,omitempty"`

	// Claim is the last claim that took it, while it is Allocated or if it ended so.
	Claim *ServerClaim `json:"claim,omitzero"`
	// Reason and Message say why it is Pending, or has ended. The first reason for an end stays.
	Reason  ServerReason `json:"reason,omitzero"`
	Message string       `json:"message,omitzero"`
	// ExitCode is set once its process has ended. After a signal it is 128 and the signal's number.
	ExitCode *int `json:"exitCode,omitzero"`
	// Output is the last that its process wrote before a failure, or Hidden.
	Output string `json:"output,omitzero"`
	// RemovedAt is set once the server and its lease have gone. It is then in no list.
	RemovedAt time.Time `json:"removedAt,omitzero"`

	// Sequence is the highest of the changes that it has taken.
	Sequence uint64 `json:"sequence,omitzero"`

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
