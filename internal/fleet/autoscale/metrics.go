package autoscale

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// outcome is how a run ended.
type outcome string

const (
	outcomeScaled       outcome = "scaled"
	outcomeUnchanged    outcome = "unchanged"
	outcomeIdle         outcome = "idle"
	outcomeNoSet        outcome = "no_set"
	outcomePolicyFailed outcome = "policy_failed"
	outcomeError        outcome = "error"
)

var autoscalersDesc = prometheus.NewDesc("portd_autoscalers", "Autoscalers, by state.", []string{"shard", "state"}, nil)

type metrics struct {
	runs     *prometheus.CounterVec
	duration prometheus.Histogram
}

func newMetrics() *metrics {
	m := &metrics{
		runs: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "portd_autoscaler_runs_total",
			Help: "Runs of autoscalers at this member, by how they ended.",
		}, []string{"outcome"}),
		duration: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name:    "portd_autoscaler_run_duration_seconds",
			Help:    "Time that a run of an autoscaler takes, with its webhooks.",
			Buckets: prometheus.ExponentialBuckets(1e-3, 4, 8),
		}),
	}
	// A series that starts at 0 lets rate() see the first failure.
	for _, o := range []outcome{outcomeScaled, outcomeUnchanged, outcomeIdle, outcomeNoSet, outcomePolicyFailed, outcomeError} {
		m.runs.WithLabelValues(string(o))
	}
	return m
}

func (m *metrics) observe(o outcome, took time.Duration) {
	m.runs.WithLabelValues(string(o)).Inc()
	m.duration.Observe(took.Seconds())
}

// Describe implements [prometheus.Collector].
func (a *Autoscalers) Describe(descs chan<- *prometheus.Desc) {
	a.metrics.runs.Describe(descs)
	a.metrics.duration.Describe(descs)
	descs <- autoscalersDesc
}

// Collect implements [prometheus.Collector]. Only a shard's leader counts its autoscalers.
func (a *Autoscalers) Collect(out chan<- prometheus.Metric) {
	a.metrics.runs.Collect(out)
	a.metrics.duration.Collect(out)
	for group, view := range a.cluster.LedShards() {
		var able, limited, unable float64
		for stored := range kind.All(view) {
			status := stored.Value.Autoscaler.Status
			switch {
			case status.ScalingLimited:
				limited++
			case status.AbleToScale:
				able++
			default:
				unable++
			}
		}
		for state, count := range map[string]float64{"able": able, "limited": limited, "unable": unable} {
			out <- prometheus.MustNewConstMetric(autoscalersDesc, prometheus.GaugeValue, count, group.Label(), state)
		}
	}
}
