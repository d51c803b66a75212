package placement

import (
	"strings"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/object"
	"github.com/portd/portd/raftfsm"
)

// leaseOn returns a lease of the placement a. Nodes whose names start with v are virtual.
func leaseOn(node string, serial uint64) raftfsm.Owned {
	return raftfsm.Owned{
		Lease:   api.Lease{Node: node, ID: api.PlacementPrefix + "a", Serial: serial, CreatedAt: time.Unix(int64(serial), 0)},
		Virtual: strings.HasPrefix(node, "v"),
	}
}

func restored(owned raftfsm.Owned) raftfsm.Owned {
	owned.Restored = true
	return owned
}

func recordOf(owned raftfsm.Owned) []object.Stored[record] {
	return []object.Stored[record]{{Name: "a", Version: 7, Value: record{Lease: RefOf(owned.Lease)}}}
}

// summary names each decision, and the node of the lease that it is about.
func summary(m mending) string {
	var words []string
	for _, f := range m.rewrite {
		words = append(words, "rewrite:"+f.Value.Lease.Node)
	}
	for _, stored := range m.remove {
		words = append(words, "remove:"+stored.Value.Lease.Node)
	}
	for _, lease := range m.free {
		words = append(words, "free:"+lease.Node)
	}
	for _, f := range m.pending {
		words = append(words, "pending:"+f.Value.Lease.Node)
	}
	return strings.Join(words, " ")
}

func TestReconcile(t *testing.T) {
	type leases = []raftfsm.Owned
	n1, n2, v1 := leaseOn("n1", 1), leaseOn("n2", 2), leaseOn("v1", 3)
	for name, test := range map[string]struct {
		records []object.Stored[record]
		leases  leases
		want    string
	}{
		"bound":                          {recordOf(n1), leases{n1}, ""},
		"pending":                        {recordOf(v1), leases{v1}, "pending:v1"},
		"an orphan":                      {nil, leases{n1}, "free:n1"},
		"a dead record":                  {recordOf(n1), nil, "remove:n1"},
		"a later grant on the same node": {recordOf(n1), leases{leaseOn("n1", 9)}, "remove:n1 free:n1"},
		"a move before its record":       {recordOf(v1), leases{v1, n1}, "free:n1 pending:v1"},
		"a move before its free":         {recordOf(n1), leases{v1, n1}, "free:v1"},

		"restored without a record":       {nil, leases{restored(n1)}, "rewrite:n1"},
		"restored with an older record":   {recordOf(n1), leases{restored(n2)}, "rewrite:n2"},
		"restored before a move's record": {recordOf(v1), leases{restored(v1), restored(n1)}, "rewrite:n1 free:v1"},
		"restored before a move's free":   {recordOf(n1), leases{restored(v1), restored(n1)}, "free:v1"},
		"restored twice, maybe in use":    {recordOf(n1), leases{restored(n1), restored(n2)}, ""},
		"the newest real one wins":        {nil, leases{restored(v1), restored(n1), restored(n2)}, "rewrite:n2 free:v1"},
	} {
		same(t, name, summary(reconcile(inventory{test.records, test.leases})), test.want)
	}
}

func TestMendedRecordReplacesTheOldAndAnswersItsRequest(t *testing.T) {
	request := api.Placement{Name: "a", Ports: []api.Port{{PortPolicy: api.Dynamic}}, Scheduling: api.Distributed, NodeSelector: api.Labels{"zone": "a"}}
	owned := restored(leaseOn("n2", 2))
	owned.Lease.Ports = []api.Port{{PortPolicy: api.Dynamic, HostPort: 10}}
	mended := reconcile(inventory{recordOf(leaseOn("n1", 1)), []raftfsm.Owned{owned}}).rewrite[0]

	same(t, "the version that it replaces", mended.Version, 7)
	same(t, "it answers its request", mended.Value.answers(request), true)
	request.Ports[0].Count = 2
	same(t, "it answers another", mended.Value.answers(request), false)
}
