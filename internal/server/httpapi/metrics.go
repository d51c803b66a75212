package httpapi

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/portd/portd/api"
)

// maxScrapes bounds concurrent scrapes, each of which reads every node's bitsets.
const maxScrapes = 16

type metrics struct {
	requests *prometheus.CounterVec
	duration *prometheus.HistogramVec
}

func newMetrics(registry prometheus.Registerer) *metrics {
	m := &metrics{
		requests: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "portd_requests_total",
			Help: `Requests answered, by operation and by error code, which is "ok" for a success.`,
		}, []string{"op", "code"}),
		duration: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "portd_request_duration_seconds",
			Help:    "Time from having read a request to having its answer.",
			Buckets: prometheus.ExponentialBuckets(250e-6, 2, 16),
		}, []string{"op"}),
	}
	registry.MustRegister(m.requests, m.duration)
	m.requests.WithLabelValues("allocate", string(api.ErrRangeExhausted)) // at 0, so that its first rise shows as one
	return m
}

// opMetrics holds an operation's series, looked up in advance because a lookup hashes and locks.
type opMetrics struct {
	ok       prometheus.Counter
	failed   *prometheus.CounterVec
	duration prometheus.Observer
}

func (m *metrics) forOp(op string) opMetrics {
	return opMetrics{
		ok:       m.requests.WithLabelValues(op, "ok"),
		failed:   m.requests.MustCurryWith(prometheus.Labels{"op": op}),
		duration: m.duration.WithLabelValues(op),
	}
}

func (m opMetrics) observe(failure *api.Error, took time.Duration) {
	if failure == nil {
		m.ok.Inc()
	} else {
		m.failed.WithLabelValues(string(failure.Code)).Inc()
	}
	m.duration.Observe(took.Seconds())
}

func scrape(registry prometheus.Gatherer) handler {
	return adapt(promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes}))
}
