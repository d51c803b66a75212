// Package autoscale stores autoscalers, and runs them. Reads and writes work through any
// member. Each autoscaler runs at the leader of its set's shard.
//
// An autoscaler is a record on that shard. The leader has a worker for each, which reads the
// state of the set, lets the policy decide, and writes what has changed. The set is scaled only
// if the autoscaler's record is still as the run read it, so a late answer to a policy that has
// been replaced changes nothing.
package autoscale
