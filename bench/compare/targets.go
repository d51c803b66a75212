package main

import "slices"

var targets = slices.Concat([]target{
	{
		title:   "one member, C = 256, to the ceiling",
		figures: ratio(throughput(portd, c256), throughput(ceiling, c256)),
		bound:   atLeast, floor: 0.5, goal: 0.75,
	},
	{
		title:   "one member, C = 256, to Redis",
		figures: ratio(throughput(portd, c256), throughput(redis, c256)),
		bound:   atLeast, floor: 0.75, goal: 1.1,
	},
	{
		title:   "one member, C = 256, to etcd",
		figures: ratio(throughput(portd, c256), throughput(etcd, c256)),
		bound:   atLeast, floor: 4.5, goal: 7,
	},
	{
		title:   "one member, C = 256, 4 shards to 1",
		figures: ratio(throughput(portd, c256), throughput(portdOneShard, c256)),
		bound:   atLeast, floor: 0.85, goal: 1,
	},
	{
		title:   "one member, C = 1, to Redis",
		figures: ratio(throughput(portd, c1), throughput(redis, c1)),
		bound:   atLeast, floor: 0.7, goal: 1,
	},
	{
		title:   "99th percentile to Redis's, both at half of portd's top rate",
		figures: ratio(p99Latency(portd, paced), p99Latency(redis, paced)),
		bound:   atMost, floor: 2.5, goal: 1,
	},
	{
		title:   "three members, C = 256 spread over all, to etcd",
		figures: ratio(throughput(portdOfThree, c256), throughput(etcdOfThree, c256)),
		bound:   atLeast, floor: 3.5, goal: 6,
	},
	{
		title:   "batches of 100, C = 16, to Redis",
		figures: ratio(throughput(portd, batches), throughput(redis, batches)),
		bound:   atLeast, floor: 1, goal: 2.5,
	},
	{
		title:   "256 goroutines on a Go client with default settings, to the load",
		figures: ratio(throughput(goClient, c256), throughput(portd, c256)),
		bound:   atLeast, floor: 0.25, goal: 0.7,
	},
	{
		title:   "leases renewed a second, 100 a request, C = 16, to ops in batches",
		figures: ratio(throughput(portdWithTTLs, renewals), throughput(portd, batches)),
		bound:   atLeast, floor: 1, goal: 8,
	},
	{
		title:   "leases renewed a second, 100 a request, C = 256, to ops in batches at C = 16",
		figures: ratio(throughput(portdWithTTLs, manyRenewals), throughput(portd, batches)),
		bound:   atLeast, floor: 1, goal: 8,
	},
	{
		title:   "a bitmap claim and release",
		figures: read("Bitmap/empty", "allocs/op"), unit: allocations,
		bound: atMost, floor: 0, goal: 0,
	},
	{
		title:   "an HTTP allocate, end to end, C = 256",
		figures: read("HTTPAllocate/C=256", "allocs/op"), unit: allocations,
		bound: atMost, floor: 8, goal: 4,
	},
	{
		title:   "a bitmap claim in a range 99% full, to an empty one",
		figures: readRatio("Bitmap/99%-full", "Bitmap/empty", "ns/op"),
		bound:   atMost, floor: 3, goal: 2,
	},
	{
		title:   "live heap a one-port lease",
		figures: heapOf(plainLeases), unit: inBytes,
		bound: atMost, floor: 170, goal: 120,
	},
	{
		title:   "live heap a one-port lease with a TTL",
		figures: heapOf(leasesWithTTLs), unit: inBytes,
		bound: atMost, floor: 300, goal: 160,
	},
	{
		title:   "live heap a node with one lease",
		figures: heapOf(loneLeases), unit: inBytes,
		bound: atMost, floor: 1900, goal: 600,
	},
	{
		title:   "throughput at the larger size, to the smaller",
		figures: atScale(func(small, large *size) series { return large.rates.over(small.rates) }),
		bound:   atLeast, floor: 0.7, goal: 0.9,
	},
	{
		title:   "restart at the larger size, until ready",
		figures: atScale(func(_, large *size) series { return large.restarts }), unit: seconds,
		bound: atMost, floor: 15, goal: 4,
	},
	{
		title:   "writes resume after a leader is killed, median",
		figures: findings.outageSeconds, unit: seconds,
		bound: atMost, floor: 0.9, goal: 0.5,
	},
	{
		title:   "an idle cluster of three, share of one core",
		figures: func(f findings) series { return f.idle }, unit: percent,
		bound: atMost, floor: 3, goal: 1.5,
	},
	{
		title:   "placements a second on 5,000 nodes, to 500, `Packed`",
		figures: readRatio("Placement/Packed/nodes=5000", "Placement/Packed/nodes=500", "ops/s"),
		bound:   atLeast, floor: 0.5, goal: 0.9,
	},
	{
		title:   "placements a second on 5,000 nodes, to 500, `Distributed`",
		figures: readRatio("Placement/Distributed/nodes=5000", "Placement/Distributed/nodes=500", "ops/s"),
		bound:   atLeast, floor: 0.5, goal: 0.9,
	},
	{
		title:   "claims a second on a set of 10,000, to allocates, `Packed`",
		figures: read("Claims/Packed", "claims/allocate"),
		bound:   atLeast, floor: 0.5, goal: 0.8,
	},
	{
		title:   "claims a second on a set of 10,000, to allocates, `Distributed`",
		figures: read("Claims/Distributed", "claims/allocate"),
		bound:   atLeast, floor: 0.5, goal: 0.8,
	},
	{
		title:   "claims through the allocator's gRPC, to `/v1/claim`",
		figures: read("Allocator", "allocations/claim"),
		bound:   atLeast, floor: 0.35, goal: 0.7,
	},
	{
		title:   "from sending a claim until the game's SDK watch fires, to a lone allocate",
		figures: read("SDKWatch", "claim/allocate"),
		bound:   atMost, floor: 20, goal: 5,
	},
}, historyTargets, fleetTargets())
