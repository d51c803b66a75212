package cluster

import (
	"slices"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/portd/portd/api"
)

var (
	shardLeaderDesc = prometheus.NewDesc("portd_shard_leader",
		"1 if this member leads the shard, else 0.", []string{"shard"}, nil)
	metaLeaderDesc = prometheus.NewDesc("portd_meta_leader",
		"1 if this member leads the meta group, else 0.", nil, nil)
)

// slowCommit is the threshold, in seconds, of the alert PortdSlowCommits. A histogram can count
// the commits above it only if it is the bound of a bucket.
const slowCommit = 0.1

func commitBuckets() []float64 {
	buckets := append(prometheus.ExponentialBuckets(125e-6, 2, 16), slowCommit)
	slices.Sort(buckets)
	return buckets
}

type metrics struct {
	commitDuration, commitBatchSize prometheus.Histogram
	controllerFailures              *prometheus.CounterVec
	endedLeases                     *prometheus.CounterVec
}

func newMetrics() *metrics {
	return &metrics{
		commitDuration: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name:    "portd_commit_duration_seconds",
			Help:    "Time from proposing a log entry until it is on disk on a quorum and applied.",
			Buckets: commitBuckets(),
		}),
		commitBatchSize: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name:    "portd_commit_batch_size",
			Help:    "Operations in a log entry.",
			Buckets: prometheus.ExponentialBuckets(1, 2, 14),
		}),
		endedLeases: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "portd_leases_ended_total",
			Help: "Leases that have ended while this member led their shard.",
		}, []string{"shard", "reason"}),
		controllerFailures: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "portd_controller_failures_total",
			Help: "Times that a controller of this member has failed and started over.",
		}, []string{"controller"}),
	}
}

func (m *metrics) observeCommit(commands int, took time.Duration) {
	m.commitDuration.Observe(took.Seconds())
	m.commitBatchSize.Observe(float64(commands))
}

// endedLeaseCounter returns what counts the ended leases of a group. Only the leader counts, so that a sum over members is right.
func (c *Cluster) endedLeaseCounter(group Group) func(api.LeaseReason) {
	if group == Meta {
		return nil
	}
	reasons := api.LeaseReasons()
	var counters []prometheus.Counter
	for _, reason := range reasons {
		counters = append(counters, c.metrics.endedLeases.WithLabelValues(group.Label(), string(reason)))
	}
	return func(reason api.LeaseReason) {
		if replica := c.Replica(group); replica != nil && replica.Leading() {
			counters[slices.Index(reasons, reason)].Inc()
		}
	}
}

// ControllerFailures returns the count of the named controller's failures.
func (c *Cluster) ControllerFailures(controller string) prometheus.Counter {
	return c.metrics.controllerFailures.WithLabelValues(controller)
}

// Label returns a shard's value for the metric label "shard".
func (g Group) Label() string { return strconv.Itoa(int(g)) }

// Describe implements [prometheus.Collector].
func (c *Cluster) Describe(descs chan<- *prometheus.Desc) { prometheus.DescribeByCollect(c, descs) }

// Collect implements [prometheus.Collector].
func (c *Cluster) Collect(out chan<- prometheus.Metric) {
	c.metrics.commitDuration.Collect(out)
	c.metrics.commitBatchSize.Collect(out)
	c.metrics.controllerFailures.Collect(out)
	c.metrics.endedLeases.Collect(out)
	out <- prometheus.MustNewConstMetric(metaLeaderDesc, prometheus.GaugeValue, c.leaderGauge(Meta))
	for _, group := range c.Shards() {
		out <- prometheus.MustNewConstMetric(shardLeaderDesc, prometheus.GaugeValue, c.leaderGauge(group), group.Label())
	}
}

func (c *Cluster) leaderGauge(group Group) float64 {
	if replica := c.Replica(group); replica != nil && replica.Leading() {
		return 1
	}
	return 0
}
