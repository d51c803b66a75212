package api

import (
	"cmp"
	"math"
	"time"
)

// Autoscaler sets the replicas of the set that has its name, which need not exist yet.
type Autoscaler struct {
	Name string `json:"name"`
	// Namespace scopes nothing, but portd apply replaces no autoscaler from another.
	Namespace string         `json:"namespace,omitzero"`
	Policy    Policy         `json:"policy"`
	Sync      AutoscalerSync `json:"sync,omitzero"`
	// ScaleDownDelay makes it take the largest result of that period, so that the set does not flap.
	ScaleDownDelay Duration `json:"scaleDownDelay,omitzero"`

	// The rest is read-only.

	UID     string           `json:"uid,omitzero"`
	Status  AutoscalerStatus `json:"status"`
	Events  []Event          `json:"events"`
	Version string           `json:"version,omitzero"`
}

// The types of sync.
const (
	// SyncFixedInterval runs an autoscaler at each interval.
	SyncFixedInterval = "FixedInterval"
	// SyncOnChange also runs it whenever the status of its set changes.
	SyncOnChange = "OnChange"
)

// AutoscalerSync says when an autoscaler runs, besides when it is written.
type AutoscalerSync struct {
	// Type is SyncFixedInterval, the default, or SyncOnChange.
	Type          string        `json:"type,omitzero"`
	FixedInterval FixedInterval `json:"fixedInterval,omitzero"`
}

// FixedInterval is the time between runs.
type FixedInterval struct {
	// Seconds defaults to 30.
	Seconds *int `json:"seconds,omitzero"`
}

// AutoscalerStatus is the outcome of the last run that had one. If the
// autoscaler is unable, all but LastScaleTime is zero.
type AutoscalerStatus struct {
	CurrentReplicas int  `json:"currentReplicas"`
	DesiredReplicas int  `json:"desiredReplicas"`
	AbleToScale     bool `json:"ableToScale"`
	// ScalingLimited says that a bound of the policy applied.
	ScalingLimited bool      `json:"scalingLimited"`
	LastScaleTime  time.Time `json:"lastScaleTime,omitzero"`
	// LastAppliedPolicy is the policy's type, or for a chain "Chain:ID:TYPE".
	LastAppliedPolicy string `json:"lastAppliedPolicy,omitzero"`
}

// Normalize checks a request, fills in its defaults, and clears what is read-only.
// It leaves a schedule's cron expression and time zone for the member to check.
func (a *Autoscaler) Normalize() error {
	a.UID, a.Status, a.Events, a.Version = "", AutoscalerStatus{}, nil, ""
	a.Sync.FixedInterval.Seconds = cmp.Or(a.Sync.FixedInterval.Seconds, new(30))
	var nameErr, namespaceErr, syncErr *Error
	a.Name, nameErr = normalizeName("name", a.Name)
	a.Namespace, namespaceErr = normalizeNamespace(a.Namespace)
	a.Sync.Type, syncErr = normalizeEnum("sync.type", cmp.Or(a.Sync.Type, SyncFixedInterval), SyncFixedInterval, SyncOnChange)
	return orNil(nameErr, namespaceErr, a.Policy.normalize(nesting{}).within("policy"), a.Policy.checkSize("policy"), syncErr,
		checkOptional("sync.fixedInterval.seconds", a.Sync.FixedInterval.Seconds, 1, math.MaxInt32),
		a.ScaleDownDelay.check("scaleDownDelay", 0, maxTimer))
}
