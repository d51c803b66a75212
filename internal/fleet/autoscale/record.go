package autoscale

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/object"
)

const kind object.Kind[record] = "autoscaler"

// The reasons of events.
const (
	reasonNoSet        = "FailedGetSet"
	reasonPolicyFailed = "PolicyFailed"
	reasonScaleFailed  = "AutoScalingSetError"
	reasonScaled       = "AutoScalingSet"
	reasonLimited      = "ScalingLimited"
)

// maxMessageRunes bounds an event's message, parts of which a webhook chooses.
const maxMessageRunes = 1000

// record is what is stored of an autoscaler.
type record struct {
	// Autoscaler is normalized, and has all read-only fields but its version.
	Autoscaler api.Autoscaler `json:"autoscaler"`
	// Generation counts the changes by users, to tell them from the writes of a run.
	Generation int `json:"generation"`
	// ByTeam says that a team's token made the last of those.
	ByTeam bool `json:"byTeam,omitzero"`
	// Warning is the message of the warning that still applies. Repeating it adds no event.
	Warning string `json:"warning,omitzero"`
}

// revision identifies one version of an autoscaler's spec.
type revision struct {
	uid        string
	generation int
}

func (r record) revision() revision { return revision{r.Autoscaler.UID, r.Generation} }

func show(stored object.Stored[record]) api.Autoscaler {
	shown := stored.Value.Autoscaler
	shown.Version = strconv.FormatUint(stored.Version, 10)
	return shown
}

var announce = object.AnnounceAs(func(stored object.Stored[record]) api.Object { return new(show(stored)) })

// replaced returns the record, which may be a zero one, after a PUT of a normalized request.
func (r record) replaced(wanted api.Autoscaler, byTeam bool) record {
	wanted.UID = r.Autoscaler.UID
	if wanted.UID == "" {
		wanted.UID = object.NewUID()
	}
	wanted.Status, wanted.Events = r.Autoscaler.Status, r.Autoscaler.Events
	before, _ := json.Marshal(r.Autoscaler) // Normalize has shown that it can be encoded
	if after, _ := json.Marshal(wanted); !bytes.Equal(before, after) {
		r.Autoscaler, r.ByTeam = wanted, byTeam
		r.Generation++
	}
	return r
}

// decided returns the record once a set has the replicas of a result.
func (r record) decided(set api.Set, decision result, now time.Time) record {
	status := api.AutoscalerStatus{
		CurrentReplicas: set.Status.Replicas, DesiredReplicas: decision.replicas,
		AbleToScale: true, ScalingLimited: decision.limit.applied(),
		LastScaleTime: r.Autoscaler.Status.LastScaleTime, LastAppliedPolicy: decision.policy,
	}
	if decision.replicas != *set.Replicas {
		status.LastScaleTime = now.UTC().Truncate(time.Second)
		r = r.noted(api.Normal, reasonScaled, fmt.Sprintf("scaled the set from %d to %d replicas", *set.Replicas, decision.replicas), now)
	}
	r.Autoscaler.Status = status
	if !status.ScalingLimited {
		r.Warning = ""
		return r
	}
	return r.warned(reasonLimited, fmt.Sprintf("scaling is limited by %s, which is %d", decision.limit.name, decision.limit.value), now)
}

func (r record) unable(reason, message string, now time.Time) record {
	r.Autoscaler.Status = api.AutoscalerStatus{LastScaleTime: r.Autoscaler.Status.LastScaleTime}
	return r.warned(reason, message, now)
}

func (r record) warned(reason, message string, now time.Time) record {
	// Through runes, so that invalid UTF-8 is replaced here as storing it would.
	runes := []rune(message)
	message = string(runes[:min(len(runes), maxMessageRunes)])
	if message == r.Warning {
		return r
	}
	r.Warning = message
	return r.noted(api.Warning, reason, message, now)
}

func (r record) noted(of api.EventType, reason, message string, now time.Time) record {
	r.Autoscaler.Events = object.AddEvent(r.Autoscaler.Events, api.Event{Type: of, Reason: reason, Message: message}, now)
	return r
}
