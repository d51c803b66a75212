package api

import (
	"cmp"
	"encoding/json"
	"time"
)

// Kind names a kind of object.
type Kind string

// The kinds of object.
const (
	KindLease      Kind = "lease"
	KindServer     Kind = "server"
	KindNode       Kind = "node"
	KindRange      Kind = "range"
	KindPlacement  Kind = "placement"
	KindSet        Kind = "set"
	KindAutoscaler Kind = "autoscaler"
	KindService    Kind = "service"
	KindTeam       Kind = "team"
	KindMember     Kind = "member"
)

// Kinds returns all kinds of object.
func Kinds() []Kind {
	return []Kind{KindLease, KindServer, KindNode, KindRange, KindPlacement, KindSet, KindAutoscaler, KindService, KindTeam, KindMember}
}

// Object is a *Lease, *Server, *Node, *Range, *Placement, *Set, *Autoscaler, *Service, *Team or *Member.
type Object interface{ isObject() }

func (*Lease) isObject()      {}
func (*Server) isObject()     {}
func (*Node) isObject()       {}
func (*Range) isObject()      {}
func (*Placement) isObject()  {}
func (*Set) isObject()        {}
func (*Autoscaler) isObject() {}
func (*Service) isObject()    {}
func (*Team) isObject()       {}
func (*Member) isObject()     {}

// New returns an empty object of the kind, or nil for a kind that this version lacks.
func (k Kind) New() Object {
	switch k {
	case KindLease:
		return new(Lease)
	case KindServer:
		return new(Server)
	case KindNode:
		return new(Node)
	case KindRange:
		return new(Range)
	case KindPlacement:
		return new(Placement)
	case KindSet:
		return new(Set)
	case KindAutoscaler:
		return new(Autoscaler)
	case KindService:
		return new(Service)
	case KindTeam:
		return new(Team)
	case KindMember:
		return new(Member)
	default:
		return nil
	}
}

// Action is what happened to an object.
type Action string

// The actions. The first two are those of leases, and the others those of all other kinds.
const (
	ActionGranted Action = "granted"
	ActionEnded   Action = "ended"
	ActionCreated Action = "created"
	ActionChanged Action = "changed"
	ActionRemoved Action = "removed"
)

// Actions returns all actions.
func Actions() []Action {
	return []Action{ActionGranted, ActionEnded, ActionCreated, ActionChanged, ActionRemoved}
}

// LeaseReason says why a lease has ended.
type LeaseReason string

// The reasons for which a lease ends.
const (
	LeaseFreed LeaseReason = "freed"
	// LeaseExpired is for a TTL that ran out.
	LeaseExpired LeaseReason = "expired"
	// LeaseSynced is for a lease that a sync did not report.
	LeaseSynced LeaseReason = "synced"
	// LeaseForced is for a lease whose node was deleted with force.
	LeaseForced LeaseReason = "forced"
	// LeaseReleased is for a lease that portd ended for its placement or server.
	LeaseReleased LeaseReason = "released"
)

// LeaseReasons returns all reasons for which a lease ends.
func LeaseReasons() []LeaseReason {
	return []LeaseReason{LeaseFreed, LeaseExpired, LeaseSynced, LeaseForced, LeaseReleased}
}

// ChangeEvent is one change to one object.
type ChangeEvent struct {
	// Time is by the clock of the member that committed the change, to the millisecond.
	Time   time.Time `json:"time"`
	Kind   Kind      `json:"kind"`
	Action Action    `json:"action"`
	// Reason is set if a lease has ended.
	Reason LeaseReason `json:"reason,omitzero"`
	// By is the name of the token that made the change. What portd did by itself has none.
	By string `json:"by,omitzero"`
	// Object is as the change left it, or as it last was. Kind says what it is.
	Object Object `json:"object"`
}

// UnmarshalJSON decodes the object as its kind. It leaves Object nil for a kind that this version lacks.
func (e *ChangeEvent) UnmarshalJSON(data []byte) error {
	type plain ChangeEvent
	*e = ChangeEvent{}
	event := struct {
		*plain
		Object json.RawMessage `json:"object"`
	}{plain: (*plain)(e)}
	if err := json.Unmarshal(data, &event); err != nil {
		return err
	}
	e.Object = e.Kind.New()
	if e.Object == nil {
		return nil
	}
	return json.Unmarshal(event.Object, e.Object)
}

// ChangeEvents answers GET /v1/events.
type ChangeEvents struct {
	// Items is empty once the reader has caught up.
	Items []ChangeEvent `json:"items"`
	// Next is the cursor that follows the items.
	Next string `json:"next"`
}

// AfterNow is the cursor of the present.
const AfterNow = "now"

// EventQuery has the parameters of GET /v1/events. The zero value asks for the oldest events that are kept.
type EventQuery struct {
	EventFilter
	// After is the Next of an earlier answer, or AfterNow.
	After string
	// Wait is how long to wait for an event, if there is none yet.
	Wait Duration
	// Limit is the most events wanted. The default is DefaultLimit.
	Limit int
	// Last asks for that many of the newest events, in place of After, Wait and Limit. Next is then the present.
	Last int
}

// EventFilter narrows the events. Zero fields match every event.
type EventFilter struct {
	Kind   Kind   `json:"kind,omitzero"`
	Action Action `json:"action,omitzero"`
	// Name matches any object but a lease, and ID only leases.
	Name string `json:"name,omitzero"`
	ID   string `json:"id,omitzero"`
	// Node matches a node, and the leases, servers and placements on it.
	Node string `json:"node,omitzero"`
	// Port matches the leases, servers, placements and services that hold this number.
	Port   uint16 `json:"port,omitzero"`
	Labels Labels `json:"labels,omitempty"`
	// Set matches a set with its autoscaler, its servers and their leases.
	Set string `json:"set,omitzero"`
	// Claim matches the servers that show a claim of this id.
	Claim string `json:"claim,omitzero"`
	// Since and Until include their own millisecond.
	Since time.Time `json:"since,omitzero"`
	Until time.Time `json:"until,omitzero"`
}

// Normalize checks the filter, and makes its names and enums canonical.
func (f *EventFilter) Normalize() error {
	var kindErr, actionErr *Error
	if f.Kind != "" {
		f.Kind, kindErr = normalizeEnum("kind", f.Kind, Kinds()...)
	}
	if f.Action != "" {
		f.Action, actionErr = normalizeEnum("action", f.Action, Actions()...)
	}
	return orNil(kindErr, actionErr, normalizeIfGiven("name", &f.Name), normalizeIfGiven("node", &f.Node), normalizeIfGiven("set", &f.Set),
		checkPeriod(f.Since, f.Until))
}

func normalizeIfGiven(field string, name *string) (err *Error) {
	if *name != "" {
		*name, err = normalizeName(field, *name)
	}
	return err
}

func checkPeriod(since, until time.Time) *Error {
	if cmp.Or(until, since).Before(since) {
		return Invalidf("until", "is before since")
	}
	return nil
}
