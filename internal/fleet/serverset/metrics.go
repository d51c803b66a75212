package serverset

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/portd/portd/api"
)

// The results of a claim, as labels.
const claimMet, claimUnmet, claimFailed = "allocated", string(api.ErrNoServerReady), "error"

var (
	serversDesc    = prometheus.NewDesc("portd_servers", "Servers of the set, by state.", []string{"set", "state"}, nil)
	replicasDesc   = prometheus.NewDesc("portd_set_replicas", "Servers that the set is to have.", []string{"set"}, nil)
	updatedDesc    = prometheus.NewDesc("portd_set_updated_replicas", "Servers of the set's revision.", []string{"set"}, nil)
	rolledBackDesc = prometheus.NewDesc("portd_set_rolled_back", "1 from an automatic rollback until the next change of template, else 0.", []string{"set"}, nil)
	waitingDesc    = prometheus.NewDesc("portd_claim_waiters", "Claims that wait for a server at this leader, counted once for each of their sets.", nil, nil)
	conditionDesc  = prometheus.NewDesc("portd_set_condition", "1 for each warning that holds for the set.", []string{"set", "reason"}, nil)
)

func newClaimCounter() *prometheus.CounterVec {
	claims := prometheus.NewCounterVec(prometheus.CounterOpts{Name: "portd_claims_total", Help: "Claims that this member took, by result."}, []string{"result"})
	for _, result := range []string{claimMet, claimUnmet, claimFailed} {
		claims.WithLabelValues(result)
	}
	return claims
}

func newEndingCounter() *prometheus.CounterVec {
	return prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "portd_servers_ended_total", Help: "Servers that ended while this member led their set's shard, by reason.",
	}, []string{"set", "reason"})
}

// Describe implements [prometheus.Collector].
func (s *Sets) Describe(descs chan<- *prometheus.Desc) {
	s.claims.Describe(descs)
	s.controllers.endings.Describe(descs)
	descs <- waitingDesc
	descs <- serversDesc
	descs <- conditionDesc
	descs <- replicasDesc
	descs <- updatedDesc
	descs <- rolledBackDesc
}

// Collect implements [prometheus.Collector]. Only a set's leader reports it.
func (s *Sets) Collect(out chan<- prometheus.Metric) {
	s.claims.Collect(out)
	s.controllers.endings.Collect(out)
	out <- prometheus.MustNewConstMetric(waitingDesc, prometheus.GaugeValue, float64(s.controllers.waiting.Load()))
	for _, view := range s.cluster.LedShards() {
		for stored := range setKind.All(view) {
			set := &stored.Value
			out <- prometheus.MustNewConstMetric(replicasDesc, prometheus.GaugeValue, float64(set.wanted()), set.Name)
			out <- prometheus.MustNewConstMetric(updatedDesc, prometheus.GaugeValue, float64(set.Status.UpdatedReplicas), set.Name)
			out <- prometheus.MustNewConstMetric(rolledBackDesc, prometheus.GaugeValue, float64(min(set.RolledBackFrom, 1)), set.Name)
			for _, condition := range set.Status.Conditions {
				out <- prometheus.MustNewConstMetric(conditionDesc, prometheus.GaugeValue, 1, set.Name, string(condition.Reason))
			}
			for _, state := range api.ServerStates() {
				out <- prometheus.MustNewConstMetric(serversDesc, prometheus.GaugeValue, float64(set.States[state]), set.Name, string(state))
			}
		}
	}
}
