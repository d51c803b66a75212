package access

import (
	"errors"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func TestBrowserGuards(t *testing.T) {
	t.Parallel()
	open := portdtest.Serve(t, "--advertise", "portd.example:4770")
	guarded := portdtest.Serve(t, "--token-file", newFile(t, tokenFile))
	for _, test := range []struct {
		member    *portdtest.Member
		method    string
		headers   []string
		forbidden bool
	}{
		{open, "PUT", []string{"Origin", "http://other.example"}, true},
		{open, "PUT", []string{"Origin", "null"}, true},
		{open, "PUT", []string{"Origin", "http://127.0.0.1:1"}, true},
		{open, "PUT", []string{"Sec-Fetch-Site", "cross-site"}, true},
		{open, "PUT", []string{"Sec-Fetch-Site", "same-site"}, true},
		{open, "PUT", []string{"Origin", "http://" + open.Addr}, false},
		{open, "PUT", []string{"Origin", "https://proxy.example", "Sec-Fetch-Site", "same-origin"}, false},
		{open, "GET", []string{"Origin", "http://other.example", "Sec-Fetch-Site", "cross-site"}, false},
		{guarded, "PUT", []string{"Origin", "http://other.example"}, true},

		{open, "GET", []string{"Host", "other.example:4770"}, true},
		{open, "GET", []string{"Host", "127.0.0.1.other.example"}, true},
		{open, "GET", []string{"Host", "localhost.other.example"}, true},
		{open, "GET", []string{"Host", "LocalHost:1"}, false},
		{open, "GET", []string{"Host", "[::1]:4770"}, false},
		{open, "GET", []string{"Host", "127.0.0.2"}, false},
		{open, "GET", []string{"Host", "Portd.Example:4770"}, false},
		{guarded, "GET", []string{"Host", "other.example"}, false},
	} {
		err := send(t, test.member, test.method, "/v1/ranges/default", `{"ports":"7000-8000"}`, append(test.headers, "Authorization", "Bearer t-admin")...).Err()
		if errors.Is(err, api.ErrForbidden) != test.forbidden || err != nil && !test.forbidden {
			t.Errorf("%s with %q: %v", test.method, test.headers, err)
		}
	}
}
