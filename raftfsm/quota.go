package raftfsm

import (
	"math"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm/internal/wire"
)

// Beside returns a command that is applied given that its team holds some ports on the other
// shards, which count against its maxPorts. It goes inside [As]. Unless elsewhere is 0,
// it is not among the commands of [Rules1].
func Beside(elsewhere int, command Command) Command {
	if elsewhere == 0 {
		return command
	}
	return &beside{elsewhere, command}
}

type beside struct {
	elsewhere int
	command   Command
}

func (*beside) kind() commandKind { return kindBeside }

func (c *beside) appendBody(dst []byte) []byte {
	return c.command.appendBody(append(wire.AppendInt(dst, c.elsewhere), byte(c.command.kind())))
}

// maxElsewhere is above any quota, and a sum with it does not overflow.
const maxElsewhere = math.MaxInt / 2

// growth returns by how much a lease would raise its team's ports on a node.
// Numbers that count already, as they are cooling or busy, do not count again.
func (s *teamShare) growth(n *node, entries []api.Port) int {
	growth := PortCount(entries)
	if s.barred > 0 {
		for _, span := range mergedSpans(nil, entries, func(p *api.Port) bool { return p.PortPolicy != api.None && p.HostPort != 0 }) {
			growth -= s.countBarred(n, span)
		}
	}
	return growth
}

// roomInQuota returns how many leases of some entries a team's portsPerNode allows on a node, at
// most. It is exact for 0. The team may be nil.
func (v *View) roomInQuota(t *team, n *node, entries []api.Port) int {
	if t == nil || t.PortsPerNode == nil {
		return maxRoom
	}
	share := n.shareOf(t.Name)
	use, _ := v.teamUse.Get(t.Name)
	left := *t.PortsPerNode - share.ports() - use.nodePorts - share.growth(n, entries)
	if left < 0 {
		return 0
	}
	return min(1+left/PortCount(entries), maxRoom)
}

// checkQuotas returns why a team may not have a lease on a node, or nil. replaced is the
// [PortCount] of a lease that the new one takes the place of.
func (v *View) checkQuotas(t *team, n *node, entries []api.Port, elsewhere, replaced int) *api.Error {
	share := n.shareOf(t.Name)
	use, _ := v.teamUse.Get(t.Name)
	growth := share.growth(n, entries) - replaced
	if replaced > 0 && growth <= 0 {
		return nil
	}
	if held := share.ports() + use.nodePorts; t.PortsPerNode != nil && held+growth > *t.PortsPerNode {
		return overPortsPerNode(t, "node "+n.name, held, growth)
	}
	if !n.common && share.nodes == 0 && !n.isVirtual() {
		growth += use.nodePorts
	}
	if held := elsewhere + v.TeamStatus(t.Name).Ports; held+growth > *t.MaxPorts {
		return OverMaxPorts(&t.Team, held, growth)
	}
	return nil
}

// checkNodePorts returns why a service's team may not have more numbers on every node, or nil.
func (v *View) checkNodePorts(t *team, growth int) *api.Error {
	if t == nil || t.PortsPerNode == nil || growth <= 0 {
		return nil
	}
	use, _ := v.teamUse.Get(t.Name)
	where, most := "every node", 0
	for name, n := range v.nodes.Scan {
		if share := n.shareOf(t.Name); share.ports() > most {
			where, most = "node "+name, share.ports()
		}
	}
	if held := most + use.nodePorts; held+growth > *t.PortsPerNode {
		return overPortsPerNode(t, where, held, growth)
	}
	return nil
}

const quotaAdvice = "its node ports, and ports that are cooling or busy, count too; free some, or have an admin raise the quota"

func overPortsPerNode(t *team, where string, held, growth int) *api.Error {
	return api.Errorf(api.ErrQuotaExceeded, "the team %s holds %d ports on %s, and %d more would pass its portsPerNode of %d; %s",
		t.Name, held, where, growth, *t.PortsPerNode, quotaAdvice)
}

// OverMaxPorts returns the error for a team that holds some ports, and may not have more.
func OverMaxPorts(t *api.Team, held, growth int) *api.Error {
	return api.Errorf(api.ErrQuotaExceeded, "the team %s holds %d ports on all nodes, and %d more would pass its maxPorts of %d; %s",
		t.Name, held, growth, *t.MaxPorts, quotaAdvice)
}

// madeRoomFor notes that a team holds fewer ports, which may help its demands on any node of any shard.
func (f *FSM) madeRoomFor(team string) {
	t := f.live.teams.byName[team]
	if t == nil || len(t.Names) == 0 {
		return
	}
	if f.teamRoom == nil {
		f.teamRoom = map[string]uint64{}
	}
	f.live.roomChanges++
	f.teamRoom[t.Name] = f.live.roomChanges
	f.watchers.wake(RoomTopic(""))
}

// lostCommonNode notes that the node ports of teams may count on one node fewer.
func (f *FSM) lostCommonNode() {
	for team, use := range f.live.teamUse.Scan {
		if use.nodePorts > 0 {
			f.madeRoomFor(team)
		}
	}
}
