package member

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/portd/portd/internal/core/cluster"
)

var (
	peersDesc = prometheus.NewDesc("portd_peers",
		"Other members of the cluster.", nil, nil)
	peersReachableDesc = prometheus.NewDesc("portd_peers_reachable",
		"Other members that answered this member's last probe.", nil, nil)
	needingSyncDesc = prometheus.NewDesc("portd_nodes_needing_sync",
		"Known nodes that grant nothing, as they have had no complete sync since a restore.", []string{"shard"}, nil)
	needsResumeDesc = prometheus.NewDesc("portd_shard_needs_resume",
		"1 from a restore until the cluster is resumed. Until then a new node grants nothing without a complete sync.", []string{"shard"}, nil)
	preferredLeaderDesc = prometheus.NewDesc("portd_shard_leader_preferred",
		"1 if the shard is led by the member that should lead it, for leaders to be spread evenly.", []string{"shard"}, nil)
	membersDesc = prometheus.NewDesc("portd_members",
		"Members, by whether they answer the meta group's leader.", []string{"state"}, nil)
	replicasShortDesc = prometheus.NewDesc("portd_shard_replicas_short",
		"Live replicas that the shard lacks. It should have --replicas, or one on each member if those are fewer.", []string{"shard"}, nil)
	verifyOKDesc = prometheus.NewDesc("portd_verify_ok",
		"0 if the last verify found a difference, else 1. A replica that is down is no difference.", nil, nil)
	verifyUncheckedDesc = prometheus.NewDesc("portd_verify_unchecked",
		"Replicas, or whole groups, that the last verify could not check.", nil, nil)
	verifyLastRunDesc = prometheus.NewDesc("portd_verify_last_run_timestamp_seconds",
		"When the last verify ended, as Unix time.", nil, nil)
	verifyIntervalDesc = prometheus.NewDesc("portd_verify_interval_seconds",
		"The --verify-every of the meta group's leader, unless that is 0.", nil, nil)
)

// health is what the meta group's leader saw in its last poll.
type health struct {
	// term is that of the meta group, so that a later leadership does not show old figures.
	term        uint64
	alive, down int
	// short has, for each shard, how many live replicas it lacks.
	short []int
}

func healthOf(layout Layout, answers statuses, term uint64) *health {
	h := &health{term: term, alive: len(answers), down: len(layout.Members) - len(answers)}
	wanted := min(layout.Replicas, len(layout.staying()))
	for shard := range layout.Holders {
		live, _ := answers.liveVoters(cluster.Group(shard))
		h.short = append(h.short, max(0, wanted-live))
	}
	return h
}

// collector is a type of its own, as the name [Members.Describe] is taken.
type collector struct{ members *Members }

// Metrics returns the collector of the metrics about members, verify and restored nodes.
func (m *Members) Metrics() prometheus.Collector { return collector{m} }

func (collector) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{
		peersDesc, peersReachableDesc, needingSyncDesc, needsResumeDesc, preferredLeaderDesc, membersDesc, replicasShortDesc,
		verifyOKDesc, verifyUncheckedDesc, verifyLastRunDesc, verifyIntervalDesc,
	} {
		descs <- desc
	}
}

// Collect reports the state of a group only at its leader, so that a sum over the members is right.
func (c collector) Collect(out chan<- prometheus.Metric) {
	m := c.members
	gauge := func(desc *prometheus.Desc, value int, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
	}
	peers, reach, reachable := m.Port.Others(), m.Port.Reach(), 0
	for _, id := range peers {
		if reach[id].Answered {
			reachable++
		}
	}
	gauge(peersDesc, len(peers))
	gauge(peersReachableDesc, reachable)
	layout, _ := LayoutIn(m.Cluster.LocalMeta())
	for group, view := range m.Cluster.LedShards() {
		gauge(needingSyncDesc, view.CountNeedingSync(), group.Label())
		gauge(needsResumeDesc, oneIf(view.NeedsSync()), group.Label())
		gauge(preferredLeaderDesc, oneIf(layout.prefers(group, m.Port.ID())), group.Label())
	}

	meta := m.ledMeta()
	if meta == nil {
		return
	}
	if h := m.health.Load(); h != nil && h.term == meta.Progress().Term {
		gauge(membersDesc, h.alive, "alive")
		gauge(membersDesc, h.down, "down")
		for shard, short := range h.short {
			gauge(replicasShortDesc, short, cluster.Group(shard).Label())
		}
	}
	if last := lastVerifyIn(meta.Local()); !last.At.IsZero() {
		unchecked := 0
		for _, group := range last.Groups {
			unchecked += len(group.Unchecked)
		}
		gauge(verifyUncheckedDesc, unchecked)
		gauge(verifyOKDesc, oneIf(!differs(last.Groups)))
		gauge(verifyLastRunDesc, int(last.At.Unix()))
		if m.VerifyEvery > 0 {
			out <- prometheus.MustNewConstMetric(verifyIntervalDesc, prometheus.GaugeValue, m.VerifyEvery.Seconds())
		}
	}
}

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}
