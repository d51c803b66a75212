// Package apijson reads and writes the JSON of allocate, free, renew and batch without
// reflection, which would take a third of the time of a batch. It reads a plain claim too, and
// writes a server, for the answer to a claim and for its record. It runs in every member.
//
// It writes exactly what the general encoder would. It reads only plain requests, and reports
// no errors: a body with an escape, a null, an unknown or repeated field, or anything else
// unusual is left to the general decoder. Fuzz tests in package httpapi check both claims.
package apijson

import (
	"slices"
	"strconv"

	"github.com/portd/portd/api"
)

// reader reads plain JSON. Once it has given up, it returns zero values. Its
// strings are parts of its input.
type reader struct {
	rest   string
	gaveUp bool
}

func (r *reader) giveUp() { r.rest, r.gaveUp = "", true }

func (r *reader) skipSpace() {
	for r.rest != "" && (r.rest[0] == ' ' || r.rest[0] == '\n' || r.rest[0] == '\r' || r.rest[0] == '\t') {
		r.rest = r.rest[1:]
	}
}

// done reports whether all was plain, and all has been read.
func (r *reader) done() bool {
	r.skipSpace()
	return !r.gaveUp && r.rest == ""
}

// take reads a byte if it comes next.
func (r *reader) take(b byte) bool {
	r.skipSpace()
	if r.rest == "" || r.rest[0] != b {
		return false
	}
	r.rest = r.rest[1:]
	return true
}

func (r *reader) expect(b byte) {
	if !r.take(b) {
		r.giveUp()
	}
}

// has reports whether a list or an object has an element at index i, and reads up
// to that element, or else to the end. It must be called for each index in turn.
func (r *reader) has(i int, brackets string, limit int) bool {
	if i == 0 {
		r.expect(brackets[0])
	}
	if r.take(brackets[1]) {
		return false
	}
	if i > 0 {
		r.expect(',')
	}
	if i == limit {
		r.giveUp()
	}
	return !r.gaveUp
}

// maxFields is the number of fields of an [api.Port], the largest object.
const maxFields = 9

// fields yields the names in an object. The loop must read each one's value, or give up.
func (r *reader) fields(yield func(name string) bool) {
	var names [maxFields]string
	for i := 0; r.has(i, "{}", maxFields); i++ {
		names[i] = r.name()
		if slices.Contains(names[:i], names[i]) || !yield(names[i]) {
			r.giveUp()
			return
		}
	}
}

func (r *reader) name() string {
	name := r.text()
	r.expect(':')
	return name
}

// text reads a string of printable ASCII without escapes.
func (r *reader) text() string {
	r.expect('"')
	for i := range len(r.rest) {
		if b := r.rest[i]; b == '"' {
			text := r.rest[:i]
			r.rest = r.rest[i+1:]
			return text
		} else if b < ' ' || b > '~' || b == '\\' {
			break
		}
	}
	r.giveUp()
	return ""
}

// word reads a run of bytes from first to last.
func (r *reader) word(first, last byte) (word string) {
	r.skipSpace()
	end := 0
	for end < len(r.rest) && first <= r.rest[end] && r.rest[end] <= last {
		end++
	}
	word, r.rest = r.rest[:end], r.rest[end:]
	return word
}

// positive reads a whole number of so many bits, that is not zero.
func (r *reader) positive(bits int) uint64 {
	digits := r.word('0', '9')
	n, err := strconv.ParseUint(digits, 10, bits)
	if err != nil || digits[0] == '0' {
		r.giveUp()
	}
	return n
}

func (r *reader) boolean() bool {
	word := r.word('a', 'z')
	if word != "true" && word != "false" {
		r.giveUp()
	}
	return word == "true"
}

// duration reads one that is not zero.
func (r *reader) duration() (d api.Duration) {
	if d.UnmarshalText([]byte(r.text())) != nil || d == 0 {
		r.giveUp()
	}
	return d
}
