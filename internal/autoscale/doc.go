// Package autoscale keeps autoscalers, and runs them.
//
// An autoscaler is a record on the shard of its set. That shard's leader has a
// worker for each, which takes a census of the set, lets the policy decide, and
// writes what has changed. Every write is conditional on the record as the run
// read it, so nothing lands from a policy that has since been replaced.
package autoscale
