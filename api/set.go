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

// Defaults of a set, which the member fills in.
const (
	DefaultLostAfter = Duration(time.Hour)
	DefaultStopDelay = Duration(10 * time.Second)
)

// Set keeps a number of servers warm, each with its ports held on a node.
type Set struct {
	Name string `json:"name"`
	// Namespace scopes nothing. It is shown to games and webhooks, and portd apply replaces no set from another.
	Namespace string `json:"namespace,omitzero"`
	// Labels and Annotations describe the set itself, and are sent to its autoscaler's webhook. Its servers get the template's.
	Labels      Labels            `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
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
	// Template can change only under a Strategy. If nil in a request, it keeps the present one.
	Template *Template `json:"template,omitzero"`
	Strategy *Strategy `json:"strategy,omitzero"`
	// AllocationOverflow is put on the protected servers that the set would stop if it could.
	AllocationOverflow *Metadata `json:"allocationOverflow,omitzero"`
	// Claims has the defaults for the set's claims.
	Claims ClaimLimits `json:"claims,omitzero"`
	// LostAfter is how long a protected server outlasts its node's heartbeat. The default is DefaultLostAfter.
	LostAfter Duration `json:"lostAfter,omitzero"`
	// StopDelay is the longest that a stopped server waits for load balancers to
	// drop it, before its agent is told. The default is DefaultStopDelay.
	StopDelay *Duration `json:"stopDelay,omitzero"`

	// The rest is read-only.

	// UID tells a set from a later one of its name.
	UID string `json:"uid,omitzero"`
	// Deleting is set from a DELETE until the last server has gone.
	Deleting bool `json:"deleting,omitzero"`
	// Revision numbers the template, from 1. PreviousRevision is the one that the set had before it.
	Revision         int `json:"revision,omitzero"`
	PreviousRevision int `json:"previousRevision,omitzero"`
	// RolledBackFrom is the revision that an automatic rollback gave up, until the next change of template.
	RolledBackFrom int       `json:"rolledBackFrom,omitzero"`
	Status         SetStatus `json:"status,omitzero"`
	Events         []Event   `json:"events"`
	// Version differs after every change to the set or to one of its servers.
	Version string `json:"version,omitzero"`
}

// Metadata are labels and annotations to put on a server.
type Metadata struct {
	Labels      Labels            `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

func (m *Metadata) check() *Error {
	if m == nil {
		return nil
	}
	return cmp.Or(m.Labels.check("labels"), checkAnnotations(m.Annotations, maxServerAnnotationBytes))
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

// SetStatus counts a set's servers. Those that are Shutdown count in
// ShutdownReplicas alone. Sums stop at the largest int64.
type SetStatus struct {
	Replicas          int `json:"replicas"`
	ReadyReplicas     int `json:"readyReplicas"`
	ReservedReplicas  int `json:"reservedReplicas"`
	AllocatedReplicas int `json:"allocatedReplicas"`
	ShutdownReplicas  int `json:"shutdownReplicas"`
	PendingReplicas   int `json:"pendingReplicas"`
	StartingReplicas  int `json:"startingReplicas"`
	// UpdatedReplicas counts the servers of the set's revision.
	UpdatedReplicas int `json:"updatedReplicas"`
	// OtherRevisions counts the rest, by revision, oldest first.
	OtherRevisions []RevisionStatus `json:"otherRevisions,omitempty"`
	// Allocations counts the claims so far.
	Allocations int64         `json:"allocations"`
	Rollout     RolloutStatus `json:"rollout,omitzero"`
	// Conditions are the warnings that hold now.
	Conditions []Condition `json:"conditions"`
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
	s.Revision, s.PreviousRevision, s.RolledBackFrom = 0, 0, 0
	s.StopGrace = cmp.Or(s.StopGrace, new(Duration(30*time.Second)))
	s.StartTimeout = cmp.Or(s.StartTimeout, Duration(5*time.Minute))
	s.Limits = SetLimits{cmp.Or(s.Limits.MaxCreate, 64), cmp.Or(s.Limits.MaxInFlight, 5000), cmp.Or(s.Limits.MaxDelete, 64)}

	var nameErr, namespaceErr, schedulingErr *Error
	s.Name, nameErr = normalizeName("name", s.Name)
	s.Namespace, namespaceErr = normalizeNamespace(s.Namespace)
	s.Scheduling, schedulingErr = normalizeEnum("scheduling", cmp.Or(s.Scheduling, Packed), Packed, Distributed)
	return orNil(nameErr, namespaceErr, s.Labels.check("labels"), checkAnnotations(s.Annotations, maxServerAnnotationBytes),
		checkOptional("replicas", s.Replicas, 0, MaxReplicas), schedulingErr, s.NodeSelector.check("nodeSelector"),
		normalizeEach("priorities", s.Priorities, MaxPriorities, (*Priority).normalize),
		s.StopGrace.check("stopGrace", 0, maxTimer), s.StartTimeout.check("startTimeout", 0, maxTimer),
		checkBetween("limits.maxCreate", s.Limits.MaxCreate, 1, MaxReplicas),
		checkBetween("limits.maxInFlight", s.Limits.MaxInFlight, 1, MaxReplicas),
		checkBetween("limits.maxDelete", s.Limits.MaxDelete, 1, MaxReplicas),
		s.Template.normalize().within("template"), s.Strategy.normalize().within("strategy"),
		s.AllocationOverflow.check().within("allocationOverflow"), s.Claims.check().within("claims"),
		s.LostAfter.check("lostAfter", 0, maxTimer), cmp.Or(s.StopDelay, new(Duration)).check("stopDelay", 0, maxTimer))
}

func (p *Priority) normalize() *Error {
	var typeErr, orderErr *Error
	p.Type, typeErr = normalizeEnum("type", p.Type, ByCounter, ByList)
	p.Order, orderErr = normalizeEnum("order", cmp.Or(p.Order, Ascending), Ascending, Descending)
	return cmp.Or(typeErr, checkKey("key", p.Key), orderErr)
}

// SetPrefix is what the id of a server's lease has before "SET/SERVER".
const SetPrefix = "set/"

// ServerLeaseID returns the id of a server's lease.
func ServerLeaseID(set, server string) string { return SetPrefix + set + "/" + server }
