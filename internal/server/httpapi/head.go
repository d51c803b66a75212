package httpapi

import (
	"bytes"
	"errors"
)

var errBareLF = errors.New("the headers end in a bare LF")

// headScanner finds the empty line that ends a request's headers, to detect a bare LF there.
// fasthttp accepts only CR LF CR LF, and would otherwise wait for more input until its timeout.
type headScanner struct {
	// begun says that some of the request has been read, and ended that its headers have.
	begun, ended bool
	// bareLF says that they did not end in CR LF CR LF.
	bareLF bool

	// length is that of the line so far, and last is its last byte.
	length int
	last   byte
	// hasLine is set by the first line that is not empty, and lineHadCR by each that ends in CR LF.
	hasLine, lineHadCR bool
}

// scan takes the next bytes of the request.
func (h *headScanner) scan(input []byte) {
	h.begun = true
	for !h.ended && len(input) > 0 {
		text, rest, complete := bytes.Cut(input, []byte("\n"))
		if len(text) > 0 {
			h.length += len(text)
			h.last = text[len(text)-1]
		}
		if complete {
			h.endLine()
		}
		input = rest
	}
}

func (h *headScanner) endLine() {
	hasCR := h.last == '\r'
	empty := h.length == 0 || h.length == 1 && hasCR
	h.length, h.last = 0, 0
	switch {
	case !empty:
		h.hasLine, h.lineHadCR = true, hasCR
	case h.hasLine: // empty lines before a request are allowed
		h.ended, h.bareLF = true, !hasCR || !h.lineHadCR
	}
}
