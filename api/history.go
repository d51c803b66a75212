package api

import (
	"fmt"
	"strings"
	"time"
)

// HistoryQuery has the parameters of GET /v1/history. It needs Port or ID. Without a time it covers all that is kept.
type HistoryQuery struct {
	// Node, if it is empty, stands for every node.
	Node string `json:"node,omitzero"`
	Port uint16 `json:"port,omitzero"`
	ID   string `json:"id,omitzero"`
	// At asks for the leases that were held at that instant.
	At time.Time `json:"at,omitzero"`
	// Since and Until ask for those that were held at any time between, in place of At.
	Since time.Time `json:"since,omitzero"`
	Until time.Time `json:"until,omitzero"`
}

// Normalize checks the query, and turns At into Since and Until.
func (q *HistoryQuery) Normalize() error {
	switch {
	case q.Port == 0 && q.ID == "":
		return Invalidf("port", "is required, or else id")
	case q.At.IsZero():
	case !q.Since.IsZero() || !q.Until.IsZero():
		return Invalidf("at", "cannot be given with since or until")
	default:
		q.At, q.Since, q.Until = time.Time{}, q.At, q.At
	}
	return orNil(normalizeIfGiven("node", &q.Node), checkPeriod(q.Since, q.Until))
}

// History answers GET /v1/history.
type History struct {
	// Items are in the order of their nodes, and then of their grants.
	Items []Holding `json:"items"`
	// CompleteSince says how far back portd can know. A lease that ended before it may be missing.
	CompleteSince time.Time `json:"completeSince"`
	// Next is the cursor of the following page, and empty on the last.
	Next string `json:"next,omitzero"`
}

// Holding is a lease that is held, or was.
type Holding struct {
	Lease
	// By is the name of the token that was granted it.
	By string `json:"by,omitzero"`
	// EndedAt and Reason are set once it has ended, and EndedBy if a token with a name ended it.
	EndedAt time.Time   `json:"endedAt,omitzero"`
	Reason  LeaseReason `json:"reason,omitzero"`
	EndedBy string      `json:"endedBy,omitzero"`
}

// ParseTime reads a time in RFC 3339, whose seconds may be left out.
func ParseTime(text string) (time.Time, error) {
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00"} {
		if t, err := time.Parse(layout, strings.ToUpper(text)); err == nil {
			return t, nil
		}
	}
	return time.Time{}, fmt.Errorf("%.64q is not a time with its zone, such as 2027-01-04T14:02Z or 2027-01-04T15:02:30+01:00", text)
}
