package api

import "time"

// Cluster answers GET /v1/cluster.
type Cluster struct {
	ID      string   `json:"id"`
	Members []Member `json:"members"`
	Shards  []Shard  `json:"shards"`
	// Replicas is how many members each shard should be on.
	Replicas int `json:"replicas"`
	// FeatureLevel is raised once every member supports a higher one.
	FeatureLevel int `json:"featureLevel"`
	// MaxListCapacity is the --max-list-capacity of the member that was asked, if that is over the default.
	MaxListCapacity int64 `json:"maxListCapacity,omitzero"`
	// NeedsSync is true from a restore until the whole cluster is resumed. Meanwhile only the nodes
	// that have had a complete sync, or were resumed alone, grant.
	NeedsSync bool `json:"needsSync,omitzero"`
	// NodesNeedingSync counts the known nodes that grant nothing for that reason.
	NodesNeedingSync int `json:"nodesNeedingSync,omitzero"`
	// Verify is absent until the cluster has verified itself for the first time.
	Verify *LastVerification `json:"verify,omitzero"`
}

// Member is one portd serve process.
type Member struct {
	Name        string `json:"name"`
	Address     string `json:"address"`
	PeerAddress string `json:"peerAddress"`
	// Alive says whether it has just answered the member that was asked.
	Alive   bool   `json:"alive"`
	Version string `json:"version"`
	// Leaving is true while its replicas are being moved away.
	Leaving bool `json:"leaving,omitzero"`
}

// Shard says where one Raft group is, by the names of members.
type Shard struct {
	ID int `json:"id"`
	// Leader is empty while there is none.
	Leader string `json:"leader,omitzero"`
	// Replicas are those that vote; one that is still catching up is not listed.
	Replicas []string `json:"replicas"`
}

// Verification answers GET /v1/cluster/verify.
type Verification struct {
	// OK is true if each group's replicas hash alike at one log index, and
	// every bitset equals its leases.
	OK       bool     `json:"ok"`
	Problems []string `json:"problems,omitempty"`
}

// LastVerification is the result of the verify that a cluster runs by itself.
type LastVerification struct {
	At time.Time `json:"at"`
	// OK and Problems are as in [Verification], so a replica that is down is a problem.
	OK       bool     `json:"ok"`
	Problems []string `json:"problems"`
	// Differs is true if a problem is a difference, and not just a replica that could not be checked.
	Differs bool `json:"differs,omitzero"`
}

// ResumeRequest is the body of POST /v1/cluster/resume, which may be left out.
type ResumeRequest struct {
	// Node is the one node to release. If it is absent, all are.
	Node *string `json:"node,omitzero"`
}

// ResumeResponse answers POST /v1/cluster/resume.
type ResumeResponse struct {
	// Resumed is false if the cluster, or the node, was granting already.
	Resumed bool `json:"resumed"`
}
