package client

import (
	"errors"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func TestIteratorPagesAndWatchesOnlyTheFirst(t *testing.T) {
	t.Parallel()
	m := newMock(t,
		replyWith(`{"items":[{"id":"a","fromANewerPortd":1},{"id":"b"}],"next":"x&y"}`),
		replyWith(`{"items":[],"next":"z"}`),
		replyWith(`{"items":[{"id":"c"}],"next":"gone"}`),
		refuseWith(api.ErrInvalid, ""))
	var got []string
	filter := api.LeaseFilter{Labels: api.Labels{"k": "v w"}}
	for lease, err := range patientClient(t, m.addr).Leases(t.Context(), filter, Stale(), Watch("v1", time.Second)) {
		if err != nil {
			lease.ID = string(api.AsError(err).Code)
		}
		got = append(got, lease.ID)
	}
	for _, seen := range m.requests()[:2] {
		got = append(got, seen.URI)
	}
	want := []string{"a", "b", "c", "invalid", "/v1/leases?after=v1&label=k%3Dv+w&stale=true&wait=1s", "/v1/leases?cursor=x%26y&label=k%3Dv+w&stale=true"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestIteratorReadsNoFurtherThanItsCaller(t *testing.T) {
	t.Parallel()
	m := newMock(t, replyWith(`{"items":[{"name":"a"}],"next":"more"}`))
	for _, err := range patientClient(t, m.addr).Nodes(t.Context()) {
		if err != nil {
			t.Fatal(err)
		}
		break
	}
	if got := len(m.requests()); got != 1 {
		t.Errorf("read %d pages", got)
	}
}

func TestWhatCannotBeSentAsGivenIsInvalid(t *testing.T) {
	t.Parallel()
	m := newMock(t, replyWith("{}"))
	c, ctx := patientClient(t, m.addr), t.Context()
	for what, err := range map[string]error{
		"an empty name":           portdtest.ErrorOf(c.Node(ctx, "")),
		"a name with a slash":     portdtest.ErrorOf(c.DeleteRange(ctx, "../nodes/n1")),
		"an id that is not text":  portdtest.ErrorOf(c.Free(ctx, api.FreeRequest{Node: "n1", ID: "\xff"})),
		"a patch that is no JSON": portdtest.ErrorOf(c.PatchNode(ctx, "n1", []byte("{"))),
	} {
		if !errors.Is(err, api.ErrInvalid) || len(m.requests()) > 0 {
			t.Errorf("%s: got %v, and sent %v", what, err, m.requests())
		}
	}
}
