package api

import (
	"fmt"
	"maps"
	"math"
	"slices"
)

func checkBetween[N int | int64](field string, value, least, most N) *Error {
	switch {
	case least <= value && value <= most:
		return nil
	case int64(most) == math.MaxInt64:
		return Invalidf(field, "must be %d or more", least)
	default:
		return Invalidf(field, "must be from %d to %d", least, most)
	}
}

func checkOptional[N int | int64](field string, value *N, least, most N) *Error {
	if value == nil {
		return nil
	}
	return checkBetween(field, *value, least, most)
}

// checkKey checks a word of the user's own, whose letter case is kept.
func checkKey(field, key string) *Error {
	if key == "" {
		return Invalidf(field, "is required")
	}
	return checkText(field, key, MaxNameBytes)
}

// normalizeEach normalizes the elements of a list in place.
func normalizeEach[T any](field string, list []T, limit int, normalize func(*T) *Error) *Error {
	if len(list) > limit {
		return Invalidf(field, "has more than %d entries", limit)
	}
	for i := range list {
		if err := normalize(&list[i]); err != nil {
			return err.within(fmt.Sprintf("%s[%d]", field, i))
		}
	}
	return nil
}

// normalizeKeyed normalizes the values of a map of counters or lists in place.
func normalizeKeyed[V any](field string, entries map[string]V, normalize func(*V) *Error) *Error {
	if len(entries) == 0 {
		return nil
	}
	if len(entries) > MaxKeys {
		return Invalidf(field, "has more than %d keys", MaxKeys)
	}
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		if checkKey(field, key) != nil {
			return Invalidf(field, "has the key %.256q; a key is 1 to %d bytes of printable text", key, MaxNameBytes)
		}
		value := entries[key]
		if err := normalize(&value); err != nil {
			return err.within(field + "." + key)
		}
		entries[key] = value
	}
	return nil
}
