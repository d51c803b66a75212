package raftfsm_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm"
)

// A fleet draws commands for many nodes with few ports each, so that most are
// full for most demands, and searches keep shortlists.
type fleet struct {
	*workload
	t   *testing.T
	fsm *raftfsm.FSM
	// demands are few, so that each is asked for again and again.
	demands []raftfsm.Demand
	ids     int
}

const fleetNodes = 120

func newFleet(t *testing.T, w *workload) *fleet {
	f := &fleet{workload: w, t: t, fsm: new(raftfsm.FSM)}
	f.fsm.Execute(wall, f.ranges())
	if w.hasTeams {
		f.fsm.Execute(wall, f.teams())
	}
	for i := range fleetNodes {
		f.fsm.Execute(wall, f.register(fmt.Sprint("n", i)))
	}
	for range 12 {
		f.demands = append(f.demands, raftfsm.Demand{Ports: f.ports(), Selector: f.selector(), Requests: oneOf(w, api.Amounts{}, w.requests())})
	}
	for i := 0; w.hasTeams && i < len(f.demands); i += 2 {
		f.demands[i].Team = oneOf(w, workloadTeams...)
	}
	// These differ only in the number of a pick.
	f.demands = append(f.demands, raftfsm.Demand{Ports: []api.Port{pick(10)}}, raftfsm.Demand{Ports: []api.Port{pick(11)}})
	for range 3 * fleetNodes {
		f.fsm.Execute(wall, f.placement())
	}
	return f
}

func (f *fleet) node() string { return fmt.Sprint("n", f.IntN(fleetNodes)) }

func (f *fleet) set() string { return oneOf(f.workload, "", "lobby", "lobby", "arena", "rare") }

func (f *fleet) selector() api.Labels {
	return oneOf(f.workload, nil, nil, nil, api.Labels{"zone": "a"}, api.Labels{"zone": "b"}, api.Labels{"zone": "a", "rack": "1"}, api.Labels{"zone": "none"})
}

func (f *fleet) ports() []api.Port {
	return allocate(f.t, "any", oneOf(f.workload,
		[]api.Port{dynamic}, []api.Port{{Count: 2}}, []api.Port{{HostPort: 10}}, []api.Port{{HostPort: 10, Protocol: api.TCP}},
		[]api.Port{{HostPort: 11}, dynamic}, []api.Port{dynamic, {Count: 2}}, []api.Port{dynamic, dynamic},
	)...).Ports
}

// demand returns one of the fleet's, but for what no shortlist may depend on.
func (f *fleet) demand() raftfsm.Demand {
	d := oneOf(f.workload, f.demands...)
	d.Ports = slices.Clone(d.Ports)
	d.Ports[0].Name = oneOf(f.workload, "", "game")
	d.Set, d.Scheduling, d.Count = f.set(), oneOf(f.workload, api.Packed, api.Distributed), oneOf(f.workload, 1, 1, 3, 1000)
	d.Explain, d.Overflow = f.IntN(3) == 0, f.IntN(2) == 0
	for range oneOf(f.workload, 0, 0, 0, 1, 30) {
		d.Avoid = append(d.Avoid, f.node())
	}
	slices.Sort(d.Avoid)
	d.Avoid = slices.Compact(d.Avoid)
	return d
}

func (f *fleet) ranges() raftfsm.SetRanges {
	return raftfsm.SetRanges{
		Version:   f.fsm.View().RangesVersion() + 1,
		Ranges:    map[string]api.PortList{"default": {{First: 10, Last: oneOf[uint16](f.workload, 11, 12, 13)}}},
		Cooldowns: map[string]time.Duration{"default": oneOf(f.workload, 0, 0, 20*time.Second)},
	}
}

func (f *fleet) teams() raftfsm.SetTeams { return f.setTeams(f.fsm.View().TeamsVersion()) }

// sometimesAsTeam gives a command the token of a team, or none.
func (f *fleet) sometimesAsTeam(command raftfsm.Command) raftfsm.Command {
	if !f.hasTeams {
		return command
	}
	return as(oneOf(f.workload, "", "red", "blue"), 0, command)
}

