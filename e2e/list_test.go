package e2e

import (
	"fmt"
	"slices"
	"testing"

	"github.com/portd/portd/api"
)

func TestLeaseFilters(t *testing.T) {
	m := serve(t)
	for _, request := range []api.AllocateRequest{
		{Node: "n1", ID: "a", Ports: []api.Port{{HostPort: 80, Count: 3}}, Labels: api.Labels{"app": "web", "tier": "a=b"}},
		{Node: "n1", ID: "a/b c", Ports: []api.Port{{HostPort: 80, Protocol: api.UDP}}, Labels: api.Labels{"app": ""}},
		{Node: "n2", ID: "a", Ports: []api.Port{{HostPort: 80, PortPolicy: api.None}}, Labels: api.Labels{"app": "web"}},
	} {
		must(m.AllocateWith(request))(t)
	}
	for query, want := range map[string][]string{
		"":                             {"n1 a", "n1 a/b c", "n2 a"},
		"node=N1":                      {"n1 a", "n1 a/b c"},
		"node=n":                       nil,
		"id=a":                         {"n1 a", "n2 a"},
		"id=a&limit=1":                 {"n1 a", "n2 a"},
		"id=A":                         nil,
		"id=a%2Fb+c":                   {"n1 a/b c"},
		"port=80":                      {"n1 a", "n1 a/b c"},
		"port=82":                      {"n1 a"},
		"port=83":                      nil,
		"label=app=web":                {"n1 a", "n2 a"},
		"label=app=":                   {"n1 a/b c"},
		"label=app=web&label=tier=a=b": {"n1 a"},
		"label=app=web&node=n2&id=a":   {"n2 a"},
	} {
		equal(t, "leases?"+query, keysOf(must(m.Leases(query))(t)), want)
	}
	contains(t, must(m.Send("GET", "/v1/leases?node=unknown", ""))(t).Body, `{"items":[],"version":"`)
}

func TestLeasesAreOrderedAndPagedAcrossShards(t *testing.T) {
	m := serve(t)
	// Names that extend each other would sort wrongly as "NODE/ID" or as NODE+ID.
	nodes := []string{"a", "a-1", "a.1", "a0", "a_1", "aa"}
	for shard := range defaultShards {
		nodes = append(nodes, nodeOn(shard))
	}
	slices.Sort(nodes)
	var ops []api.BatchOp
	var want []string
	for _, node := range nodes {
		for _, id := range []string{" ", "Z", "z", "z z", "é"} {
			ops, want = append(ops, allocateOp(node, id)), append(want, node+" "+id)
		}
	}
	slices.Reverse(ops)
	must(m.Batch(ops...))(t)

	for _, limit := range []int{1, 7, len(want) - 1, len(want), len(want) + 1} {
		query := fmt.Sprint("limit=", limit)
		equal(t, query, keysOf(must(m.Leases(query))(t)), want)
		page := must(m.LeasePage(query))(t)
		equal(t, query+": items", len(page.Items), min(limit, len(want)))
		equal(t, query+": has a next", page.Next != "", limit < len(want))
	}

	first := must(m.LeasePage("limit=2"))(t)
	must(m.Free(first.Items[1].Node, first.Items[1].ID))(t)
	equal(t, "the page after a lease that has gone", keysOf(must(m.LeasePage("limit=2&cursor="+first.Next))(t).Items), want[2:4])
}

func TestLeaseListStopsAtAThousand(t *testing.T) {
	m := serve(t)
	ops := make([]api.BatchOp, 1000)
	for i := range ops {
		ops[i] = allocateOp(fmt.Sprint("n", i%10), fmt.Sprint(i))
	}
	must(m.Batch(ops...))(t)
	must(m.Allocate("z", "last"))(t)

	page := must(m.LeasePage(""))(t)
	equal(t, "the first page", len(page.Items), 1000)
	equal(t, "the second page", keysOf(must(m.Leases("cursor="+page.Next))(t)), []string{"z last"})
}

func TestLeaseVersionFollowsChanges(t *testing.T) {
	m := serve(t, "--shards", "1")
	version := func(query string) string { return must(m.LeasePage(query))(t).Version }
	empty := version("")
	must(m.Allocate("n1", "a", dynamic))(t)
	ofAll, ofNode := version(""), version("node=n1")

	must(m.Allocate("n1", "a", dynamic))(t)
	must(m.Free("n1", "missing"))(t)
	refused(t, errorOf(m.Allocate("n1", "b", api.Port{HostPort: 7000})), heldBy("a"))
	m.Kill()
	m.Restart()
	equal(t, "the version after no change", version(""), ofAll)

	must(m.Allocate("n2", "a", dynamic))(t)
	must(m.Free("n2", "a"))(t)
	equal(t, "a node's version after changes to another", version("node=n1"), ofNode)

	must(m.Free("n1", "a"))(t)
	if now := version(""); now == ofAll || now == empty || ofAll == empty || version("node=n1") == ofNode {
		t.Errorf("a version came twice: %s, %s, %s; for the node %s, %s", empty, ofAll, now, ofNode, version("node=n1"))
	}
}

func TestPortLookup(t *testing.T) {
	m := serve(t)
	const path = "/v1/nodes/N1/ports/81"
	answers(t, m, "GET", path, "", `{"state":"free"}`)
	must(m.Allocate("n1", "a", api.Port{HostPort: 80, Count: 2, Protocol: api.TCPUDP, HostIP: "10.0.0.1"}))(t)
	must(m.Allocate("n1", "b", api.Port{HostPort: 81, Protocol: api.SCTP}, api.Port{HostPort: 90}))(t)
	answers(t, m, "GET", path, "", `{"state":"held","holders":[`+
		`{"holder":"a","protocol":"TCP","hostIP":"10.0.0.1"},{"holder":"a","protocol":"UDP","hostIP":"10.0.0.1"},{"holder":"b","protocol":"SCTP"}]}`)
	answers(t, m, "GET", "/v1/nodes/n2/ports/81", "", `{"state":"free"}`)

	must(m.Batch(freeOp("n1", "a"), freeOp("n1", "b")))(t)
	answers(t, m, "GET", path, "", `{"state":"free"}`)
}
