package api

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
)

// PolicyType says how an autoscaler decides.
type PolicyType string

// The types of policy.
const (
	PolicyBuffer   PolicyType = "Buffer"
	PolicyWebhook  PolicyType = "Webhook"
	PolicyCounter  PolicyType = "Counter"
	PolicyList     PolicyType = "List"
	PolicySchedule PolicyType = "Schedule"
	PolicyChain    PolicyType = "Chain"
)

// Policy has the one field that its Type names. Any other is dropped.
type Policy struct {
	Type     PolicyType      `json:"type"`
	Buffer   *BufferPolicy   `json:"buffer,omitzero"`
	Webhook  *WebhookPolicy  `json:"webhook,omitzero"`
	Counter  *CapacityPolicy `json:"counter,omitzero"`
	List     *CapacityPolicy `json:"list,omitzero"`
	Schedule *SchedulePolicy `json:"schedule,omitzero"`
	// Chain is decided by its first entry that is active and does not fail.
	Chain []ChainEntry `json:"chain,omitzero"`
}

// ChainEntry is a policy of a chain, other than a chain.
type ChainEntry struct {
	// ID defaults to the entry's position, from 0.
	ID string `json:"id,omitzero"`
	Policy
}

// BufferPolicy keeps servers beyond the allocated ones.
type BufferPolicy struct {
	BufferSize  BufferSize `json:"bufferSize"`
	MinReplicas int        `json:"minReplicas"`
	MaxReplicas int        `json:"maxReplicas"`
}

// CapacityPolicy keeps free capacity in a counter or a list, over the whole set.
type CapacityPolicy struct {
	Key         string     `json:"key"`
	BufferSize  BufferSize `json:"bufferSize"`
	MinCapacity int64      `json:"minCapacity"`
	MaxCapacity int64      `json:"maxCapacity"`
}

// BufferSize is a number, or a share of the whole. In JSON it is 5 or "20%".
type BufferSize struct {
	Value   int64
	Percent bool
}

func (b BufferSize) String() string {
	if b.Percent {
		return fmt.Sprintf("%d%%", b.Value)
	}
	return strconv.FormatInt(b.Value, 10)
}

// MarshalJSON implements [json.Marshaler].
func (b BufferSize) MarshalJSON() ([]byte, error) {
	if b.Percent {
		return json.Marshal(b.String())
	}
	return json.Marshal(b.Value)
}

// UnmarshalJSON implements [json.Unmarshaler].
func (b *BufferSize) UnmarshalJSON(data []byte) (err error) {
	var text string
	if *b = (BufferSize{}); json.Unmarshal(data, &b.Value) == nil {
		return nil
	}
	if json.Unmarshal(data, &text) == nil {
		text, b.Percent = strings.CutSuffix(text, "%")
	}
	if b.Value, err = strconv.ParseInt(text, 10, 64); err != nil || !b.Percent {
		return errors.New(`it must be a whole number, or a percentage such as "20%"`)
	}
	return nil
}

// MaxChainEntries bounds a chain.
const MaxChainEntries = 256

const (
	maxPolicyDepth = 8
	// maxPolicyBytes bounds a policy's JSON, which is stored again with each change of status.
	maxPolicyBytes = 1 << 20
)

func (p *Policy) checkSize(field string) *Error {
	switch encoded, err := json.Marshal(p); {
	case err != nil:
		return Invalidf(field, "cannot be written as JSON: %v", err)
	case len(encoded) > maxPolicyBytes:
		return Invalidf(field, "is %d bytes long as JSON; the limit is %d", len(encoded), maxPolicyBytes)
	}
	return nil
}

// nesting is where a policy stands within others.
type nesting struct {
	depth   int
	inChain bool
}

func (p *Policy) normalize(at nesting) (err *Error) {
	if p.Type, err = normalizeEnum("type", p.Type, PolicyBuffer, PolicyWebhook, PolicyCounter, PolicyList, PolicySchedule, PolicyChain); err != nil {
		return err
	}
	if at.depth++; at.depth > maxPolicyDepth {
		return Invalidf("type", "is nested more than %d policies deep", maxPolicyDepth)
	}
	given := *p
	switch *p = (Policy{Type: given.Type}); p.Type {
	case PolicyBuffer:
		p.Buffer = given.Buffer
		return normalizePart("buffer", p.Buffer, (*BufferPolicy).check)
	case PolicyWebhook:
		p.Webhook = given.Webhook
		return normalizePart("webhook", p.Webhook, (*WebhookPolicy).check)
	case PolicyCounter:
		p.Counter = given.Counter
		return normalizePart("counter", p.Counter, (*CapacityPolicy).check)
	case PolicyList:
		p.List = given.List
		return normalizePart("list", p.List, (*CapacityPolicy).check)
	case PolicySchedule:
		p.Schedule = given.Schedule
		return normalizePart("schedule", p.Schedule, func(s *SchedulePolicy) *Error { return s.normalize(at) })
	default:
		p.Chain = given.Chain
		return normalizeChain(p.Chain, at)
	}
}

func normalizePart[P any](field string, part *P, normalize func(*P) *Error) *Error {
	if part == nil {
		return Invalidf(field, "is required for a policy of that type")
	}
	return normalize(part).within(field)
}

func normalizeChain(chain []ChainEntry, at nesting) *Error {
	switch {
	case at.inChain:
		return Invalidf("type", "cannot be Chain within a chain; list its entries in the outer one")
	case len(chain) == 0:
		return Invalidf("chain", "needs at least one entry")
	}
	at.inChain = true
	seen := map[string]bool{}
	return normalizeEach("chain", chain, MaxChainEntries, func(entry *ChainEntry) *Error {
		if entry.ID = cmp.Or(entry.ID, strconv.Itoa(len(seen))); seen[entry.ID] {
			return Invalidf("id", "%q is that of an earlier entry; one without an id has its position", entry.ID)
		}
		seen[entry.ID] = true
		return cmp.Or(checkKey("id", entry.ID), entry.normalize(at))
	})
}

func (b *BufferPolicy) check() *Error {
	err := cmp.Or(checkBetween("maxReplicas", b.MaxReplicas, 1, MaxReplicas), checkBetween("minReplicas", b.MinReplicas, 0, b.MaxReplicas),
		b.BufferSize.check("maxReplicas", int64(b.MaxReplicas)))
	switch {
	case err != nil:
		return err
	case b.BufferSize.Percent && b.MinReplicas < 1:
		return Invalidf("minReplicas", "must be 1 or more with a percentage, as a share of no servers is none")
	case !b.BufferSize.Percent && b.MinReplicas != 0 && int64(b.MinReplicas) < b.BufferSize.Value:
		return Invalidf("minReplicas", "must be 0, or at least the bufferSize of %v", b.BufferSize)
	}
	return nil
}

func (c *CapacityPolicy) check() *Error {
	return cmp.Or(checkKey("key", c.Key), checkBetween("maxCapacity", c.MaxCapacity, 1, math.MaxInt64),
		checkBetween("minCapacity", c.MinCapacity, 0, c.MaxCapacity), c.BufferSize.check("maxCapacity", c.MaxCapacity))
}

func (b BufferSize) check(bound string, most int64) *Error {
	if b.Percent && (b.Value < 1 || b.Value > 99) || !b.Percent && (b.Value < 1 || b.Value > most) {
		return Invalidf("bufferSize", `must be a number from 1 to %s (%d), or a percentage from "1%%" to "99%%"`, bound, most)
	}
	return nil
}
