package raftfsm_test

import (
	"cmp"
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
		if lease, held := m.leases[onNode{c.Node, id}]; held && !m.isAnothers(onNode{c.Node, id}) && (c.Serials == nil || c.Serials[i] == lease.Serial) {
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
			if at := (portOn{key.node, port}); cooldown != 0 && slices.Contains(covered, port) && m.cooling[at] < m.now+cooldown {
				m.cooling[at], m.cooledBy[at] = m.now+cooldown, m.leases[key].Team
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
		if at, until := (portOn{node, port}), m.now+5*time.Minute; m.busy[at] < until {
			m.busy[at], m.busiedBy[at] = until, nameOf(m.acting)
		}
	}
}

// expire follows the commands of an entry.
func (m *model) expire() {
	// Of two leases that share a number, it cools after the first to end.
	byDeadline := func(a, b onNode) int {
		return cmp.Or(cmp.Compare(m.expiries[a], m.expiries[b]), cmp.Compare(a.name, b.name))
	}
	for _, key := range slices.SortedFunc(maps.Keys(m.expiries), byDeadline) {
		if m.expiries[key] <= m.now {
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
