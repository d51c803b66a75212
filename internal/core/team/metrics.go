package team

import (
	"errors"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
)

var (
	portsDesc = prometheus.NewDesc("portd_team_ports",
		"Ports that count against the team's maxPorts, in the shards that this member leads.", []string{"team"}, nil)
	maxPortsDesc = prometheus.NewDesc("portd_team_max_ports",
		"The team's maxPorts. Only the meta group's leader reports it.", []string{"team"}, nil)
)

func newRefusalCounter() *prometheus.CounterVec {
	return prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "portd_team_quota_refusals_total",
		Help: "Allocates, adoptions and changes to services that were refused with quota_exceeded.",
	}, []string{"team"})
}

// CountRefusal counts the outcome of a team's request, if that is an [api.ErrQuotaExceeded].
func (t *Teams) CountRefusal(team string, err error) {
	if errors.Is(err, api.ErrQuotaExceeded) {
		t.refusals.WithLabelValues(team).Inc()
	}
}

// Describe implements [prometheus.Collector].
func (t *Teams) Describe(descs chan<- *prometheus.Desc) {
	descs <- portsDesc
	descs <- maxPortsDesc
	t.refusals.Describe(descs)
}

// Collect implements [prometheus.Collector]. Only leaders report the gauges, so that a sum over the members is right.
func (t *Teams) Collect(out chan<- prometheus.Metric) {
	held := map[string]int{}
	for _, view := range t.cluster.LedShards() {
		for team, status := range view.TeamStatuses() {
			held[team] += status.Ports
		}
	}
	for team, ports := range held {
		out <- prometheus.MustNewConstMetric(portsDesc, prometheus.GaugeValue, float64(ports), team)
	}
	meta, local := t.cluster.Replica(cluster.Meta), t.Local()
	for team := range local.TeamStatuses() {
		t.refusals.WithLabelValues(team) // so that it starts at 0
		if meta != nil && meta.Leading() {
			out <- prometheus.MustNewConstMetric(maxPortsDesc, prometheus.GaugeValue, float64(*local.Team(team).MaxPorts), team)
		}
	}
	t.refusals.Collect(out)
}
