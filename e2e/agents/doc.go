// Package agents tests, against the real binary, what an agent relies on:
// timers, waits, watches, sync, nodes and placements.
//
// A busy machine may stall a process or depose a leader at any moment. So these
// tests repeat a request that gets 503 or 504, and bound a timer only from below.
package agents
