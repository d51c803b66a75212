package lease

import "github.com/prometheus/client_golang/prometheus"

var (
	leasesDesc = prometheus.NewDesc("portd_leases",
		"Leases held.", []string{"shard"}, nil)
	nodesDesc = prometheus.NewDesc("portd_nodes",
		"Nodes known, by state.", []string{"shard", "state"}, nil)
	portsUsedDesc = prometheus.NewDesc("portd_ports_used",
		"Port numbers of the range that are held, summed over the nodes.", []string{"shard", "range"}, nil)
	fullestDesc = prometheus.NewDesc("portd_range_fullest_node_ratio",
		"Share of the range that is held on the fullest node.", []string{"shard", "range"}, nil)
)

// Describe implements [prometheus.Collector].
func (*Leases) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{leasesDesc, nodesDesc, portsUsedDesc, fullestDesc} {
		descs <- desc
	}
}

// Collect implements [prometheus.Collector]. Only a shard's leader reports it,
// so that a sum over the members counts each shard once.
func (l *Leases) Collect(out chan<- prometheus.Metric) {
	for group, view := range l.cluster.LedShards() {
		gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
			out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, append([]string{group.Label()}, labels...)...)
		}
		gauge(leasesDesc, float64(view.LeaseCount()))
		// A node that only an allocate created is not ready.
		gauge(nodesDesc, float64(view.NodeCount()), "not_ready")
		for _, usage := range view.Usage() {
			gauge(portsUsedDesc, float64(usage.Used), usage.Range)
			gauge(fullestDesc, usage.Fullest, usage.Range)
		}
	}
}