func (f *fleet) register(name string) raftfsm.Command {
	w := f.workload
	if w.hasTeams && w.IntN(8) == 0 {
		return as("red", 0, putNode(f.t, api.Node{Name: name, Labels: api.Labels{"zone": "a"}}))
	}
	return putNode(f.t, api.Node{
		Name: name, Address: name + ".example", Labels: api.Labels{"zone": oneOf(w, "a", "a", "a", "b"), "rack": fmt.Sprint(w.IntN(8))},
		Ready: new(w.IntN(20) > 0), Cordoned: w.IntN(20) == 0, Draining: w.IntN(20) == 0, Capacity: oneOf(w, nil, nil, nil, new(w.IntN(4))),
		HeartbeatTTL: oneOf(w, 0, 0, api.Duration(time.Minute)), Reserved: oneOf(w, "", "", "", "10"), Resources: w.resources(),
		Sets: oneOf(w, nil, nil, nil, map[string]bool{"lobby": true}, map[string]bool{"lobby": true}, map[string]bool{f.set() + "x": true, "rare": w.IntN(4) == 0, "arena": true}),
	})
}

func (f *fleet) placement() *raftfsm.Place {
	d := f.demand()
	f.ids++
	command := place(f.node(), fmt.Sprint(f.ids), d.Ports...)
	command.Requests = d.Requests
	if d.Team != "" {
		command.Lease.ID = api.ServerLeaseID(oneOf(f.workload, "lobby", "arena"), fmt.Sprint(f.ids))
	}
	withTTL(oneOf(f.workload, 0, 0, 0, time.Minute), &command.Lease)
	if f.IntN(4) == 0 {
		command.Lease.Node, command.Virtual, command.Selector = fmt.Sprint("v", f.IntN(fleetNodes)), true, d.Selector
	}
	return command
}

func (f *fleet) command() raftfsm.Command {
	w, lease := f.workload, api.Lease{Node: "n0", ID: "none"}
	node := oneOf(w, f.node(), f.node(), f.node(), fmt.Sprint("v", f.IntN(fleetNodes)))
	for lease = range f.fsm.View().Leases(api.LeaseFilter{Node: node}, "", "") {
		break
	}
	switch roll := w.IntN(200); {
	case roll < 1:
		return f.ranges()
	case roll < 2 && w.hasTeams:
		return f.teams()
	case roll < 4:
		return &raftfsm.Reserve{Holder: oneOf(w, "service/a", "service/b"), Ports: oneOf(w, nil, []uint16{13}, []uint16{13, 50}, []uint16{50}, []uint16{12})}
	case roll < 30:
		return &raftfsm.Free{Node: lease.Node, ID: lease.ID, Busy: w.IntN(8) == 0}
	case roll < 40:
		return raftfsm.Stop{Node: lease.Node, ID: lease.ID, Serial: lease.Serial, Grace: oneOf(w, 0, 5*time.Second)}
	case roll < 55:
		return f.register(f.node())
	case roll < 70:
		return &raftfsm.TakeBack{Lease: raftfsm.Allocate{Node: lease.Node, ID: lease.ID, Ports: []api.Port{pick(10)}}, Requests: w.requests()}
	case roll < 73:
		return raftfsm.DeleteNode{Node: node, Force: true}
	case roll < 90:
		return report(f.t, api.SyncRequest{Node: f.node(), UpToSerial: 1 << 30, Complete: w.IntN(4) > 0})
	case roll < 100:
		return f.sometimesAsTeam(normalized(f.t, api.AllocateRequest{Node: f.node(), ID: w.id(), Ports: f.ports()}))
	case roll < 103:
		return raftfsm.Resume{}
	case roll < 140:
		return f.sometimesAsTeam(raftfsm.Heartbeat{Node: f.node(), Sets: w.heartbeatSets()})
	}
	return f.placement()
}

// entry returns a step of the clock and some commands.
func (f *fleet) entry() (elapsed time.Duration, commands []raftfsm.Command) {
	for range oneOf(f.workload, 1, 1, 2, 6) {
		commands = append(commands, f.command())
	}
	return oneOf(f.workload, 0, 0, time.Second, 3*time.Second), commands
}

// restoreFromBackup makes every node need a sync.
func (f *fleet) restoreFromBackup() {
	f.fsm = rebuild(f.t, everyNode, 0, f.fsm.View())
	f.fsm.Execute(wall, f.ranges())
	if f.hasTeams {
		f.fsm.Execute(wall, f.teams())
	}
}
