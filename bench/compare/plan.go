package main

import (
	"context"

	"github.com/portd/portd/internal/cli/bench/load"
)

// The peers hand out the ports of portd's default range.
const (
	firstPort = 7000
	rangeSize = 1001
)

// A workload is one shape of the load.
type workload struct {
	name  string
	title string
	conns int
	batch int
	// renew, if set, is how many leases a request renews, in place of the churn.
	renew int
	// shareOfTop, if set, paces the load at that share of portd's rate at C = 256 in the round.
	shareOfTop float64
}

func (w *workload) String() string { return w.name }

var (
	c1           = &workload{name: "c1", title: "C = 1", conns: 1}
	c64          = &workload{name: "c64", title: "C = 64", conns: 64}
	c256         = &workload{name: "c256", title: "C = 256", conns: 256}
	batches      = &workload{name: "batch", title: "batches of 100, C = 16", conns: 16, batch: 100}
	renewals     = &workload{name: "renew", title: "renewals, 100 a request, C = 16", conns: 16, renew: leasesPerNode}
	manyRenewals = &workload{name: "renew256", title: "renewals, 100 a request, C = 256", conns: 256, renew: leasesPerNode}
	paced        = &workload{name: "paced", title: "half of portd's top rate, C = 256", conns: 256, shareOfTop: 0.5}

	// allWorkloads is in running order: paced follows the load that sets its rate.
	allWorkloads = []*workload{c1, c64, c256, paced, batches, renewals, manyRenewals}
)

// A system is an allocator to measure.
type system struct {
	name      string
	title     string
	workloads []*workload
	// start launches the system's processes in the lab, and returns once they serve.
	start func(context.Context, *lab) (deployment, error)
}

func (s *system) String() string { return s.name }

// A deployment is a running system.
type deployment struct {
	version string
	locate  locator
	dial    func(ctx context.Context, addr string, t tuning) (load.Conn, error)
	canned  bool // every answer grants the same port
	// cannotYield says that a client library does the reads and writes, so dial ignores that tuning.
	cannotYield bool
	// isTransient, if set, recognizes the errors of an election.
	isTransient func(error) bool
	// snapshots, if set, returns the names of its present snapshots.
	snapshots func() []string
}

// repeating returns the deployment with connections that outlast an election.
func (d deployment) repeating() deployment {
	dial := d.dial
	d.dial = func(ctx context.Context, addr string, t tuning) (load.Conn, error) {
		conn, err := dial(ctx, addr, t)
		return load.Repeating(conn, d.isTransient), err
	}
	return d
}

// A locator returns the members to spread connections over. It is asked before
// each run, since a leader can move.
type locator func(context.Context) (addrs []string, err error)

func fixedAddrs(addrs ...string) locator {
	return func(context.Context) ([]string, error) { return addrs, nil }
}

// The names of a cluster's members.
var (
	oneName    = []string{"a"}
	threeNames = []string{"a", "b", "c"}
)

var (
	ceiling = &system{
		name: "ceiling", title: "ceiling", start: startCeiling,
		workloads: []*workload{c1, c64, c256},
	}
	redis = &system{
		name: "redis", title: "Redis", start: startRedis,
		workloads: []*workload{c1, c64, c256, paced, batches},
	}
	etcd = &system{
		name: "etcd", title: "etcd, one member", start: etcdOf(oneName),
		workloads: []*workload{c1, c64, c256},
	}
	portd = &system{
		name: "portd", title: "portd, one member", start: portdWith(),
		workloads: []*workload{c1, c64, c256, paced, batches},
	}
	portdOneShard = &system{
		name: "portd-1shard", title: "portd, one member, `--shards 1`", start: portdWith("--shards", "1"),
		workloads: []*workload{c256},
	}
	goClient = &system{
		name: "portd-client", title: "portd, one member, through the Go client", start: startPortdWithClient,
		workloads: []*workload{c1, c256},
	}
	portdWithTTLs = &system{
		name: "portd-ttl", title: "portd, one member, 100,000 leases with TTLs", start: startPortdWithTTLs,
		workloads: []*workload{renewals, manyRenewals},
	}
	etcdOfThree = &system{
		name: "etcd-3", title: "etcd, three members", start: etcdOf(threeNames),
		workloads: []*workload{c1, c256},
	}
	portdOfThree = &system{
		name: "portd-3", title: "portd, three members", start: startPortdOfThree,
		workloads: []*workload{c1, c256},
	}

	allSystems = []*system{ceiling, redis, etcd, portd, portdOneShard, goClient, portdWithTTLs, etcdOfThree, portdOfThree}
)
