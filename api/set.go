package api

import (
	"cmp"
	"math"
	"time"
)

// MaxReplicas bounds the size of a set, and its limits.
const MaxReplicas = math.MaxInt32

// MaxPriorities bounds the priorities of a set.
const MaxPriorities = 32

// Set keeps a number of servers warm, each with its ports held on a node.
type Set struct {
	Name string `json:"name"`
	// Replicas, if nil in a request, keeps the present number.
	Replicas *int `json:"replicas,omitzero"`
	// Scheduling defaults to Packed. It orders placing, claims and scale-down.
	Scheduling   Scheduling `json:"scheduling,omitzero"`
	NodeSelector Labels     `json:"nodeSelector,omitempty"`
	Priorities   []Priority `json:"priorities,omitempty"`
	// StopGrace is how long a server that is Shutdown keeps its ports, unless its
	// agent frees them sooner. The default is 30 s.
	StopGrace *Duration `json:"stopGrace,omitzero"`
	// StartTimeout turns a server that is still Starting into an Error. The default is 5 min.
	StartTimeout Duration  `json:"startTimeout,omitzero"`
	Limits       SetLimits `json:"limits,omitzero"`
	// Template cannot change. If nil in a request, it keeps the present one.
	Template *Template `json:"template,omitzero"`

	// The rest is read-only.

	// UID tells a set from a later one of its name.
	UID string `json:"uid,omitzero"`
	// Deleting is set from a DELETE until the last server has gone.
	Deleting bool      `json:"deleting,omitzero"`
	Status   SetStatus `json:"status"`
	Events   []Event   `json:"events"`
	// Version differs after every change to the set or to one of its servers.
	Version string `json:"version,omitzero"`
}

// SetLimits bound one pass of a set's controller. Zero stands for the default.
type SetLimits struct {
	// MaxCreate defaults to 64.
	MaxCreate int `json:"maxCreate,omitzero"`
	// MaxInFlight bounds the servers that are not ready yet, and defaults to 5,000.
	MaxInFlight int `json:"maxInFlight,omitzero"`
	// MaxDelete defaults to 64.
	MaxDelete int `json:"maxDelete,omitzero"`
}

// PriorityType says whether a priority's key names a counter or a list.
type PriorityType string

// The types of priority.
const (
	ByCounter PriorityType = "Counter"
	ByList    PriorityType = "List"
)

// Order is the direction of a priority.
type Order string

// The orders.
const (
	Ascending  Order = "Ascending"
	Descending Order = "Descending"
)

// Priority orders servers by the capacity that a counter or list has left. Those
// that come first are claimed first, and stopped first.
type Priority struct {
	Type PriorityType `json:"type"`
	Key  string       `json:"key"`
	// Order defaults to Ascending, which puts the least first.
	Order Order `json:"order,omitzero"`
}

// Template is what a new server starts with.
type Template struct {
	Labels   Labels                     `json:"labels,omitempty"`
	Ports    []Port                     `json:"ports"`
	Players  *TemplatePlayers           `json:"players,omitzero"`
	Counters map[string]TemplateCounter `json:"counters,omitempty"`
	Lists    map[string]TemplateList    `json:"lists,omitempty"`
}

// TemplatePlayers turns on the counting of players.
type TemplatePlayers struct {
	// InitialCapacity defaults to DefaultCapacity.
	InitialCapacity *int64 `json:"initialCapacity,omitzero"`
}

// TemplateCounter is a counter as it starts.
type TemplateCounter struct {
	Count int64 `json:"count"`
	// Capacity defaults to DefaultCapacity.
	Capacity *int64 `json:"capacity,omitzero"`
}

// TemplateList is a list as it starts.
type TemplateList struct {
	// Capacity defaults to DefaultCapacity, which is also its limit.
	Capacity *int64   `json:"capacity,omitzero"`
	Values   []string `json:"values"`
}

// SetStatus counts a set's servers. Those that are Shutdown count in
// ShutdownReplicas alone. Sums stop at the largest int64.
type SetStatus struct {
	Replicas          int `json:"replicas"`
	ReadyReplicas     int `json:"readyReplicas"`
	ReservedReplicas  int `json:"reservedReplicas"`
	AllocatedReplicas int `json:"allocatedReplicas"`
	ShutdownReplicas  int `json:"shutdownReplicas"`
	// Players sums the servers that are Ready, Reserved or Allocated.
	Players  *Counter         `json:"players,omitzero"`
	Counters map[string]Total `json:"counters,omitempty"`
	Lists    map[string]Total `json:"lists,omitempty"`
}

