// Package faults tests that a cluster of real processes stays linearizable
// while its members are killed, frozen and cut off.
//
// A workload sends requests through every member and records a history, while a
// nemesis injects faults. Porcupine then looks for an order of each node's
// history that a sequential model of the API's contract allows.
//
// Beside that, visitors hold placements and leases with a TTL. Each must exist,
// with the same ports and alone on them, for as long as its answers promised.
// Once the faults are over, portd must clear away all that nobody owns or renews.
//
//	go test -v ./internal/e2e/faults -args -duration 2m -seed 7 -members 5
//
// The seed fixes the faults and each client's choices, but not their timing, so
// a failure may take several runs to repeat.
package faults
