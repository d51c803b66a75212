package object

import (
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/portd/portd/api"
)

// NewUID returns what tells an object from every other of its name.
func NewUID() string { return uuid.NewString() }

// AddEvent returns a copy of events that ends with event. A repeat is counted
// instead of listed twice, and the oldest goes when there are too many.
func AddEvent(events []api.Event, event api.Event, now time.Time) []api.Event {
	event.Count, event.LastAt = max(event.Count, 1), now.UTC().Truncate(time.Second)
	events = slices.DeleteFunc(slices.Clone(events), func(earlier api.Event) bool {
		repeated := earlier.Type == event.Type && earlier.Reason == event.Reason && earlier.Message == event.Message
		if repeated {
			event.Count += earlier.Count
		}
		return repeated
	})
	return append(events[max(0, len(events)+1-api.MaxEvents):], event)
}
