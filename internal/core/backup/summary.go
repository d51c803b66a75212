package backup

import "github.com/portd/portd/raftfsm"

// Summary describes a backup.
type Summary struct {
	Manifest
	Cluster      string `json:"cluster"`
	FeatureLevel int    `json:"featureLevel"`
	Shards       int    `json:"shards"`
	Ranges       int    `json:"ranges"`
	Nodes        int    `json:"nodes"`
	Leases       int    `json:"leases"`
	Sets         int    `json:"sets"`
	Servers      int    `json:"servers"`
	Autoscalers  int    `json:"autoscalers"`
	Services     int    `json:"services"`
	Teams        int    `json:"teams"`
}

// add counts one more shard.
func (s *Summary) add(shard raftfsm.Census) {
	s.Shards++
	s.Nodes += shard.Nodes
	s.Leases += shard.Leases
	s.Sets += shard.Records["set"]
	s.Servers += shard.Records["server"]
	s.Autoscalers += shard.Records["autoscaler"]
	s.Services += shard.Records["service"]
}
