// Package bench measures the way of an allocate, layer by layer: the bitset,
// apply, a shard's commit, and HTTP end to end. It also measures placements,
// sets, claims and the balancer, what tokens and TLS cost, what waiters and
// mass expiry cost other requests, and the costliest requests of their size.
//
//	go test -run '^$' -bench . ./bench
//
// -short leaves out the larger cases. The comparison with other systems is the
// program in the directory compare.
package bench
