package raftfsm_test

import (
	"maps"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm"
)

// The part of a workload that has teams. One without draws no number for it.

var workloadTeams = []string{"blue", "red"}

func (w *workload) setTeams(version uint64) raftfsm.SetTeams {
	names := oneOf(w, [][]string{{"arena"}, {"lob*", "a"}}, [][]string{{"ar*", "a"}, {"lobby"}}, [][]string{nil, {"lob*", "ar*"}})
	command := raftfsm.SetTeams{Version: version + oneOf[uint64](w, 0, 1, 1, 2)}
	for i, name := range workloadTeams {
		if w.IntN(10) > 0 {
			command.Teams = append(command.Teams, api.Team{
				Name: name, Names: names[i], Ranges: oneOf(w, []string{"default", "voice"}, []string{"default", "voice"}, []string{"default", "gone"}),
				PortsPerNode: oneOf(w, nil, new(1), new(3), new(12)), MaxPorts: oneOf(w, new(15), new(1000)),
			})
		}
	}
	return command
}

// ownID returns one that a placement or a server could have.
func (w *workload) ownID() string {
	return oneOf(w, "placement/a", "placement/b", "set/lobby/1", "set/lobby/2", "set/arena/1", "set/arena/2")
}

// withTeams changes a command that was drawn, so that it often has to do with a team.
func (w *workload) withTeams(command raftfsm.Command) raftfsm.Command {
	if !w.hasTeams || w.model.ranges.Version == 0 {
		return command
	}
	if w.model.teams.Version == 0 || w.IntN(50) == 0 {
		return w.setTeams(w.model.teams.Version)
	}
	team := oneOf(w, "", "", "red", "red", "blue")
	switch c := command.(type) {
	case *raftfsm.Place:
		c.Lease.ID = w.ownID()
		return c
	case *raftfsm.TakeBack:
		c.Lease.ID = w.ownID()
		return c
	case *raftfsm.Free:
		c.ID = oneOf(w, c.ID, c.ID, w.ownID())
	case *raftfsm.Renew:
		c.IDs[1] = w.ownID()
	case *raftfsm.PutNode:
		w.nearlyAllowed(&c.Node, team)
	case *raftfsm.Allocate, *raftfsm.Sync, raftfsm.Heartbeat:
	default:
		return command
	}
	if team == "" {
		return command
	}
	return as(team, oneOf(w, 0, 0, 7), command)
}

// nearlyAllowed gives a node sets, and for a team mostly leaves the rest as the team may have it.
func (w *workload) nearlyAllowed(node *api.Node, team string) {
	present := w.model.nodes[node.Name]
	switch {
	case team == "" || w.IntN(5) == 0:
	case present != nil && present.registered:
		*node = present.spec
	default:
		*node = api.Node{Name: node.Name, Address: node.Address, Labels: node.Labels, HeartbeatTTL: node.HeartbeatTTL, Ready: new(true)}
	}
	if node.Team, node.Sets = "", maps.Clone(node.Sets); w.IntN(2) == 0 {
		return
	}
	if node.Sets == nil {
		node.Sets = map[string]bool{}
	}
	if set := oneOf(w, "lobby", "arena"); node.Sets[set] {
		delete(node.Sets, set)
	} else {
		node.Sets[set] = true
	}
}
