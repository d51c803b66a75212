package api

import "time"

// MaxEvents is how many events an object keeps.
const MaxEvents = 20

// EventType says whether an event is cause for concern.
type EventType string

// The types of event.
const (
	Normal  EventType = "Normal"
	Warning EventType = "Warning"
)

// Event is something that happened to a set, an autoscaler or a service. An
// object lists them oldest first, and counts repeats instead of listing them.
type Event struct {
	Type    EventType `json:"type"`
	Reason  string    `json:"reason"`
	Message string    `json:"message"`
	Count   int       `json:"count,omitzero"`
	LastAt  time.Time `json:"lastAt,omitzero"`
}

// Condition is a warning that holds now.
type Condition struct {
	Reason  ConditionReason `json:"reason"`
	Message string          `json:"message"`
	Since   time.Time       `json:"since"`
}

// ConditionReason names a condition. An event of the same reason marks its start.
type ConditionReason string

// The conditions of a set.
const (
	// ConditionNoNodeFits holds while a server is Pending for lack of room.
	ConditionNoNodeFits ConditionReason = "NoNodeFits"
	// ConditionNodeFailing holds while the set avoids a node on which its servers keep failing.
	ConditionNodeFailing ConditionReason = "NodeFailing"
	// ConditionNodesSilent holds while most of the set's nodes have no heartbeat, and their servers are left alone.
	ConditionNodesSilent ConditionReason = "NodesSilent"
	// ConditionRolloutStalled holds while the rollout is Stalled.
	ConditionRolloutStalled ConditionReason = "RolloutStalled"
	// ConditionLimitsNotEnforced holds while a server runs without the limits of its template.
	ConditionLimitsNotEnforced ConditionReason = "LimitsNotEnforced"
)
