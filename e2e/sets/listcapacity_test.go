package sets

import (
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func TestAMemberMayRaiseTheCapacityOfLists(t *testing.T) {
	t.Parallel()
	member := portdtest.Serve(t, "--max-list-capacity", "5000")
	f := fleet{t, portdtest.Cluster{member}}
	f.patchNode("n1", `{}`)
	const template = `"template":{"ports":[{}],"lists":{"l":{"capacity":5000}}}`
	server := f.warm("big", 1, template)[0]
	path := "/v1/sets/big/servers/" + server.Name

	full := f.report(server, `{"lists":{"l":{"addValues":[`+joined(5000, `"#"`)+`]}}}`)
	portdtest.Equal(t, "the values", len(full.Lists["l"].Values), 5000)
	claimed := f.claim(`{"sets":["big"],"lists":{"m":{"capacity":4000}}}`)
	portdtest.Equal(t, "the capacity from a claim", claimed.Lists["m"].Capacity, 4000)

	f.refuses(api.ErrInvalid, "lists.l.capacity", "POST", path, `{"lists":{"l":{"capacity":5001}}}`)
	f.refuses(api.ErrInvalid, "lists.l.capacity", "POST", "/v1/claim", `{"sets":["big"],"lists":{"l":{"capacity":5001}}}`)
	f.refuses(api.ErrInvalid, "template.lists.l.capacity", "PUT", "/v1/sets/new", `{"template":{"lists":{"l":{"capacity":5001}}}}`)
	portdtest.Equal(t, "the limit as shown", must[api.Cluster](f, "GET", "/v1/cluster", "").MaxListCapacity, 5000)

	// A member with a lower limit keeps what is stored in use, and takes no new list of that size.
	member.Stop()
	member.Flags = append(member.Flags, "--max-list-capacity", "1000")
	member.Start()
	member.WaitReady()
	f.scale("big", 2)
	f.put("big", 2, template)
	for _, s := range f.await("big", tally{"Allocated": 1, "Starting": 1}) {
		portdtest.Equal(t, "the capacity", s.Lists["l"].Capacity, 5000)
	}
	f.report(server, `{"lists":{"l":{"deleteValues":["1"],"addValues":["new"]}}}`)
	portdtest.Fails(t, f.try("PUT", "/v1/sets/new", "{"+template+"}"), api.ErrInvalid, "5000 is over the limit of 1000", "--max-list-capacity")
}
