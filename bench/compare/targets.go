package main

var targets = append([]target{
	{
		title:   "one member, C = 256, to the ceiling",
		figures: ratio(throughput(portd, c256), throughput(ceiling, c256)),
		bound:   atLeast, floor: 0.35, goal: 0.6,
	},
	{
		title:   "one member, C = 256, to Redis",
		figures: ratio(throughput(portd, c256), throughput(redis, c256)),
		bound:   atLeast, floor: 0.45, goal: 1,
	},
	{
		title:   "one member, C = 256, to etcd",
		figures: ratio(throughput(portd, c256), throughput(etcd, c256)),
		bound:   atLeast, floor: 2, goal: 3.5,
	},
	{
		title:   "one member, C = 256, 4 shards to 1",
		figures: ratio(throughput(portd, c256), throughput(portdOneShard, c256)),
		bound:   atLeast, floor: 0.75, goal: 0.95,
	},
	{
		title:   "one member, C = 1, to etcd",
		figures: ratio(throughput(portd, c1), throughput(etcd, c1)),
		bound:   atLeast, floor: 0.6, goal: 1,
	},
	{
		title:   "three members, C = 256 spread over all, to etcd",
		figures: ratio(throughput(portdOfThree, c256), throughput(etcdOfThree, c256)),
		bound:   atLeast, floor: 2, goal: 4,
	},
	{
		title:   "batches of 100, C = 16, to the ceiling's requests",
		figures: ratio(throughput(portd, batches), throughput(ceiling, c16)),
		bound:   atLeast, floor: 1.5, goal: 4,
	},
	{
		title:   "99th percentile to median latency, at half the top rate",
		figures: ratio(sustainedP99Latency(portd, paced), medianLatency(portd, paced)),
		bound:   atMost, floor: 10, goal: 4,
	},
	{
		title:   "a bitmap claim and release",
		figures: read("Bitmap/empty", "allocs/op"), unit: allocations,
		bound: atMost, floor: 0, goal: 0,
	},
	{
		title:   "an HTTP allocate, end to end, C = 256",
		figures: read("HTTPAllocate/C=256", "allocs/op"), unit: allocations,
		bound: atMost, floor: 25, goal: 8,
	},
	{
		title:   "a bitmap claim in a range 99% full, to an empty one",
		figures: readRatio("Bitmap/99%-full", "Bitmap/empty", "ns/op"),
		bound:   atMost, floor: 3, goal: 2,
	},
	{
		title:   "live heap a one-port lease, at the larger size",
		figures: atScale(heapPerLease), unit: inBytes,
		bound: atMost, floor: 400, goal: 200,
	},
	{
		title:   "throughput at that size, to the smaller",
		figures: atScale(func(small, large *size) series { return large.rates.over(small.rates) }),
		bound:   atLeast, floor: 0.7, goal: 0.9,
	},
	{
		title:   "restart at that size, until ready",
		figures: atScale(func(_, large *size) series { return large.restarts }), unit: seconds,
		bound: atMost, floor: 6, goal: 2,
	},
	{
		title:   "writes resume after a leader is killed, median",
		figures: findings.outageSeconds, unit: seconds,
		bound: atMost, floor: 2, goal: 0.8,
	},
	{
		title:   "an idle cluster of three, share of one core",
		figures: func(f findings) series { return f.idle }, unit: percent,
		bound: atMost, floor: 10, goal: 3,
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
		bound:   atLeast, floor: 0.2, goal: 0.5,
	},
	{
		title:   "claims a second on a set of 10,000, to allocates, `Distributed`",
		figures: read("Claims/Distributed", "claims/allocate"),
		bound:   atLeast, floor: 0.2, goal: 0.5,
	},
}, fleetTargets()...)
