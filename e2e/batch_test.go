package e2e

import (
	"fmt"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func TestBatchOpsSucceedOrFailSingly(t *testing.T) {
	m := serve(t)
	here, there := nodeOn(0), nodeOn(1)
	static := api.Port{HostPort: 80}
	results := must(m.Batch(
		allocateOp(here, "a", static),
		allocateOp(there, "a", static),
		allocateOp(here, "b", static),
		allocateOp(here, "c", api.Port{HostPort: -1}),
		api.BatchOp{},
		api.BatchOp{Allocate: allocateOp(here, "d").Allocate, Free: freeOp(there, "a").Free},
		freeOp(here, "a"),
		allocateOp(here, "b", static),
	))(t)

	leases := must(m.Leases("node=" + here))(t)
	leases = append(leases, must(m.Leases("node="+there))(t)...)
	if len(results) != 8 || len(leases) != 2 {
		t.Fatalf("got the results %+v and the leases %+v, want 8 and 2", results, leases)
	}
	equal(t, "the op on another shard", results[1], api.BatchResult{Lease: &leases[1]})
	refused(t, results[2].Error, heldBy("a"))
	refused(t, results[3].Error, invalid("ports[0].hostPort"))
	refused(t, results[4].Error, invalid("ops[4]"))
	refused(t, results[5].Error, invalid("ops[5]"))
	equal(t, "the free of an earlier op's lease", results[6], api.BatchResult{Freed: new(true)})
	equal(t, "the op that the free made room for", results[7], api.BatchResult{Lease: &leases[0]})
}

func TestBatchKeepsFalseAndEmpty(t *testing.T) {
	m := serve(t)
	answers(t, m, "POST", "/v1/batch", `{"ops":[]}`, `{"results":[]}`)
	answers(t, m, "POST", "/v1/batch", `{"ops":[{"free":{"node":"n1","id":"a"}}]}`, `{"results":[{"freed":false}]}`)
}

func TestLargestBatchOfOneNodeIsOneCommit(t *testing.T) {
	m := serve(t)
	commits := func() float64 { return must(m.Metrics())(t).Sum("portd_commit_batch_size_count") }
	ops := make([]api.BatchOp, api.MaxBatchOps)
	var results []api.BatchResult
	// A member that has just started makes commits of its own, so the first counts may be higher.
	portdtest.Eventually(t, func() error {
		before := commits()
		for i := range ops {
			ops[i] = allocateOp(fmt.Sprint("n", before), fmt.Sprint(i), dynamic)
		}
		results = must(m.Batch(ops...))(t)
		if made := commits() - before; made != 1 {
			return fmt.Errorf("%v commits", made)
		}
		return nil
	})
	equal(t, "results", len(results), len(ops))
	for i, result := range results {
		if result.Lease == nil || result.Lease.ID != fmt.Sprint(i) || result.Lease.Ports[0].HostPort != 7000+i {
			t.Fatalf("op %d got the lease %+v and the error %v, want port %d", i, result.Lease, result.Error, 7000+i)
		}
	}
}
