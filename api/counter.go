package api

import (
	"cmp"
	"maps"
	"math"
	"slices"
)

// Limits on a server's counters and lists.
const (
	// DefaultCapacity is the capacity of what was given none. It is also the most that a list
	// may have, unless portd serve --max-list-capacity raises that.
	DefaultCapacity = 1000
	// MaxKeys bounds the keys of the counters, and of the lists, over all servers of a set.
	MaxKeys = 1000
	// MaxValues bounds the values that a request gives for one list, repeats included.
	MaxValues = 10000
	// MaxListBytes bounds the values of all lists together.
	MaxListBytes = 256 << 10
)

// Counter is a count from 0 to its capacity.
type Counter struct {
	Count    int64 `json:"count"`
	Capacity int64 `json:"capacity"`
}

// ValueList is a list of at most Capacity values, none of them twice.
type ValueList struct {
	Capacity int64    `json:"capacity"`
	Values   []string `json:"values"`
}

// Counter returns the list's length and capacity.
func (l ValueList) Counter() Counter { return Counter{int64(len(l.Values)), l.Capacity} }

// Available returns the capacity that is left.
func (c Counter) Available() int64 { return c.Capacity - c.Count }

// CounterAction moves a counter. Decrement stops at 0, and an Increment past the capacity is refused.
type CounterAction string

// The actions on a counter.
const (
	Increment CounterAction = "Increment"
	Decrement CounterAction = "Decrement"
)

// CounterChange sets a counter's capacity, which may cut its count; then its count; and then acts.
type CounterChange struct {
	Capacity *int64        `json:"capacity,omitzero"`
	Count    *int64        `json:"count,omitzero"`
	Action   CounterAction `json:"action,omitzero"`
	// Amount defaults to 1.
	Amount *int64 `json:"amount,omitzero"`
}

// PlayersChange is a CounterChange without an action.
type PlayersChange struct {
	Capacity *int64 `json:"capacity,omitzero"`
	Count    *int64 `json:"count,omitzero"`
}

// ListChange sets a list's capacity, which may cut its values; deletes; and then
// adds. It passes over repeats, and is refused if the rest do not fit.
type ListChange struct {
	Capacity     *int64   `json:"capacity,omitzero"`
	AddValues    []string `json:"addValues,omitempty"`
	DeleteValues []string `json:"deleteValues,omitempty"`
}

func (c *CounterChange) normalize() (err *Error) {
	switch {
	case c.Action != "":
		c.Action, err = normalizeEnum("action", c.Action, Increment, Decrement)
		c.Amount = cmp.Or(c.Amount, new(int64(1)))
	case c.Amount != nil:
		err = Invalidf("action", "is required with an amount: Increment or Decrement")
	}
	return cmp.Or(err, checkOptional("capacity", c.Capacity, 0, math.MaxInt64), checkOptional("count", c.Count, 0, math.MaxInt64),
		checkOptional("amount", c.Amount, 0, math.MaxInt64))
}

func (p *PlayersChange) normalize() *Error {
	if p == nil {
		return nil
	}
	return (&CounterChange{Capacity: p.Capacity, Count: p.Count}).normalize()
}

func (c *ListChange) normalize() *Error {
	return cmp.Or(checkOptional("capacity", c.Capacity, 0, math.MaxInt64), checkValues("addValues", c.AddValues), checkValues("deleteValues", c.DeleteValues))
}

func (c Counter) edit(change CounterChange) (Counter, *Error) {
	c.Capacity = *cmp.Or(change.Capacity, &c.Capacity)
	c.Count = *cmp.Or(change.Count, new(min(c.Count, c.Capacity)))
	if err := checkCount(c.Count, c.Capacity); err != nil {
		return c, err
	}
	switch change.Action {
	case Increment:
		if *change.Amount > c.Available() {
			return c, noRoom("amount", *change.Amount, c.Available())
		}
		c.Count += *change.Amount
	case Decrement:
		c.Count -= min(*change.Amount, c.Count)
	}
	return c, nil
}

func (l ValueList) edit(change ListChange) (ValueList, *Error) {
	l.Capacity = *cmp.Or(change.Capacity, &l.Capacity)
	deleted := setOf(change.DeleteValues)
	kept := append([]string{}, l.Values[:min(int64(len(l.Values)), l.Capacity)]...)
	kept = slices.DeleteFunc(kept, func(value string) bool { return deleted[value] })
	l.Values = appendNew(kept, change.AddValues)
	if int64(len(l.Values)) > l.Capacity {
		return l, noRoom("addValues", int64(len(l.Values)-len(kept)), l.Capacity-int64(len(kept)))
	}
	return l, nil
}

func noRoom(field string, adds, available int64) *Error {
	err := Invalidf(field, "would add %d, but the server has room for %d", adds, available)
	err.Code = ErrConflict
	return err
}

// editKeyed returns a copy of entries with the changes made, or entries itself if there are none.
func editKeyed[M ~map[string]V, V, C any](field string, entries M, changes map[string]C, blank V, edit func(V, C) (V, *Error)) (M, *Error) {
	if len(changes) == 0 {
		return entries, nil
	}
	edited := make(M, len(entries)+len(changes))
	maps.Copy(edited, entries)
	for _, key := range slices.Sorted(maps.Keys(changes)) {
		value, present := edited[key]
		if !present {
			value = blank
		}
		var err *Error
		if edited[key], err = edit(value, changes[key]); err != nil {
			return nil, err.within(field + "." + key)
		}
	}
	if len(edited) > MaxKeys {
		return nil, Invalidf(field, "would have more than %d keys", MaxKeys)
	}
	return edited, nil
}

// CheckListCapacity returns the error for a list whose capacity is over the limit of a member.
// Normalize leaves this check out, as clients run it too.
func CheckListCapacity(field string, capacity, limit int64) error {
	if capacity > limit {
		return Invalidf(field, "%d is over the limit of %d; raise that with portd serve --max-list-capacity on every member", capacity, limit)
	}
	return nil
}

func checkCount(count, capacity int64) *Error {
	if count < 0 || count > capacity {
		return Invalidf("count", "%d must be from 0 to the capacity, which is %d", count, capacity)
	}
	return nil
}

func checkValues(field string, values []string) *Error {
	if len(values) > MaxValues {
		return Invalidf(field, "has more than %d entries", MaxValues)
	}
	for i, value := range values {
		if err := checkText(field, value, MaxLabelBytes); err != nil {
			return err.at(i)
		}
	}
	return nil
}

func checkListBytes(lists map[string]ValueList) *Error {
	bytes := 0
	for _, list := range lists {
		bytes += valueBytes(list.Values)
	}
	if bytes > MaxListBytes {
		return Invalidf("lists", "would hold %d bytes of values; the limit is %d", bytes, MaxListBytes)
	}
	return nil
}

func valueBytes(values []string) (bytes int) {
	for _, value := range values {
		bytes += len(value)
	}
	return bytes
}

func setOf(values []string) map[string]bool {
	set := make(map[string]bool, len(values))
	for _, value := range values {
		set[value] = true
	}
	return set
}

// appendNew appends the values that list lacks.
func appendNew(list, values []string) []string {
	present := setOf(list)
	for _, value := range values {
		if !present[value] {
			list, present[value] = append(list, value), true
		}
	}
	return list
}
