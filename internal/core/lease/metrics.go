package lease

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/portd/portd/raftfsm"
)

var (
	waitersDesc = prometheus.NewDesc("portd_waiters",
		"Allocates that wait for ports, in the shards that this member leads.", nil, nil)
	leasesDesc = prometheus.NewDesc("portd_leases",
		"Leases held.", []string{"shard"}, nil)
	nodesDesc = prometheus.NewDesc("portd_nodes",
		"Nodes known, by state.", []string{"shard", "state"}, nil)
	portsUsedDesc = prometheus.NewDesc("portd_ports_used",
		"Port numbers of the range that are held, summed over the nodes.", []string{"shard", "range"}, nil)
	fullestDesc = prometheus.NewDesc("portd_range_fullest_node_ratio",
		"Share of the range that is held, cooling or busy on the fullest node, leaving out its reserved ports.", []string{"shard", "range"}, nil)
)

// Describe implements [prometheus.Collector].
func (*Leases) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{waitersDesc, leasesDesc, nodesDesc, portsUsedDesc, fullestDesc} {
		descs <- desc
	}
}

// Collect implements [prometheus.Collector]. Only a shard's leader reports it,
// so that a sum over the members counts each shard once.
func (l *Leases) Collect(out chan<- prometheus.Metric) {
	out <- prometheus.MustNewConstMetric(waitersDesc, prometheus.GaugeValue, float64(l.waitLists.waiting.Load()))
	for group, view := range l.cluster.LedShards() {
		gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
			out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, append([]string{group.Label()}, labels...)...)
		}
		gauge(leasesDesc, float64(view.LeaseCount()))
		for i, count := range view.CountNodes() {
			gauge(nodesDesc, float64(count), string(raftfsm.NodeStates[i]))
		}
		for _, usage := range view.Usage() {
			gauge(portsUsedDesc, float64(usage.Used), usage.Range)
			gauge(fullestDesc, usage.Fullest, usage.Range)
		}
	}
}