// Total sums a counter or a list over a set's servers, and over its Allocated ones.
type Total struct {
	Count             int64 `json:"count"`
	Capacity          int64 `json:"capacity"`
	AllocatedCount    int64 `json:"allocatedCount"`
	AllocatedCapacity int64 `json:"allocatedCapacity"`
}

// Normalize checks a request, fills in its defaults, and clears what is read-only.
func (s *Set) Normalize() error {
	s.UID, s.Deleting, s.Status, s.Events, s.Version = "", false, SetStatus{}, nil, ""
	s.StopGrace = cmp.Or(s.StopGrace, new(Duration(30*time.Second)))
	s.StartTimeout = cmp.Or(s.StartTimeout, Duration(5*time.Minute))
	s.Limits = SetLimits{cmp.Or(s.Limits.MaxCreate, 64), cmp.Or(s.Limits.MaxInFlight, 5000), cmp.Or(s.Limits.MaxDelete, 64)}

	var nameErr, schedulingErr *Error
	s.Name, nameErr = normalizeName("name", s.Name)
	s.Scheduling, schedulingErr = normalizeEnum("scheduling", cmp.Or(s.Scheduling, Packed), Packed, Distributed)
	return orNil(nameErr, checkOptional("replicas", s.Replicas, 0, MaxReplicas), schedulingErr, s.NodeSelector.check("nodeSelector"),
		normalizeEach("priorities", s.Priorities, MaxPriorities, (*Priority).normalize),
		s.StopGrace.check("stopGrace", 0, maxTimer), s.StartTimeout.check("startTimeout", 0, maxTimer),
		checkBetween("limits.maxCreate", s.Limits.MaxCreate, 1, MaxReplicas),
		checkBetween("limits.maxInFlight", s.Limits.MaxInFlight, 1, MaxReplicas),
		checkBetween("limits.maxDelete", s.Limits.MaxDelete, 1, MaxReplicas),
		s.Template.normalize().within("template"))
}

func (p *Priority) normalize() *Error {
	var typeErr, orderErr *Error
	p.Type, typeErr = normalizeEnum("type", p.Type, ByCounter, ByList)
	p.Order, orderErr = normalizeEnum("order", cmp.Or(p.Order, Ascending), Ascending, Descending)
	return cmp.Or(typeErr, checkKey("key", p.Key), orderErr)
}

func (t *Template) normalize() *Error {
	if t == nil {
		return nil
	}
	if t.Ports == nil {
		t.Ports = []Port{}
	}
	var playersErr, sizeErr *Error
	if t.Players != nil {
		t.Players.InitialCapacity = cmp.Or(t.Players.InitialCapacity, new(int64(DefaultCapacity)))
		playersErr = checkOptional("players.initialCapacity", t.Players.InitialCapacity, 0, math.MaxInt64)
	}
	bytes := 0
	for _, list := range t.Lists {
		bytes += valueBytes(list.Values)
	}
	if bytes > MaxListBytes {
		sizeErr = Invalidf("lists", "hold %d bytes of values; the limit is %d", bytes, MaxListBytes)
	}
	return cmp.Or(t.Labels.check("labels"), normalizePorts(t.Ports), playersErr,
		normalizeKeyed("counters", t.Counters, (*TemplateCounter).normalize), sizeErr, normalizeKeyed("lists", t.Lists, (*TemplateList).normalize))
}

func (c *TemplateCounter) normalize() *Error {
	c.Capacity = cmp.Or(c.Capacity, new(int64(DefaultCapacity)))
	return cmp.Or(checkOptional("capacity", c.Capacity, 0, math.MaxInt64), checkCount(c.Count, *c.Capacity))
}

func (l *TemplateList) normalize() *Error {
	l.Capacity = cmp.Or(l.Capacity, new(int64(DefaultCapacity)))
	if err := cmp.Or(checkOptional("capacity", l.Capacity, 0, DefaultCapacity), checkValues("values", l.Values)); err != nil {
		return err
	}
	if l.Values = appendNew([]string{}, l.Values, len(l.Values)); int64(len(l.Values)) > *l.Capacity {
		return Invalidf("values", "are %d, more than the capacity of %d", len(l.Values), *l.Capacity)
	}
	return nil
}

// SetPrefix is what the id of a server's lease has before "SET/SERVER".
const SetPrefix = "set/"

// ServerLeaseID returns the id of a server's lease.
func ServerLeaseID(set, server string) string { return SetPrefix + set + "/" + server }
