// Package wire has the primitives of raftfsm's binary formats: unsigned
// varints, and strings that follow their length.
package wire

import (
	"encoding/binary"
	"errors"
	"slices"
	"time"
)

// ErrMalformed is the error of a Reader that met bytes it could not accept.
var ErrMalformed = errors.New("malformed encoding")

// AppendUint appends v as a varint.
func AppendUint(dst []byte, v uint64) []byte { return binary.AppendUvarint(dst, v) }

// AppendInt appends a number that is not negative. A negative one comes out
// huge, so that Reader.Int refuses it.
func AppendInt(dst []byte, v int) []byte { return AppendUint(dst, uint64(v)) }

// AppendBool appends v as one byte.
func AppendBool(dst []byte, v bool) []byte {
	if v {
		return append(dst, 1)
	}
	return append(dst, 0)
}

// AppendString appends the length of s, then s.
func AppendString[S ~string](dst []byte, s S) []byte {
	return append(AppendInt(dst, len(s)), s...)
}

// AppendStrings appends the number of texts, then each.
func AppendStrings(dst []byte, texts []string) []byte {
	dst = AppendInt(dst, len(texts))
	for _, text := range texts {
		dst = AppendString(dst, text)
	}
	return dst
}

// AppendOptional appends a number that may be nil.
func AppendOptional(dst []byte, v *uint64) []byte {
	if dst = AppendBool(dst, v != nil); v != nil {
		dst = AppendUint(dst, *v)
	}
	return dst
}

// AppendDuration appends a duration that is not negative.
func AppendDuration[D ~int64](dst []byte, d D) []byte { return AppendUint(dst, uint64(d)) }

// Enclose turns dst[start:] into a string, by putting its length before it.
func Enclose(dst []byte, start int) []byte {
	var length [binary.MaxVarintLen64]byte
	return slices.Insert(dst, start, AppendInt(length[:0], len(dst)-start)...)
}

// Reader decodes from a string, so that the strings it returns cost no copy.
// They keep all of the input alive: clone those that are stored.
//
// After its first failure a Reader returns zero values, so callers check once,
// at the end.
type Reader struct {
	data string
	// at is an index, since to move a pointer would cost a write barrier each time.
	at     int
	failed bool
}

// NewReader returns a Reader of data.
func NewReader[S ~string](data S) Reader { return Reader{data: string(data)} }

// More reports whether there is anything left to read.
func (r *Reader) More() bool { return r.at < len(r.data) }

// Rest returns what is left, without reading it.
func (r *Reader) Rest() string { return r.data[r.at:] }

// Fail marks the input as malformed.
func (r *Reader) Fail() { r.at, r.failed = len(r.data), true }

// Close returns ErrMalformed if a read failed or input is left over.
func (r *Reader) Close() error {
	if r.failed || r.More() {
		return ErrMalformed
	}
	return nil
}

// Byte reads one byte.
func (r *Reader) Byte() byte {
	if !r.More() {
		r.Fail()
		return 0
	}
	r.at++
	return r.data[r.at-1]
}

// Bool reads what AppendBool wrote.
func (r *Reader) Bool() bool { return r.Int(1) == 1 }

// short reads a varint of one byte, as most are, or else nothing. Unlike Uint it is inlined, which saves a call for each field.
func (r *Reader) short() (v uint64, ok bool) {
	if at := r.at; uint(at) < uint(len(r.data)) && r.data[at] < 0x80 {
		r.at = at + 1
		return uint64(r.data[at]), true
	}
	return 0, false
}

// Uint reads a varint. It accepts what [binary.Uvarint] does, but needs no []byte.
func (r *Reader) Uint() (v uint64) {
	data, at := r.data, r.at
	for shift := uint(0); shift < 64 && uint(at) < uint(len(data)); shift += 7 {
		b := data[at]
		at++
		v |= uint64(b&0x7f) << shift
		if b < 0x80 {
			if shift == 63 && b > 1 {
				break // it overflows
			}
			r.at = at
			return v
		}
	}
	r.Fail()
	return 0
}

// Int reads a varint that must not exceed limit.
func (r *Reader) Int(limit int) int {
	v, ok := r.short()
	if !ok {
		v = r.Uint()
	}
	if v > uint64(limit) {
		r.Fail()
		return 0
	}
	return int(v)
}

// Text reads what AppendString or Enclose wrote.
func (r *Reader) Text() string {
	n, ok := r.short()
	if !ok {
		n = r.Uint()
	}
	start := r.at
	if n > uint64(len(r.data)-start) {
		r.Fail()
		return ""
	}
	r.at = start + int(n)
	return r.data[start : start+int(n)]
}

// Texts reads what AppendStrings wrote.
func (r *Reader) Texts() []string {
	texts := make([]string, r.Int(len(r.Rest())))
	for i := range texts {
		texts[i] = r.Text()
	}
	return texts
}

// Optional reads what AppendOptional wrote.
func (r *Reader) Optional() (v uint64, given bool) {
	if !r.Bool() {
		return 0, false
	}
	return r.Uint(), true
}

// maxDuration is over 70 years, and the sum of a few cannot overflow.
const maxDuration = 1 << 61

// Duration reads what AppendDuration wrote.
func (r *Reader) Duration() time.Duration {
	d := r.Uint()
	if d > maxDuration {
		r.Fail()
		return 0
	}
	return time.Duration(d)
}
