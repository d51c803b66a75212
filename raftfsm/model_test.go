package raftfsm_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm"
)

// model is the API's rules done the slow way: it keeps leases as the API shows
// them, and asks all of them about one number at a time. It shares no logic
// with the allocator or with package api.
type model struct {
	ranges   raftfsm.SetRanges
	leases   map[onNode]api.Lease
	requests map[onNode][]api.Port
	cursors  map[onNode]int
	serial   uint64
	nodes    map[string]*modelNode

	now time.Duration
	// These say when a lease ends, and when a port stops cooling or being busy.
	expiries      map[onNode]time.Duration
	cooling, busy map[portOn]time.Duration

	teams raftfsm.SetTeams
	// cooledBy and busiedBy have the team, if any, of each port that is cooling or busy.
	cooledBy, busiedBy map[portOn]string
	// acting and elsewhere are those of the command that is being applied.
	acting    *api.Team
	elsewhere int
}

// onNode is a lease id or a range name on one node.
type onNode struct{ node, name string }

type portOn struct {
	node string
	port int
}

// outcome is what a caller can see of a result, its message aside.
type outcome struct {
	Changed bool
	Lease   api.Lease
	Code    api.Code
	Field   string
	Reason  api.Reason
	// Holders has every lease in the way. The allocator may name any one.
	Holders []string
	// Answer is that of a renewal, a heartbeat or a sync.
	Answer any
}

func newModel() *model {
	return &model{
		leases: map[onNode]api.Lease{}, requests: map[onNode][]api.Port{}, cursors: map[onNode]int{}, nodes: map[string]*modelNode{},
		expiries: map[onNode]time.Duration{}, cooling: map[portOn]time.Duration{}, busy: map[portOn]time.Duration{},
		cooledBy: map[portOn]string{}, busiedBy: map[portOn]string{},
	}
}

func (m *model) apply(command raftfsm.Command) outcome {
	switch c := command.(type) {
	case byTeam:
		return m.applyAs(c)
	case raftfsm.SetTeams:
		return m.setTeams(c)
	case *raftfsm.Allocate:
		return m.allocate(c)
	case *raftfsm.Free:
		return m.free(c)
	case *raftfsm.Renew:
		return m.renewAll(c)
	case *raftfsm.Sync:
		return m.sync(c)
	case *raftfsm.PutNode:
		return m.putNode(c.Node)
	case raftfsm.Heartbeat:
		return m.heartbeat(c)
	case *raftfsm.Place:
		return m.place(c)
	case *raftfsm.TakeBack:
		return m.takeBack(c)
	case raftfsm.DeleteNode:
		return m.deleteNode(c)
	case raftfsm.Tick, raftfsm.Resume:
		return outcome{}
	case raftfsm.SetRanges:
		if c.Version <= m.ranges.Version {
			return outcome{}
		}
		m.ranges = c
		m.shortenCooldowns()
		return outcome{Changed: true}
	default:
		panic(fmt.Sprintf("the model has no rule for %T", command))
	}
}

func (m *model) allocate(c *raftfsm.Allocate) outcome {
	key := onNode{c.Node, c.ID}
	if m.isAnothers(key) {
		return outcome{Code: api.ErrForbidden, Field: "id"}
	}
	existing, idTaken := m.leases[key]
	if idTaken && slices.Equal(m.requests[key], c.Ports) {
		if c.TTL != 0 {
			existing.TTL, existing.ExpiresIn = c.TTL, c.TTL
			m.leases[key] = existing
		}
		m.renew(key)
		return outcome{Lease: existing}
	}
	for i, p := range c.Ports {
		if _, known := m.ranges.Ranges[p.Range]; p.Range != "" && !known {
			return outcome{Code: api.ErrInvalid, Field: fieldOf(i, "range")}
		}
	}
	if idTaken {
		return outcome{Code: api.ErrIDConflict, Field: "id"}
	}
	if refusal := m.refusalOfTeam(c.Node, c.Ports); refusal.Code != "" {
		return refusal
	}

	entries, cursors := slices.Clone(c.Ports), maps.Clone(m.cursors)
	held := m.holdings(c.Node)
	for i, p := range entries {
		if p.PortPolicy != api.Static {
			continue
		}
		holders := held.inTheWayOf(p)
		if holders == nil && slices.ContainsFunc(numbersOf(p), func(port int) bool { return m.isReserved(c.Node, port) }) {
			holders = []string{api.HolderReserved}
		}
		if holders != nil {
			return outcome{Code: api.ErrPortConflict, Field: fieldOf(i, "hostPort"), Holders: holders}
		}
		held.add(c.ID, p)
	}
	for i := range entries {
		p := &entries[i]
		if p.PortPolicy == api.Static || p.PortPolicy == api.None {
			continue
		}
		cursor := onNode{c.Node, p.Range}
		if reason := m.pick(c.Node, held, p, cursors[cursor]); reason != "" {
			return outcome{Code: api.ErrRangeExhausted, Field: fieldOf(i, "range"), Reason: reason}
		}
		held.add(c.ID, *p)
		cursors[cursor] = p.HostPort + blockSize(*p)
	}

	m.cursors = cursors
	return outcome{Changed: true, Lease: m.grant(api.Lease{Node: c.Node, ID: c.ID, Ports: entries, Labels: c.Labels, TTL: c.TTL})}
}

