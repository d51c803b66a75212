package backup

import "github.com/portd/portd/internal/core/lease"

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
}

// Summary counts what the backup holds.
func (b *Backup) Summary() Summary {
	s := Summary{
		Manifest: b.manifest, Cluster: b.layout.ID, FeatureLevel: b.layout.FeatureLevel,
		Shards: len(b.shards), Ranges: len(lease.RangeTable(b.meta.View()).Ranges),
	}
	for _, shard := range b.shards {
		s.Nodes += shard.NodeCount()
		s.Leases += shard.LeaseCount()
		s.Sets += shard.CountRecords("set")
		s.Servers += shard.CountRecords("server")
		s.Autoscalers += shard.CountRecords("autoscaler")
		s.Services += shard.CountRecords("service")
	}
	return s
}
