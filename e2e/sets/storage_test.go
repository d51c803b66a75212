package sets

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

const match = `{"sets":["lobby"],"id":"match","counters":{"rooms":{"action":"Increment"}}}`

// populate leaves servers in every lasting state, and returns the one that match has claimed.
func (f fleet) populate() api.Server {
	f.t.Helper()
	servers := f.warm("lobby", 4, `"scheduling":"Distributed","stopGrace":"1h"`)
	f.report(servers[0], `{"state":"Reserved","reserveFor":"1h"}`)
	f.report(servers[1], `{"state":"Shutdown"}`)
	f.await("lobby", tally{"Reserved": 1, "Shutdown": 1, "Ready": 2, "Starting": 1})
	f.put("arena", 2, `"nodeSelector":{"gpu":"yes"}`)
	f.await("arena", tally{"Pending": 2})
	f.awaitOneToOne("lobby", "arena")
	return f.claim(match)
}

func (f fleet) contents() []any {
	f.t.Helper()
	return []any{f.set("lobby"), f.set("arena"), f.servers("lobby", ""), f.servers("arena", "")}
}

func (f fleet) portd(args ...string) string {
	f.t.Helper()
	exit := portdtest.Run(f.t, args...)
	if exit.Code != 0 {
		f.t.Fatalf("portd %v: %+v", args, exit)
	}
	return exit.Stdout
}

func (f fleet) metrics() portdtest.Metrics {
	f.t.Helper()
	return portdtest.Must(f.members[0].Metrics())(f.t)
}

func TestARestartChangesNothing(t *testing.T) {
	f := serve(t, "a", "b", "c")
	claimed, before := f.populate(), f.contents()
	f.members[0].Kill()
	f.members[0].Restart()

	// The scheduler judges all leases before it grants.
	f.warm("later", 1)
	equal(t, "a repeat of the claim", f.claim(match), claimed)
	equal(t, "the contents", f.contents(), before)
	f.awaitOneToOne("lobby", "arena", "later")
}

// The kill follows the first grant, and so usually comes before the servers hear of their leases.
func TestACrashAmidGrantsLeavesNoLeaseWithoutAServer(t *testing.T) {
	f := serve(t, "n1")
	for replicas := 60; replicas <= 240; replicas += 60 {
		unchanged := "/v1/leases?node=n1&limit=1&after=" + must[api.List[api.Lease]](f, "GET", "/v1/leases?node=n1&limit=1", "").Version
		granted := make(chan error, 1)
		go func() { granted <- f.try("GET", unchanged, "") }()
		f.put("lobby", replicas)
		portdtest.NoError(t, <-granted)
		f.members[0].Kill()
		f.members[0].Restart()
		f.await("lobby", tally{"Starting": replicas})
		f.awaitOneToOne("lobby")
	}
}

func TestABackupRestoresToAnotherNumberOfShards(t *testing.T) {
	original := serve(t, "a", "b", "c")
	claimed, file := original.populate(), filepath.Join(t.TempDir(), "portd.backup")
	reserved := original.report(original.warm("timed", 1)[0], `{"state":"Reserved","reserveFor":"3s"}`)
	original.portd("snapshot", "save", file, "--addr", original.members[0].Addr)
	portdtest.Contains(t, original.portd("snapshot", "inspect", file, "--json"), `"sets": 3`, `"servers": 8`)

	for _, shards := range []string{"1", "7"} {
		f := fleet{t, portdtest.Cluster{portdtest.NewMember(t)}}
		f.portd("snapshot", "restore", file, "--data-dir", f.members[0].DataDir, "--shards", shards)
		f.members[0].Restart()
		f.awaitState(reserved, api.ServerReady)
		equal(t, "a repeat of the claim", f.claim(match), claimed)
		equal(t, "the contents of "+shards+" shards", f.contents(), original.contents())

		f.scale("timed", 2)
		f.awaitWarning("timed", "portd cluster resume")
		f.text("POST", "/v1/cluster/resume", "")
		f.await("timed", tally{"Ready": 1, "Starting": 1})
		f.patchNode("a", `{"labels":{"gpu":"yes"}}`)
		f.await("arena", tally{"Starting": 2})
		f.free(claimed)
		f.awaitRemoved(claimed)
		f.awaitOneToOne("lobby", "arena", "timed")
		portdtest.NoError(t, f.members[0].Verify())
	}
}

func TestMetricsCountServersAndClaims(t *testing.T) {
	f := serve(t, "n1")
	f.populate()
	f.findsNone(`{"sets":["arena"]}`)
	metrics := f.metrics()
	for series, want := range map[string]float64{
		`portd_set_replicas{set="lobby"}`:              4,
		`portd_servers{set="lobby",state="Allocated"}`: 1,
		`portd_servers{set="lobby",state="Shutdown"}`:  1,
		`portd_servers{set="arena",state="Pending"}`:   2,
		`portd_claims_total{result="allocated"}`:       1,
		`portd_claims_total{result="no_server_ready"}`: 1,
		`portd_requests_total{code="ok",op="claim"}`:   1,
	} {
		equal(t, series, metrics[series], want)
	}
	equal(t, "all servers", metrics.Sum("portd_servers"), 7)

	f.text("DELETE", "/v1/sets/arena", "")
	eventually(t, "all servers", 5, func() float64 { return f.metrics().Sum("portd_servers") })
}

// No server here has a timer, for which its shard would tick.
func TestSettledSetsWriteNothing(t *testing.T) {
	f := serve(t, "n1")
	servers := f.warm("lobby", 2)
	f.claim(match)
	f.put("waiting", 2, `"nodeSelector":{"gpu":"yes"}`)
	f.put("too-large", 1, `"template":{"ports":[{"count":2000}]}`)
	f.awaitWarning("too-large", "no node fits")
	eventually(t, "the Pending servers with ports", 2, func() int {
		return tallyOf(f.servers("waiting", ""), func(s api.Server) string { return fmt.Sprint(len(s.Ports)) })["1"]
	})

	commits := func() float64 { return f.metrics()["portd_commit_batch_size_count"] }
	// A commit can be read before it is counted, but a controller answers only after its last one has been.
	f.findsNone(`{"sets":["waiting","too-large"]}`)
	before := commits()
	f.put("lobby", 2)
	f.scale("lobby", 2)
	f.report(servers[1], `{"state":"Ready"}`)
	f.claim(match)
	f.findsNone(`{"sets":["waiting"]}`)
	f.text("DELETE", "/v1/sets/missing", "")
	f.text("GET", "/v1/sets?wait=2s&after="+must[api.List[api.Set]](f, "GET", "/v1/sets", "").Version, "")
	equal(t, "whether commits are counted", before > 0, true)
	equal(t, "the commits", commits(), before)
}
