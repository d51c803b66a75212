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
