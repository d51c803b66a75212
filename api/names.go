package api

import (
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Limits on what a request may hold.
const (
	MaxBodyBytes  = 4 << 20
	MaxBatchOps   = 1000
	MaxSyncLeases = 50000
	MaxPorts      = 64 // entries in one lease; a block is one entry
	MaxLabels     = 32
	MaxLabelBytes = 4 << 10 // all keys and values together
	MaxSpans      = 256     // in one port list
	MaxNameBytes  = 253     // names, lease ids and port names
)

// The longest id of portd's own is "set/SET/SERVER".
const maxOwnIDBytes = 1024

// NormalizeName folds the name of a node, range or other object to lower case
// and checks it. field names the value in the error.
func NormalizeName(field, name string) (string, error) {
	folded, err := normalizeName(field, name)
	if err != nil {
		return "", err
	}
	return folded, nil
}

func normalizeName(field, name string) (string, *Error) {
	if name == "" {
		return "", Invalidf(field, "is required")
	}
	if len(name) > MaxNameBytes {
		return "", Invalidf(field, "is %d bytes long; the limit is %d", len(name), MaxNameBytes)
	}
	for i := range len(name) {
		c := name[i]
		alphanumeric := 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9'
		inner := 0 < i && i < len(name)-1
		if !alphanumeric && (!inner || c != '.' && c != '_' && c != '-') {
			return "", Invalidf(field, "%q must consist of a-z, 0-9, '.', '_' and '-', and start and end with a letter or digit", name)
		}
	}
	return strings.ToLower(name), nil
}

// DefaultNamespace is what games and webhooks are told of a set that has no namespace.
const DefaultNamespace = "default"

func normalizeNamespace(namespace string) (string, *Error) {
	if namespace == "" {
		return "", nil
	}
	return normalizeName("namespace", namespace)
}

// IsOwnID reports whether a lease id lies in the space that portd keeps for itself.
func IsOwnID(id string) bool {
	return strings.HasPrefix(id, PlacementPrefix) || strings.HasPrefix(id, SetPrefix)
}

func checkID(field, id string) *Error {
	switch {
	case id == "":
		return Invalidf(field, "is required")
	case IsOwnID(id):
		return checkText(field, id, maxOwnIDBytes)
	default:
		return checkText(field, id, MaxNameBytes)
	}
}

func checkLength(field, text string, maxBytes int) *Error {
	if len(text) > maxBytes {
		return Invalidf(field, "is %d bytes long; the limit is %d", len(text), maxBytes)
	}
	return nil
}

func checkText(field, text string, maxBytes int) *Error {
	if err := checkLength(field, text, maxBytes); err != nil {
		return err
	}
	if !printable(text) {
		return Invalidf(field, "%q must be printable UTF-8, without control or invisible characters", text)
	}
	return nil
}

func printable(text string) bool {
	// Most text is ASCII, which is several times quicker to check by bytes.
	for i := range len(text) {
		if text[i] < ' ' || text[i] > '~' {
			return utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsGraphic(r) })
		}
	}
	return true
}

// Labels are a user's own keys and values on a lease.
type Labels map[string]string

// Match reports whether every pair of selector is among the labels.
func (l Labels) Match(selector Labels) bool {
	for key, want := range selector {
		if value, ok := l[key]; !ok || value != want {
			return false
		}
	}
	return true
}

func (l Labels) check(field string) *Error {
	if len(l) == 0 {
		return nil
	}
	if len(l) > MaxLabels {
		return Invalidf(field, "has more than %d entries", MaxLabels)
	}
	size := 0
	for key, value := range l {
		size += len(key) + len(value)
	}
	if size > MaxLabelBytes {
		return Invalidf(field, "holds %d bytes of keys and values; the limit is %d", size, MaxLabelBytes)
	}
	for _, key := range slices.Sorted(maps.Keys(l)) {
		// A filter is written label=KEY=VALUE, so a key cannot hold '='.
		if key == "" || strings.Contains(key, "=") || !printable(key) {
			return Invalidf(field, "has the key %q; a key is printable, not empty, and without '='", key)
		}
	}
	return nil
}

// normalizeEnum returns the choice that equals value, letter case aside.
func normalizeEnum[E ~string](field string, value E, choices ...E) (E, *Error) {
	for _, choice := range choices {
		// Equal lengths keep Unicode look-alikes, which EqualFold accepts, out.
		if len(value) == len(choice) && strings.EqualFold(string(value), string(choice)) {
			return choice, nil
		}
	}
	return "", Invalidf(field, "%.64q must be one of %v", value, slices.Clone(choices))
}
