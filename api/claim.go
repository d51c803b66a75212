package api

import "cmp"

// Limits on a claim.
const (
	MaxClaimSets = 64
	MaxSelectors = 64
	// MaxExpressions bounds those of one selector, and MaxExpressionValues the values of one expression.
	MaxExpressions      = 32
	MaxExpressionValues = 256
)

// AutoClaimPrefix starts the id that a client makes for a claim that has none. portd forgets such an id after 10 min.
const AutoClaimPrefix = "auto/"

// ClaimLimits end a claim. Zero is no limit.
type ClaimLimits struct {
	// ConfirmWithin stops the server unless it reports Allocated itself in that
	// time. It does not apply to a server that was Allocated before.
	ConfirmWithin Duration `json:"confirmWithin,omitzero"`
	// MaxDuration stops the server that long after it became Allocated.
	MaxDuration Duration `json:"maxDuration,omitzero"`
}

func (l ClaimLimits) check() *Error {
	return cmp.Or(l.ConfirmWithin.check("confirmWithin", 0, maxTimer), l.MaxDuration.check("maxDuration", 0, maxTimer))
}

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
	// Scheduling and Priorities, if given, replace the set's for this claim.
	Scheduling Scheduling `json:"scheduling,omitzero"`
	Priorities []Priority `json:"priorities,omitempty"`
	// Wait is how long to wait for a server that matches.
	Wait Duration `json:"wait,omitzero"`
	// ConfirmWithin and MaxDuration are as in [ClaimLimits], and default to the set's.
	ConfirmWithin Duration `json:"confirmWithin,omitzero"`
	MaxDuration   Duration `json:"maxDuration,omitzero"`

	// The rest is applied to the server, as in a ServerChange. A server on which it would not fit does not match.

	Annotations map[string]string        `json:"annotations,omitempty"`
	Labels      Labels                   `json:"labels,omitempty"`
	Counters    map[string]CounterChange `json:"counters,omitempty"`
	Lists       map[string]ListChange    `json:"lists,omitempty"`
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
		r.Sets = appendNew(nil, r.Sets)
	}
	var schedulingErr *Error
	if r.Scheduling != "" {
		r.Scheduling, schedulingErr = normalizeEnum("scheduling", r.Scheduling, Packed, Distributed)
	}
	err := cmp.Or(checkText("id", r.ID, MaxNameBytes), normalizeEach("selectors", r.Selectors, MaxSelectors, (*Selector).normalize),
		schedulingErr, normalizeEach("priorities", r.Priorities, MaxPriorities, (*Priority).normalize),
		r.Wait.check("wait", 0, MaxWait), ClaimLimits{r.ConfirmWithin, r.MaxDuration}.check())
	if err != nil {
		return err
	}
	return r.Change().Normalize()
}

// Change returns what the claim does to its server. It shares the request's maps.
func (r *ClaimRequest) Change() *ServerChange {
	return &ServerChange{State: ServerAllocated, Labels: r.Labels, Annotations: r.Annotations, Counters: r.Counters, Lists: r.Lists}
}
