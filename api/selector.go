package api

import (
	"cmp"
	"math"
	"slices"
)

// For selectors, each server has these two labels, whose value is the name of its set.
const (
	FleetLabel = "agones.dev/fleet"
	SetLabel   = "agones.dev/gameserverset"
)

// Selector matches the servers that meet all of its conditions.
type Selector struct {
	MatchLabels      Labels       `json:"matchLabels,omitempty"`
	MatchExpressions []Expression `json:"matchExpressions,omitempty"`
	// GameServerState is Ready, the default, or Allocated.
	GameServerState ServerState                `json:"gameServerState,omitzero"`
	Counters        map[string]CounterSelector `json:"counters,omitempty"`
	Lists           map[string]ListSelector    `json:"lists,omitempty"`
}

// Set returns the only set in which the selector can match, or "".
func (s *Selector) Set() string { return cmp.Or(s.MatchLabels[FleetLabel], s.MatchLabels[SetLabel]) }

// CounterSelector has inclusive bounds. A maximum of 0 is none.
type CounterSelector struct {
	MinCount     int64 `json:"minCount,omitzero"`
	MaxCount     int64 `json:"maxCount,omitzero"`
	MinAvailable int64 `json:"minAvailable,omitzero"`
	MaxAvailable int64 `json:"maxAvailable,omitzero"`
}

// ListSelector has inclusive bounds. A maximum of 0 is none.
type ListSelector struct {
	ContainsValue string `json:"containsValue,omitzero"`
	MinAvailable  int64  `json:"minAvailable,omitzero"`
	MaxAvailable  int64  `json:"maxAvailable,omitzero"`
}

// Operator says how an [Expression] tests a label.
type Operator string

// The operators. A server that lacks the label meets NotIn and DoesNotExist.
const (
	In           Operator = "In"
	NotIn        Operator = "NotIn"
	Exists       Operator = "Exists"
	DoesNotExist Operator = "DoesNotExist"
)

// Expression is a condition on one label, as in Kubernetes.
type Expression struct {
	Key      string   `json:"key"`
	Operator Operator `json:"operator"`
	// Values go with In and NotIn.
	Values []string `json:"values,omitempty"`
}

func (e *Expression) normalize() (err *Error) {
	e.Operator, err = normalizeEnum("operator", e.Operator, In, NotIn, Exists, DoesNotExist)
	switch needsValues := e.Operator == In || e.Operator == NotIn; {
	case err != nil:
		return err
	case needsValues && len(e.Values) == 0:
		return Invalidf("values", "must not be empty with the operator %s", e.Operator)
	case !needsValues && len(e.Values) > 0:
		return Invalidf("values", "must be left out with the operator %s", e.Operator)
	case len(e.Values) > MaxExpressionValues:
		return Invalidf("values", "has more than %d entries", MaxExpressionValues)
	default:
		return cmp.Or(checkKey("key", e.Key), checkValues("values", e.Values))
	}
}

func (e *Expression) matches(server *Server) bool {
	value, present := server.selectableLabel(e.Key)
	switch e.Operator {
	case In:
		return present && slices.Contains(e.Values, value)
	case NotIn:
		return !present || !slices.Contains(e.Values, value)
	default:
		return present == (e.Operator == Exists)
	}
}

func (s *Server) selectableLabel(key string) (value string, present bool) {
	if key == FleetLabel || key == SetLabel {
		return s.Set, true
	}
	value, present = s.Labels[key]
	return value, present
}

func (s *Selector) normalize() (err *Error) {
	s.GameServerState, err = normalizeEnum("gameServerState", cmp.Or(s.GameServerState, ServerReady), ServerReady, ServerAllocated)
	return cmp.Or(err, s.MatchLabels.check("matchLabels"),
		normalizeEach("matchExpressions", s.MatchExpressions, MaxExpressions, (*Expression).normalize),
		normalizeKeyed("counters", s.Counters, func(c *CounterSelector) *Error {
			return cmp.Or(checkBounds("Count", c.MinCount, c.MaxCount), checkBounds("Available", c.MinAvailable, c.MaxAvailable))
		}),
		normalizeKeyed("lists", s.Lists, func(l *ListSelector) *Error { return checkBounds("Available", l.MinAvailable, l.MaxAvailable) }))
}

func checkBounds(of string, least, most int64) *Error {
	if most != 0 && most < least {
		return Invalidf("max"+of, "%d is below min%s, so nothing can match; 0 is no maximum", most, of)
	}
	return cmp.Or(checkBetween("min"+of, least, 0, math.MaxInt64), checkBetween("max"+of, most, 0, math.MaxInt64))
}

// Matches reports whether a server meets a normalized selector. One that lacks
// a counter or list of the selector does not.
func (s *Selector) Matches(server *Server) bool {
	if server.State != s.GameServerState {
		return false
	}
	for key, want := range s.MatchLabels {
		if value, present := server.selectableLabel(key); !present || value != want {
			return false
		}
	}
	for i := range s.MatchExpressions {
		if !s.MatchExpressions[i].matches(server) {
			return false
		}
	}
	for key, want := range s.Counters {
		counter, ok := server.Counters[key]
		if !ok || !isBetween(counter.Count, want.MinCount, want.MaxCount) || !isBetween(counter.Available(), want.MinAvailable, want.MaxAvailable) {
			return false
		}
	}
	for key, want := range s.Lists {
		list, ok := server.Lists[key]
		if !ok || !isBetween(list.Counter().Available(), want.MinAvailable, want.MaxAvailable) ||
			want.ContainsValue != "" && !slices.Contains(list.Values, want.ContainsValue) {
			return false
		}
	}
	return true
}

func isBetween(value, least, most int64) bool { return least <= value && (most == 0 || value <= most) }
