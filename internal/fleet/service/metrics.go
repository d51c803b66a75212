package service

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/portd/portd/api"
)

var (
	servicesDesc = prometheus.NewDesc("portd_services", "Services, by type.", []string{"shard", "type"}, nil)
	waitingDesc  = prometheus.NewDesc("portd_services_without_ingress", "LoadBalancer services that no balancer has given an ingress.", []string{"shard"}, nil)
)

// Describe implements [prometheus.Collector].
func (*Services) Describe(descs chan<- *prometheus.Desc) {
	descs <- servicesDesc
	descs <- waitingDesc
}

// Collect implements [prometheus.Collector]. Only a shard's leader reports it.
func (s *Services) Collect(out chan<- prometheus.Metric) {
	for group, view := range s.cluster.LedShards() {
		byType, waiting := map[api.ServiceType]float64{api.NodePort: 0, api.LoadBalancer: 0, api.ClusterIP: 0}, 0.0
		for stored := range kind.All(view) {
			r := &stored.Value
			if byType[r.Spec.Type]++; r.Spec.Type == api.LoadBalancer && !r.Deleting && len(r.Ingress) == 0 {
				waiting++
			}
		}
		for serviceType, count := range byType {
			out <- prometheus.MustNewConstMetric(servicesDesc, prometheus.GaugeValue, count, group.Label(), string(serviceType))
		}
		out <- prometheus.MustNewConstMetric(waitingDesc, prometheus.GaugeValue, waiting, group.Label())
	}
}
