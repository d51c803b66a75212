package auth

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

var (
	reloadOKDesc = prometheus.NewDesc("portd_reload_ok",
		"0 if the last reload found a bad token file or certificate, and kept the one before. Else 1.", nil, nil)
	expiryDesc = prometheus.NewDesc("portd_certificate_expiry_timestamp_seconds",
		"When a certificate in use expires, as Unix time, by the flag that names its file.", []string{"flag"}, nil)
)

// Describe implements [prometheus.Collector].
func (*Secrets) Describe(descs chan<- *prometheus.Desc) {
	descs <- reloadOKDesc
	descs <- expiryDesc
}

// Collect implements [prometheus.Collector].
func (s *Secrets) Collect(out chan<- prometheus.Metric) {
	ok := 1.0
	if s.reloadFailed.Load() {
		ok = 0
	}
	out <- prometheus.MustNewConstMetric(reloadOKDesc, prometheus.GaugeValue, ok)

	expires := func(flag string, at time.Time) {
		out <- prometheus.MustNewConstMetric(expiryDesc, prometheus.GaugeValue, float64(at.Unix()), flag)
	}
	if pair := s.api.Load(); pair != nil {
		expires("tls-cert", expiryOf(pair))
	}
	if config := s.cluster.Load(); config != nil {
		expires("cluster-cert", expiryOf(&config.Certificates[0]))
	}
	if clients := s.allocatorClients.Load(); clients != nil {
		expires("allocator-client-ca", clients.firstExpiry)
	}
}
