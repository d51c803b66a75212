package api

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
	// NeedsSync is true from a restore until the cluster is resumed.
	NeedsSync bool `json:"needsSync,omitzero"`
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

// ResumeResponse answers POST /v1/cluster/resume.
type ResumeResponse struct {
	// Resumed is false if the cluster was granting already.
	Resumed bool `json:"resumed"`
}
