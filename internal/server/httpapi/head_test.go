package httpapi

import (
	"fmt"
	"testing"

	"github.com/portd/portd/internal/portdtest"
)

func TestTheEndOfTheHeadersIsFoundWhereverAReadEnds(t *testing.T) {
	for request, bareLF := range map[string]bool{
		"GET / HTTP/1.1\r\nHost: a\r\n\r\n":         false,
		"\n\r\nGET / HTTP/1.1\nHost: a\r\n\r\n":     false,
		"PUT / HTTP/1.1\r\nHost: a\r\n\r\n{\n\n}\n": false,
		"GET / HTTP/1.0\n\n":                        true,
		"GET / HTTP/1.1\r\nHost: a\r\n\n":           true,
		"PUT / HTTP/1.1\r\nHost: a\n\r\n{}":         true,
	} {
		for at := range len(request) {
			var h headScanner
			h.scan([]byte(request[:at]))
			h.scan([]byte(request[at:]))
			portdtest.Equal(t, fmt.Sprintf("%q, cut at %d", request, at), []bool{h.ended, h.bareLF}, []bool{true, bareLF})
		}
	}
}
