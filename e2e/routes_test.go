package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func TestUnknownRoutesAndMethods(t *testing.T) {
	m := serve(t)
	for _, path := range []string{"/v1", "/v2/leases", "/v1/leases/", "/V1/leases", "/v1/ranges/a/b", "/v1/nodes/n1/ports"} {
		refused(t, must(m.Send("GET", path, ""))(t).Err(), api.Error{Code: api.ErrNotFound, Message: path})
	}
	for _, test := range []struct{ method, path, allow string }{
		{"GET", "/v1/allocate", "POST"},
		{"OPTIONS", "/v1/free", "POST"},
		{"DELETE", "/v1/leases", "GET, HEAD"},
		{"POST", "/v1/ranges/default", "DELETE, GET, HEAD, PATCH, PUT"},
	} {
		response := must(m.Send(test.method, test.path, ""))(t)
		refused(t, response.Err(), api.Error{Code: api.ErrMethodNotAllowed, Message: test.allow})
		equal(t, "Allow of "+test.path, response.Header.Get("Allow"), test.allow)
	}
}

func TestHealth(t *testing.T) {
	m := serve(t)
	for _, path := range []string{"/livez", "/readyz", "/readyz?verbose"} {
		answers(t, m, "GET", path, "", `{"ok":true}`)
		answers(t, m, "HEAD", path, "", "")
	}
}

func TestMetrics(t *testing.T) {
	m := serve(t, "--shards", "2", "--range", "default=10-19")
	// With two shards, these hash to 0, 0 and 1.
	fuller, emptier, other := nodeOn(0), nodeOn(2), nodeOn(1)
	must(m.Allocate(fuller, "secret", api.Port{Count: 4, Protocol: api.TCPUDP}))(t)
	must(m.Batch(allocateOp(emptier, "a", dynamic, api.Port{HostPort: 80}), allocateOp(emptier, "b"), allocateOp(other, "a", dynamic),
		allocateOp(fuller, "large", api.Port{Count: 7}), api.BatchOp{Free: &api.FreeRequest{Node: fuller, ID: "none"}}, api.BatchOp{}))(t)
	must(m.Free(other, "a"))(t)
	refused(t, errorOf(m.Allocate(fuller, "b", api.Port{HostPort: 10})), heldBy("secret"))
	refused(t, errorOf(m.Allocate(fuller, "")), invalid("id"))
	must(m.Send("GET", "/secret", ""))(t)

	metrics := must(m.Metrics())(t)
	for series, want := range (portdtest.Metrics{
		`portd_requests_total{code="ok",op="allocate"}`:               1,
		`portd_requests_total{code="port_conflict",op="allocate"}`:    1,
		`portd_requests_total{code="invalid",op="allocate"}`:          1,
		`portd_requests_total{code="ok",op="batch"}`:                  1,
		`portd_batch_ops_total{code="ok",op="allocate"}`:              3,
		`portd_batch_ops_total{code="range_exhausted",op="allocate"}`: 1,
		`portd_batch_ops_total{code="ok",op="free"}`:                  1,
		`portd_batch_ops_total{code="invalid",op="unknown"}`:          1,
		`portd_requests_total{code="ok",op="free"}`:                   1,
		`portd_requests_total{code="not_found",op="unknown"}`:         1,
		`portd_request_duration_seconds_count{op="allocate"}`:         3,
		`portd_leases{shard="0"}`:                                     3,
		`portd_leases{shard="1"}`:                                     0,
		`portd_ports_used{range="default",shard="0"}`:                 5,
		`portd_ports_used{range="default",shard="1"}`:                 0,
		`portd_ports_used{range="services",shard="0"}`:                0,
		`portd_range_fullest_node_ratio{range="default",shard="0"}`:   0.4,
		`portd_nodes{shard="0",state="not_ready"}`:                    2,
		`portd_shard_leader{shard="0"}`:                               1,
		`portd_shard_leader{shard="1"}`:                               1,
	}) {
		if got, ok := metrics[series]; !ok || got != want {
			t.Errorf("%s is %v (present: %t), want %v", series, got, ok, want)
		}
	}
	for series := range metrics {
		if strings.Contains(series, "secret") || strings.Contains(series, fuller) {
			t.Errorf("%s has a label that clients choose", series)
		}
	}
}

// These metrics also count what a member commits unasked: its controllers' fences
// after a start, and ticks. So the rise is never less than the requests explain,
// and is exact in a period without such commits.
func TestMetricsCountCommits(t *testing.T) {
	m := serve(t, "--shards", "1")
	const commits, operations = 2, 3
	portdtest.Eventually(t, func() error {
		before := must(m.Metrics())(t)
		must(m.Batch(allocateOp("n1", "a"), allocateOp("n1", "b")))(t)
		must(m.Free("n1", "a"))(t)
		after := must(m.Metrics())(t)

		rise := func(series string) float64 { return after[series] - before[series] }
		gotCommits, gotOperations := rise("portd_commit_duration_seconds_count"), rise("portd_commit_batch_size_sum")
		if gotCommits == commits && gotOperations == operations {
			return nil
		}
		err := fmt.Errorf("counted %v commits of %v operations, want %d of %d", gotCommits, gotOperations, commits, operations)
		if gotCommits < commits || gotOperations < operations {
			t.Fatal(err)
		}
		return err
	})
}
