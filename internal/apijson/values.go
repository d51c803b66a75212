package apijson

import (
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/portd/portd/api"
)

// separate appends a comma, unless a list or an object has just begun.
func separate(dst []byte) []byte {
	if last := dst[len(dst)-1]; last == '[' || last == '{' {
		return dst
	}
	return append(dst, ',')
}

// Field appends the name of a field, which must need no escape, to an object that has begun.
func Field(dst []byte, name string) []byte {
	return append(append(append(separate(dst), '"'), name...), '"', ':')
}

// AppendQuoted appends a string.
func AppendQuoted(dst []byte, text string) []byte {
	dst, _ = jsontext.AppendQuote(dst, text) // it replaces what is not UTF-8
	return dst
}

func appendTexts(dst []byte, texts []string) []byte {
	dst = append(dst, '[')
	for _, text := range texts {
		dst = AppendQuoted(separate(dst), text)
	}
	return append(dst, ']')
}

func appendTime(dst []byte, t time.Time) []byte {
	return append(t.AppendFormat(append(dst, '"'), time.RFC3339Nano), '"')
}

func optionalMap[V any](dst []byte, name string, entries map[string]V, appendValue func([]byte, V) []byte) []byte {
	if len(entries) == 0 {
		return dst
	}
	dst = append(Field(dst, name), '{')
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		dst = appendValue(append(AppendQuoted(separate(dst), key), ':'), entries[key])
	}
	return append(dst, '}')
}

// OptionalText appends a field, unless it is empty.
func OptionalText(dst []byte, name, text string) []byte {
	if text == "" {
		return dst
	}
	return AppendQuoted(Field(dst, name), text)
}

func optionalNumber(dst []byte, name string, number int) []byte {
	if number == 0 {
		return dst
	}
	return strconv.AppendInt(Field(dst, name), int64(number), 10)
}

// OptionalDuration appends a field, unless it is 0.
func OptionalDuration(dst []byte, name string, d api.Duration) []byte {
	if d == 0 {
		return dst
	}
	return AppendQuoted(Field(dst, name), d.String())
}

// OptionalTime appends a field, unless it is zero.
func OptionalTime(dst []byte, name string, t time.Time) []byte {
	if t.IsZero() {
		return dst
	}
	return appendTime(Field(dst, name), t)
}

// OptionalTrue appends a field, unless it is false.
func OptionalTrue(dst []byte, name string, value bool) []byte {
	if !value {
		return dst
	}
	return append(Field(dst, name), "true"...)
}
