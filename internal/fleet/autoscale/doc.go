// Package autoscale keeps autoscalers, and runs them.
//
// An autoscaler is a record on the shard of its set. That shard's leader has a
// worker for each, which takes a census of the set, lets the policy decide, and
// writes what has changed. The set is scaled on condition of the record as the
// run read it, so a late answer to a policy that has been replaced changes nothing.
package autoscale