// grant records a lease whose entries have their numbers, and returns it as shown.
func (m *model) grant(lease api.Lease) api.Lease {
	m.serial++
	lease.Team = m.teamOfNew(lease)
	key, entries, request := onNode{lease.Node, lease.ID}, lease.Ports, []api.Port{}
	lease.Serial, lease.CreatedAt, lease.ExpiresIn, lease.Ports = m.serial, wall, lease.TTL, []api.Port{}
	for _, p := range entries {
		asked := p
		if p.PortPolicy == api.Dynamic || p.PortPolicy == api.Passthrough {
			asked.HostPort = 0
		}
		if p.PortPolicy == api.Passthrough {
			p.ContainerPort = p.HostPort
		}
		request, lease.Ports = append(request, asked), append(lease.Ports, shown(p)...)
	}
	m.leases[key], m.requests[key] = lease, request
	m.renew(key)
	m.ensureNode(lease.Node)
	return lease
}

func (m *model) free(c *raftfsm.Free) outcome {
	key := onNode{c.Node, c.ID}
	if m.isAnothers(key) {
		return outcome{Code: api.ErrForbidden, Field: "id"}
	}
	lease, ok := m.leases[key]
	if !ok || c.Serial != nil && *c.Serial != lease.Serial {
		return outcome{}
	}
	m.end(key)
	if c.Busy {
		m.turnBusy(c.Node, numbersOf(lease.Ports...)...)
	}
	return outcome{Changed: true}
}

func (m *model) leasesOn(node string) []api.Lease {
	return slices.DeleteFunc(m.sortedLeases(), func(lease api.Lease) bool { return lease.Node != node })
}

func (m *model) sortedLeases() []api.Lease {
	return slices.SortedFunc(maps.Values(m.leases), func(a, b api.Lease) int {
		return cmp.Or(cmp.Compare(a.Node, b.Node), cmp.Compare(a.ID, b.ID))
	})
}

func fieldOf(index int, field string) string { return fmt.Sprintf("ports[%d].%s", index, field) }

func blockSize(p api.Port) int { return max(p.Count, 1) }

// numbersOf returns the port numbers that entries hold.
func numbersOf(entries ...api.Port) (numbers []int) {
	for _, p := range entries {
		for i := 0; i < blockSize(p) && p.PortPolicy != api.None; i++ {
			numbers = append(numbers, p.HostPort+i)
		}
	}
	return numbers
}

// shown returns the entries that p is answered with.
func shown(p api.Port) []api.Port {
	if p.Protocol != api.TCPUDP {
		return []api.Port{p}
	}
	tcp, udp := p, p
	tcp.Name, tcp.Protocol = strings.TrimPrefix(p.Name+"-tcp", "-"), api.TCP
	udp.Name, udp.Protocol = strings.TrimPrefix(p.Name+"-udp", "-"), api.UDP
	return []api.Port{tcp, udp}
}

// holdings is who holds each number of one node.
type holdings map[int][]api.PortHolder

func (m *model) holdings(node string) holdings {
	held := holdings{}
	for _, lease := range m.sortedLeases() {
		for _, p := range lease.Ports {
			if lease.Node == node && p.PortPolicy != api.None {
				held.add(lease.ID, p)
			}
		}
	}
	return held
}

func (h holdings) add(id string, entry api.Port) {
	for _, p := range shown(entry) {
		for port := p.HostPort; port < p.HostPort+blockSize(p); port++ {
			h[port] = append(h[port], api.PortHolder{Holder: id, Protocol: p.Protocol, HostIP: p.HostIP})
		}
	}
}

func addressesOverlap(a, b string) bool { return a == b || a == "" || b == "" }

// inTheWayOf is the conflict rule.
func (h holdings) inTheWayOf(entry api.Port) (ids []string) {
	for _, p := range shown(entry) {
		for port := p.HostPort; port < p.HostPort+blockSize(p); port++ {
			for _, other := range h[port] {
				if other.Protocol == p.Protocol && addressesOverlap(other.HostIP, p.HostIP) {
					ids = append(ids, other.Holder)
				}
			}
		}
	}
	return ids
}

// pick is the pick rule. It fills in p, or says why it cannot.
func (m *model) pick(node string, held holdings, p *api.Port, cursor int) api.Reason {
	unheld := slices.DeleteFunc(m.rangeOn(node, p.Range), func(port int) bool {
		return m.isReserved(node, port) ||
			slices.ContainsFunc(held[port], func(other api.PortHolder) bool { return addressesOverlap(other.HostIP, p.HostIP) })
	})
	free := slices.DeleteFunc(slices.Clone(unheld), func(port int) bool { return m.cooling[portOn{node, port}]+m.busy[portOn{node, port}] != 0 })
	switch starts := blockStarts(free, *p); {
	case starts != nil:
		ahead, _ := slices.BinarySearch(starts, cursor)
		p.HostPort = starts[ahead%len(starts)]
		return ""
	case blockStarts(unheld, *p) != nil:
		return api.ReasonCooling
	case len(free) < blockSize(*p):
		return api.ReasonFull
	default:
		return api.ReasonFragmented
	}
}

// blockStarts returns where, among ascending numbers, the block of p could start.
func blockStarts(numbers []int, p api.Port) (starts []int) {
	for i, port := range numbers {
		if last := i + blockSize(p) - 1; last < len(numbers) && numbers[last]-port == last-i && port%max(p.Align, 1) == 0 {
			starts = append(starts, port)
		}
	}
	return starts
}
