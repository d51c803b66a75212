package raftfsm_test

import (
	"maps"
	"slices"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm"
)

// The model's rules of time.

func (m *model) renew(key onNode) {
	if ttl := m.leases[key].TTL; ttl != 0 {
		m.expiries[key] = m.now + time.Duration(ttl)
	}
}

func (m *model) renewAll(c *raftfsm.Renew) outcome {
	answer := api.RenewResponse{Missing: []string{}, Draining: m.specOf(c.Node).Draining}
	for i, id := range c.IDs {
		if lease, held := m.leases[onNode{c.Node, id}]; held && (c.Serials == nil || c.Serials[i] == lease.Serial) {
			m.renew(onNode{c.Node, id})
			answer.Renewed++
		} else {
			answer.Missing = append(answer.Missing, id)
		}
	}
	return outcome{Answer: answer}
}

// end is what follows however a lease ends.
func (m *model) end(key onNode) {
	for name, cooldown := range m.ranges.Cooldowns {
		covered := m.rangeOn(key.node, name)
		for _, port := range numbersOf(m.leases[key].Ports...) {
			if at := (portOn{key.node, port}); cooldown != 0 && slices.Contains(covered, port) {
				m.cooling[at] = max(m.cooling[at], m.now+cooldown)
			}
		}
	}
	delete(m.leases, key)
	delete(m.requests, key)
	delete(m.expiries, key)
	m.nodes[key.node].lastEnded = m.now
}

func (m *model) shortenCooldowns() {
	for at, until := range m.cooling {
		var longest time.Duration
		for name, cooldown := range m.ranges.Cooldowns {
			if slices.Contains(m.rangeOn(at.node, name), at.port) {
				longest = max(longest, cooldown)
			}
		}
		if m.cooling[at] = min(until, m.now+longest); longest == 0 {
			delete(m.cooling, at)
		}
	}
}

func (m *model) turnBusy(node string, ports ...int) {
	for _, port := range ports {
		m.busy[portOn{node, port}] = m.now + 5*time.Minute
	}
}

// expire follows the commands of an entry.
func (m *model) expire() {
	for key, at := range m.expiries {
		if at <= m.now {
			m.end(key)
		}
	}
	isOver := func(_ portOn, until time.Duration) bool { return until <= m.now }
	maps.DeleteFunc(m.cooling, isOver)
	maps.DeleteFunc(m.busy, isOver)
	for name, n := range m.nodes {
		switch {
		case !n.registered && len(m.leasesOn(name)) == 0 && n.lastEnded+time.Hour <= m.now:
			m.forget(name)
		case n.spec.HeartbeatTTL != 0:
			maps.DeleteFunc(n.lastHeard, func(_ string, at time.Duration) bool { return at+time.Duration(n.spec.HeartbeatTTL) <= m.now })
			n.lapsed = len(n.lastHeard) == 0
		}
	}
}

func (m *model) shownLeases() []api.Lease {
	leases := m.sortedLeases()
	for i, lease := range leases {
		if lease.TTL != 0 {
			leases[i].ExpiresIn = api.Duration(m.expiries[onNode{lease.Node, lease.ID}] - m.now)
		}
	}
	return leases
}
