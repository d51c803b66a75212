package scheduler

import (
	"strings"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

// leasesByNode counts all virtual nodes as one.
func (s *simulation) leasesByNode() map[string]int {
	counts := map[string]int{}
	for _, lease := range s.leases {
		name, _, _ := strings.Cut(lease.Node, "-")
		counts[name]++
	}
	return counts
}

func TestAvoidedNodesComeLastAndPreferredOnesGetOneLeaseFirst(t *testing.T) {
	type counts = map[string]int
	for name, test := range map[string]struct {
		avoid, prefer []string
		leases        int
		want          counts
	}{
		"others have room":      {[]string{"a"}, nil, 6, counts{"b": 3, "c": 3}},
		"others fill up":        {[]string{"a"}, nil, 8, counts{"a": 2, "b": 3, "c": 3}},
		"all fill up":           {[]string{"a", "b"}, nil, 10, counts{"a": 3, "b": 3, "c": 3, "virtual": 1}},
		"one lease":             {nil, []string{"c"}, 1, counts{"c": 1}},
		"one each":              {[]string{"a"}, []string{"a", "b"}, 5, counts{"a": 1, "b": 1, "c": 3}},
		"beyond the one":        {nil, []string{"a"}, 8, counts{"a": 2, "b": 3, "c": 3}},
		"one that does not fit": {[]string{"a", "b"}, []string{"cordoned", "unknown"}, 2, counts{"c": 2}},
	} {
		for _, scheduling := range []api.Scheduling{api.Packed, api.Distributed} {
			s := newSimulation(t, 3)
			for _, node := range []string{"a", "b", "c", "cordoned"} {
				s.putNode(api.Node{Name: node, Cordoned: node == "cordoned"})
			}
			s.want(Want{Name: "set/s", Set: "s", Avoid: test.avoid, Prefer: test.prefer, Scheduling: scheduling, Overflow: true}, test.leases)
			s.runUntilQuiet()
			portdtest.Equal(t, name+", "+string(scheduling), s.leasesByNode(), test.want)
		}
	}
}

func TestRequestsThatDoNotFitWaitOnAVirtualNodeAndAreToldWhy(t *testing.T) {
	s := newSimulation(t, 100)
	s.putNode(api.Node{Name: "a", Resources: api.Resources{CPU: "2"}})
	s.putNode(api.Node{Name: "b", Resources: api.Resources{CPU: "64", Memory: "1Gi"}})
	s.putNode(api.Node{Name: "c", Cordoned: true})
	s.want(Want{Name: "set/s", Set: "s", Requests: api.Amounts{MilliCPU: 1000, MemoryBytes: 1 << 30}, Overflow: true}, 50)
	s.runUntilQuiet()
	portdtest.Equal(t, "leases", s.leasesByNode(), map[string]int{"a": 2, "b": 1, "virtual": 47})
	portdtest.Equal(t, "why", s.why, "no node fits (1 cordoned, 1 without the cpu free, 1 without the memory free); add or free one")
	portdtest.Equal(t, "scans of all nodes", s.scans, 1)

	s.free(s.leases[0])
	s.runUntilQuiet()
	portdtest.Equal(t, "bound after a lease has ended", len(s.bound), 4)
	s.putNode(api.Node{Name: "b", Resources: api.Resources{CPU: "64", Memory: "3Gi"}})
	s.runUntilQuiet()
	portdtest.Equal(t, "bound after a node has grown", len(s.bound), 6)
}
