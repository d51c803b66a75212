// Package faults tests portd's promises on clusters of real processes, while
// members are killed, frozen, cut off, upgraded and restored from a backup.
//
// Clients send requests through every member and record a history, while a
// nemesis injects faults. Some clients hang up early, and repeat elsewhere.
// Afterwards the history is judged:
//
//   - Porcupine looks for an order of each node's allocates, frees and reads
//     that a sequential model of the API allows.
//   - Each placement, service, claimed server and lease with a TTL must exist,
//     alone on its ports, for as long as its answers promised.
//   - No server may be claimed twice, and no count lost or doubled.
//   - A waiting claim must be answered in its turn, and refused only after its wait.
//   - No rollout may stop a protected server. A claim with confirmWithin must
//     expire unless it is confirmed, and only then, and not early.
//   - Followers that move between members must get each answered change once and
//     in order, and rebuild from the events the leases and servers of the cluster.
//   - Once the cluster is calm, each lease must have its owner and each owner its
//     lease, sets and autoscalers their numbers, and all replicas the same state.
//     Each rollout must have ended.
//
// One node has real agents and processes. The agents of the others are
// simulated, so that servers can come and go by the hundred.
//
// No verdict depends on speed. A round goes on until it has had the events that
// its checks need, and each check is shown to fail on a planted bug.
//
//	go test -C e2e -v -run TestFaults ./faults -args -duration 2m -seed 7 -members 5
//
// The seed fixes the faults and each client's choices, but not their timing, so
// a failure may take several runs to repeat.
package faults
