package raftfsm_test

import (
	"strings"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm"
)

func threeNodes(t *testing.T) *scene {
	t.Helper()
	s := newScene(t)
	chess := api.Labels{"game": "chess", "tier": ""}
	for _, request := range []api.AllocateRequest{
		{Node: "n2", ID: "b", Ports: []api.Port{{Count: 3}}, Labels: chess},
		{Node: "n2", ID: "a", Ports: []api.Port{{PortPolicy: api.None, HostPort: 11}}},
		{Node: "n10", ID: "a", Ports: []api.Port{}, Labels: api.Labels{"game": "go"}},
		{Node: "n1", ID: "ab", Ports: []api.Port{{HostPort: 11, Protocol: api.TCPUDP, HostIP: "10.0.0.1"}}},
		{Node: "n1", ID: "a", Ports: []api.Port{{}}, Labels: chess},
	} {
		same(t, "granted", s.run(normalized(t, request)).Changed, true)
	}
	return s
}

func TestLeasesFiltersAndPages(t *testing.T) {
	view := threeNodes(t).View()
	tests := []struct {
		filter api.LeaseFilter
		want   string
	}{
		{api.LeaseFilter{}, "n1/a n1/ab n10/a n2/a n2/b"},
		{api.LeaseFilter{Node: "n1"}, "n1/a n1/ab"},
		{api.LeaseFilter{Node: "n11"}, ""},
		{api.LeaseFilter{ID: "a"}, "n1/a n10/a n2/a"},
		{api.LeaseFilter{Node: "n2", ID: "b"}, "n2/b"},
		{api.LeaseFilter{Port: 11}, "n1/ab n2/b"},
		{api.LeaseFilter{Port: 13}, ""},
		{api.LeaseFilter{Labels: api.Labels{"game": "chess"}}, "n1/a n2/b"},
		{api.LeaseFilter{Labels: api.Labels{"game": "go", "tier": ""}}, ""},
		{api.LeaseFilter{Port: 12, Labels: api.Labels{"tier": ""}}, "n2/b"},
	}
	for _, test := range tests {
		for _, limit := range []int{1, 2, 10} {
			var got []string
			var last api.Lease
			for range 6 { // more pages than leases
				room := limit
				for last = range view.Leases(test.filter, last.Node, last.ID) {
					got = append(got, last.Node+"/"+last.ID)
					if room--; room == 0 {
						break
					}
				}
			}
			if got := strings.Join(got, " "); got != test.want {
				t.Errorf("%+v in pages of %d = %q, want %q", test.filter, limit, got, test.want)
			}
		}
	}
}

func TestLeaseVersionFollowsOnlyItsNode(t *testing.T) {
	s := threeNodes(t)
	moved := func(command raftfsm.Command) (nodes []string) {
		before := s.View()
		s.run(command)
		for _, node := range []string{"", "n1", "n2"} {
			if s.View().LeaseVersion(node) != before.LeaseVersion(node) {
				nodes = append(nodes, node)
			}
		}
		return nodes
	}
	same(t, "a grant", moved(allocate(t, "new")), []string{"", "n1"})
	same(t, "a repeat", moved(allocate(t, "new")), nil)
	same(t, "a free", moved(&raftfsm.Free{Node: "n2", ID: "a"}), []string{"", "n2"})
}

func TestUsageCountsNumbersNotHoldings(t *testing.T) {
	view := threeNodes(t).View()
	same(t, "nodes", view.NodeCount(), 3)
	same(t, "usage", view.Usage(), []raftfsm.RangeUsage{{Range: "default", Used: 5, Fullest: 3.0 / 11}, {Range: "voice"}})
}

func TestADeletedNodeIsNotTheFullest(t *testing.T) {
	s := newScene(t)
	s.Execute(wall, allocate(t, "a", dynamic), &raftfsm.Free{Node: "n1", ID: "a", Busy: true}, allocate(t, "b", dynamic))
	same(t, "whether a node is in use", s.View().Usage()[0].Fullest > 0, true)
	s.Execute(wall, raftfsm.DeleteNode{Node: "n1", Force: true})
	same(t, "the fullest node", s.View().Usage()[0].Fullest, 0)
}
