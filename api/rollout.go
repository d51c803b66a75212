package api

import (
	"cmp"
	"time"
)

// MaxRevisions is how many of its templates a set keeps, besides those that a server still has.
const MaxRevisions = 10

// DefaultProgressDeadline is that of a [Strategy] which gives none.
const DefaultProgressDeadline = Duration(10 * time.Minute)

// RestartedAtAnnotation is the template's annotation that portd rollout restart sets.
const RestartedAtAnnotation = "portd/restartedAt"

// StrategyType says how a set replaces its servers when its template changes.
type StrategyType string

// The types of strategy. Neither stops an Allocated or Reserved server.
const (
	// RollingUpdate replaces servers a few at a time.
	RollingUpdate StrategyType = "RollingUpdate"
	// Recreate replaces them all at once.
	Recreate StrategyType = "Recreate"
)

// Strategy lets a set change its template.
type Strategy struct {
	// Type defaults to RollingUpdate.
	Type StrategyType `json:"type,omitzero"`
	// RollingUpdate is dropped if Type is Recreate.
	RollingUpdate *RollingLimits `json:"rollingUpdate,omitzero"`
	// ProgressDeadline is how long a rollout may go without a new Ready server
	// before it is Stalled. The default is 10 min.
	ProgressDeadline Duration `json:"progressDeadline,omitzero"`
	// AutoRollback returns a Stalled set to the last revision that worked.
	AutoRollback bool `json:"autoRollback"`
}

// RollingLimits bound a rolling update. Each defaults to 25%, and they cannot both be 0.
type RollingLimits struct {
	// MaxSurge is how many servers may exist beyond the replicas. A percentage
	// is of the replicas, rounded up.
	MaxSurge *IntOrPercent `json:"maxSurge,omitzero"`
	// MaxUnavailable is how many of the unprotected servers may be other than
	// Ready. A percentage is of those servers, rounded down.
	MaxUnavailable *IntOrPercent `json:"maxUnavailable,omitzero"`
}

// IntOrPercent is a number, or a percentage. In JSON it is 5 or "25%".
type IntOrPercent = BufferSize

// maxSurgePercent keeps a surge far from overflowing.
const maxSurgePercent = 10000

func (s *Strategy) normalize() (err *Error) {
	if s == nil {
		return nil
	}
	s.Type, err = normalizeEnum("type", cmp.Or(s.Type, RollingUpdate), RollingUpdate, Recreate)
	s.ProgressDeadline = cmp.Or(s.ProgressDeadline, DefaultProgressDeadline)
	if s.Type == RollingUpdate {
		s.RollingUpdate = cmp.Or(s.RollingUpdate, &RollingLimits{})
		err = s.RollingUpdate.normalize().within("rollingUpdate")
	} else {
		s.RollingUpdate = nil
	}
	return cmp.Or(err, s.ProgressDeadline.check("progressDeadline", 0, maxTimer))
}

func (l *RollingLimits) normalize() *Error {
	l.MaxSurge = cmp.Or(l.MaxSurge, &IntOrPercent{Value: 25, Percent: true})
	l.MaxUnavailable = cmp.Or(l.MaxUnavailable, &IntOrPercent{Value: 25, Percent: true})
	if l.MaxSurge.Value == 0 && l.MaxUnavailable.Value == 0 {
		return Invalidf("maxSurge", "and maxUnavailable are both 0, so no server could be replaced; raise one of them")
	}
	return cmp.Or(checkLimit("maxSurge", *l.MaxSurge, maxSurgePercent), checkLimit("maxUnavailable", *l.MaxUnavailable, 100))
}

func checkLimit(field string, limit IntOrPercent, mostPercent int64) *Error {
	if !limit.Percent {
		return checkBetween(field, limit.Value, 0, MaxReplicas)
	}
	if limit.Value < 0 || limit.Value > mostPercent {
		return Invalidf(field, "must be from 0%% to %d%%", mostPercent)
	}
	return nil
}

// RolloutState is how far a set has come with its present revision.
type RolloutState string

// The states of a rollout.
const (
	// RolloutProgressing lasts until no unprotected server of another revision
	// is left, and a new one has been Ready.
	RolloutProgressing RolloutState = "Progressing"
	// RolloutStalled is Progressing, with no new Ready server for the ProgressDeadline.
	RolloutStalled RolloutState = "Stalled"
	// RolloutDraining has only protected servers of other revisions left.
	RolloutDraining RolloutState = "Draining"
	// RolloutComplete has no server of another revision left.
	RolloutComplete RolloutState = "Complete"
)

// RolloutStatus says how a set's last change of template stands.
type RolloutStatus struct {
	State    RolloutState `json:"state"`
	Revision int          `json:"revision"`
	Message  string       `json:"message"`
	// RolledBackFrom is that of the [Set].
	RolledBackFrom int `json:"rolledBackFrom,omitzero"`
}

// RevisionStatus counts a set's servers of one revision, but for those that are Shutdown.
type RevisionStatus struct {
	Revision int                 `json:"revision"`
	Build    string              `json:"build,omitzero"`
	States   map[ServerState]int `json:"states"`
}

// Revision is a template that a set has or had. Within a set's life, a number always means the same template.
type Revision struct {
	Revision  int       `json:"revision"`
	Template  *Template `json:"template"`
	CreatedAt time.Time `json:"createdAt"`
}

// RollbackRequest is the body of POST /v1/sets/{set}/rollback, which returns the set.
type RollbackRequest struct {
	// ToRevision defaults to the set's PreviousRevision.
	ToRevision int `json:"toRevision,omitzero"`
}
