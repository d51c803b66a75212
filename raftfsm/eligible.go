package raftfsm

import (
	"github.com/cespare/xxhash/v2"

	"github.com/portd/portd/api"
)

// EligibleDigest is a hash of the names and addresses of the nodes that take the
// traffic of services, for each traffic policy. It does not depend on their
// order, and the digests of several shards combine by XOR.
type EligibleDigest struct {
	Cluster uint64 `json:"cluster"`
	Local   uint64 `json:"local"`
}

// Toggle adds a node to the digest, or takes out one that was added with the same standing.
func (d *EligibleDigest) Toggle(node api.Standing) {
	text := node.Node + " " + node.Address
	if node.Team != "" {
		text += " for " + node.TeamNames
	}
	hash := xxhash.Sum64String(text)
	if node.Eligible(api.TrafficCluster) {
		d.Cluster ^= hash
	}
	if node.Eligible(api.TrafficLocal) {
		d.Local ^= hash
		// Whether such a node is a backend for Cluster depends on how many of them there are.
		if node.Lapsed && !node.MarkedNotReady {
			d.Cluster ^= xxhash.Sum64String(text + " lapsed")
		}
	}
}

// For returns the digest of one policy.
func (d *EligibleDigest) For(policy api.TrafficPolicy) uint64 {
	if policy == api.TrafficLocal {
		return d.Local
	}
	return d.Cluster
}

// EligibleDigest returns the digest of all that [View.Standings] yields. It takes constant time.
func (v *View) EligibleDigest() EligibleDigest { return v.eligible }
