package daemon

import (
	"runtime"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/portd/portd/internal/version"
)

// buildInfo names the build in its labels.
func buildInfo() prometheus.Collector {
	return prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name:        "portd_build_info",
		Help:        "Always 1. Its labels name the build of this member.",
		ConstLabels: prometheus.Labels{"version": version.String(), "goversion": runtime.Version()},
	}, func() float64 { return 1 })
}
