package api_test

import (
	"errors"
	"strconv"
	"strings"
	"testing"

	"github.com/portd/portd/api"
)

// checkFault wants err to be an ErrInvalid that names field, or nil if field is empty.
func checkFault(t *testing.T, err error, field string) {
	t.Helper()
	if field == "" {
		if err != nil {
			t.Errorf("refused: %v", err)
		}
		return
	}
	if !errors.Is(err, api.ErrInvalid) {
		t.Fatalf("got %v, want an invalid %s", err, field)
	}
	if e := api.AsError(err); e.Field != field || !strings.HasPrefix(e.Message, field+" ") {
		t.Errorf("field %q, message %q; want both to name %s", e.Field, e.Message, field)
	}
}

func text(bytes int) string { return strings.Repeat("a", bytes) }

func TestNormalizeName(t *testing.T) {
	for name, want := range map[string]string{"a": "a", "7": "7", "Node-1": "node-1", "a.b_c-D": "a.b_c-d", text(253): text(253)} {
		if got, err := api.NormalizeName("node", name); got != want || err != nil {
			t.Errorf("NormalizeName(%q) = %q, %v; want %q", name, got, err, want)
		}
	}
	// U+212A, the Kelvin sign, folds to an ASCII k.
	for _, name := range []string{"", text(254), "-", "-a", "a-", ".a", "a_", "a b", "a/b", "a\x00b", "né1", "\u212a"} {
		t.Run(name, func(t *testing.T) {
			_, err := api.NormalizeName("node", name)
			checkFault(t, err, "node")
		})
	}
}

func TestLeaseKeys(t *testing.T) {
	tests := []struct{ name, node, id, allocateFault, freeFault string }{
		{"case, spaces and slashes", "N1", "Ns/Match é", "", ""},
		{"longest id", "n1", text(253), "", ""},
		{"id too long", "n1", text(254), "id", "id"},
		{"id counted in bytes", "n1", strings.Repeat("é", 127), "id", "id"},
		{"no id", "n1", "", "id", "id"},
		{"control character", "n1", "a\nb", "id", "id"},
		{"broken UTF-8", "n1", "a\xff", "id", "id"},
		{"a placement's id", "n1", "placement/a", "id", ""},
		{"a server's long id", "n1", "set/" + text(253) + "/" + text(253), "id", ""},
		{"like portd's own", "n1", "settings/a", "", ""},
		{"no node", "", "a", "node", "node"},
		{"bad node", "n 1", "a", "node", "node"},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			allocate := api.AllocateRequest{Node: test.node, ID: test.id, Ports: []api.Port{}}
			checkFault(t, allocate.Normalize(), test.allocateFault)
			free := api.FreeRequest{Node: test.node, ID: test.id}
			checkFault(t, free.Normalize(), test.freeFault)
			if test.freeFault == "" && (allocate.Node != "n1" || free.Node != "n1" || allocate.ID != test.id || free.ID != test.id) {
				t.Errorf("got %+v and %+v; want the node folded and the id kept", allocate, free)
			}
		})
	}
}

func TestLabelLimits(t *testing.T) {
	many := func(n int) api.Labels {
		labels := api.Labels{}
		for i := range n {
			labels[strconv.Itoa(i)] = ""
		}
		return labels
	}
	tests := []struct {
		name   string
		labels api.Labels
		fault  string
	}{
		{"32 labels", many(32), ""},
		{"33 labels", many(33), "labels"},
		{"4 KiB in all", api.Labels{"a": text(2047), "b": text(2047)}, ""},
		{"a byte more", api.Labels{"a": text(2047), "b": text(2048)}, "labels"},
		{"= in a value", api.Labels{"a": "b=c"}, ""},
		{"= in a key", api.Labels{"a=b": "c"}, "labels"},
		{"empty key", api.Labels{"": "a"}, "labels"},
		{"unprintable key", api.Labels{"a\t": "b"}, "labels"},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			request := api.AllocateRequest{Node: "n1", ID: "a", Ports: []api.Port{}, Labels: test.labels}
			checkFault(t, request.Normalize(), test.fault)
		})
	}
}

func TestLabelsMatch(t *testing.T) {
	labels := api.Labels{"game": "chess", "spare": ""}
	tests := []struct {
		selector api.Labels
		want     bool
	}{
		{nil, true},
		{labels, true},
		{api.Labels{"game": "go"}, false},
		{api.Labels{"game": "chess", "absent": ""}, false},
	}
	for _, test := range tests {
		if got := labels.Match(test.selector); got != test.want {
			t.Errorf("Match(%v) = %t, want %t", test.selector, got, test.want)
		}
	}
}

func TestPageSize(t *testing.T) {
	for limit, want := range map[int]int{-1: 1000, 0: 1000, 1: 1, api.MaxLimit + 1: api.MaxLimit} {
		if got := (api.Page{Limit: limit}).Size(); got != want {
			t.Errorf("limit %d gives pages of %d, want %d", limit, got, want)
		}
	}
}
