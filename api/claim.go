package api

import (
	"cmp"
	"math"
	"slices"
)

// Limits on a claim.
const (
	MaxClaimSets = 64
	MaxSelectors = 64
)

// ClaimRequest is the body of POST /v1/claim, which makes one server Allocated
// and returns it.
type ClaimRequest struct {
	// Sets are tried in order, each with every selector.
	Sets []string `json:"sets"`
	// ID makes the claim safe to repeat: it returns the same server, unchanged,
	// while that stays Allocated.
	ID string `json:"id,omitzero"`
	// Selectors are tried in order. The default is any Ready server.
	Selectors []Selector `json:"selectors,omitempty"`

	// The rest is applied to the server, as in a ServerChange.

	Labels   Labels                   `json:"labels,omitempty"`
	Counters map[string]CounterChange `json:"counters,omitempty"`
	Lists    map[string]ListChange    `json:"lists,omitempty"`
}

// Selector matches the servers that meet all of its conditions.
type Selector struct {
	MatchLabels Labels `json:"matchLabels,omitempty"`
	// GameServerState is Ready, the default, or Allocated.
	GameServerState ServerState                `json:"gameServerState,omitzero"`
	Counters        map[string]CounterSelector `json:"counters,omitempty"`
	Lists           map[string]ListSelector    `json:"lists,omitempty"`
}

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

// Normalize checks the request, and drops repeated sets.
func (r *ClaimRequest) Normalize() error {
	if len(r.Sets) == 0 || len(r.Sets) > MaxClaimSets {
		return Invalidf("sets", "must be a list of 1 to %d sets, in the order to try them", MaxClaimSets)
	}
	for i := range r.Sets {
		var err *Error
		if r.Sets[i], err = normalizeName("sets", r.Sets[i]); err != nil {
			return err.at(i)
		}
	}
	if len(r.Sets) > 1 {
		r.Sets = appendNew(nil, r.Sets, MaxClaimSets)
	}
	if err := cmp.Or(checkText("id", r.ID, MaxNameBytes), normalizeEach("selectors", r.Selectors, MaxSelectors, (*Selector).normalize)); err != nil {
		return err
	}
	return r.Change().Normalize()
}

// Change returns what the claim does to its server. It shares the request's maps.
func (r *ClaimRequest) Change() *ServerChange {
	return &ServerChange{State: ServerAllocated, Labels: r.Labels, Counters: r.Counters, Lists: r.Lists}
}

func (s *Selector) normalize() (err *Error) {
	s.GameServerState, err = normalizeEnum("gameServerState", cmp.Or(s.GameServerState, ServerReady), ServerReady, ServerAllocated)
	return cmp.Or(err, s.MatchLabels.check("matchLabels"),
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
	if server.State != s.GameServerState || !server.Labels.Match(s.MatchLabels) {
		return false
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
