package raftfsm_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm"
)

// scene is a node whose default range is 10-20, and whose voice range is 100-105.
type scene struct {
	*testing.T
	raftfsm.FSM
}

func newScene(t *testing.T) *scene {
	t.Helper()
	s := &scene{T: t}
	s.setRanges(map[string]api.PortList{"default": {{First: 10, Last: 20}}, "voice": {{First: 100, Last: 105}}})
	return s
}

func (s *scene) run(command raftfsm.Command) raftfsm.Result {
	s.Helper()
	result := s.Execute(wall, command)[0]
	must(s, s.Audit())
	return result
}

func (s *scene) setRanges(ranges map[string]api.PortList) {
	s.run(raftfsm.SetRanges{Version: s.View().RangesVersion() + 1, Ranges: ranges})
}

// ask wants the answer to an allocate: its ports, or its error's code and detail.
func (s *scene) ask(id, want string, ports ...api.Port) {
	s.Helper()
	command := allocate(s, id, ports...)
	got := observe(command, s.run(command))
	words := append([]string{string(got.Code), string(got.Reason)}, got.Holders...)
	for _, p := range got.Lease.Ports {
		words = append(words, fmt.Sprintf("%d/%s", p.HostPort, p.Protocol))
	}
	same(s, "allocate "+id, strings.Join(strings.Fields(strings.Join(words, " ")), " "), want)
}

func (s *scene) free(id string) {
	s.Helper()
	same(s, "free "+id, s.run(&raftfsm.Free{Node: "n1", ID: id}).Changed, true)
}

// holds wants the numbers up to 200 that are held, in any protocol.
func (s *scene) holds(want ...uint16) {
	s.Helper()
	var got []uint16
	for port := uint16(1); port <= 200; port++ {
		if s.View().Port("n1", port).State == api.PortHeld {
			got = append(got, port)
		}
	}
	same(s, "held ports", got, want)
}

var dynamic api.Port

// pick returns dynamic, normalized, and pinned to a number unless that is 0.
func pick(number int) api.Port {
	return api.Port{PortPolicy: api.Dynamic, Protocol: api.TCP, Range: api.DefaultRange, HostPort: number}
}

func TestRangeGivesOutEachPortOnce(t *testing.T) {
	s := newScene(t)
	for port := 10; port <= 20; port++ {
		s.ask(fmt.Sprint("first-", port), fmt.Sprint(port, "/TCP"), dynamic)
	}
	for _, port := range []int{15, 10, 20, 19, 11, 14, 12, 18, 13, 17, 16} {
		s.ask("one-too-many", "range_exhausted full", dynamic)
		s.free(fmt.Sprint("first-", port))
		s.ask(fmt.Sprint("second-", port), fmt.Sprint(port, "/TCP"), dynamic)
	}
}

func TestFreedPortIsNotTheNextOneOut(t *testing.T) {
	s := newScene(t)
	s.ask("a", "10/TCP", dynamic)
	s.free("a")
	s.ask("a", "11/TCP", dynamic)
}

var mixed = []api.Port{
	{Name: "game", Protocol: api.UDP, ContainerPort: 7777},
	{Name: "rtp", PortPolicy: api.Passthrough, Range: "voice"},
	{Name: "admin", HostPort: 10},
	{Name: "query", Protocol: api.TCPUDP},
}

func TestMixedLeaseHoldsExactlyWhatItShows(t *testing.T) {
	s := newScene(t)
	result := s.run(allocate(t, "a", mixed...))
	must(t, result.Err())
	same(t, "ports", result.Lease("n1").Ports, []api.Port{
		{Name: "game", PortPolicy: api.Dynamic, Range: "default", Protocol: api.UDP, HostPort: 11, ContainerPort: 7777},
		{Name: "rtp", PortPolicy: api.Passthrough, Range: "voice", Protocol: api.TCP, HostPort: 100, ContainerPort: 100},
		{Name: "admin", PortPolicy: api.Static, Protocol: api.TCP, HostPort: 10},
		{Name: "query-tcp", PortPolicy: api.Dynamic, Range: "default", Protocol: api.TCP, HostPort: 12},
		{Name: "query-udp", PortPolicy: api.Dynamic, Range: "default", Protocol: api.UDP, HostPort: 12},
	})
	s.holds(10, 11, 12, 100)
	s.free("a")
	s.holds()
}

func TestRefusedLeaseHoldsNothing(t *testing.T) {
	s := newScene(t)
	s.ask("choir", "100/TCP", api.Port{Range: "voice", Count: 6})
	s.ask("a", "range_exhausted full", mixed...)
	s.holds(100, 101, 102, 103, 104, 105)
	s.ask("all-the-rest", "10/TCP", api.Port{Count: 11})
}

func TestConflictRule(t *testing.T) {
	web := func(protocol api.Protocol, hostIP string) api.Port {
		return api.Port{HostPort: 8080, Protocol: protocol, HostIP: hostIP}
	}
	tests := map[string]struct {
		a, b     api.Port
		conflict bool
	}{
		"the same port":         {web(api.TCP, ""), web(api.TCP, ""), true},
		"TCP and UDP":           {web(api.TCP, ""), web(api.UDP, ""), false},
		"two addresses":         {web(api.TCP, "10.0.0.1"), web(api.TCP, "10.0.0.2"), false},
		"one address, twice":    {web(api.TCP, "10.0.0.1"), web(api.TCP, "::ffff:10.0.0.1"), true},
		"every address and one": {web(api.TCP, "0.0.0.0"), web(api.TCP, "10.0.0.1"), true},
		"the policy None":       {web(api.TCP, ""), api.Port{PortPolicy: api.None, HostPort: 8080, Protocol: api.TCP}, false},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			for _, order := range [][2]api.Port{{test.a, test.b}, {test.b, test.a}} {
				s := newScene(t)
				s.ask("first", "8080/"+string(order[0].Protocol), order[0])
				if test.conflict {
					s.ask("second", "port_conflict first", order[1])
					s.free("first")
				}
				s.ask("second", "8080/"+string(order[1].Protocol), order[1])
			}
		})
	}
}

func TestPolicyNoneHoldsNothing(t *testing.T) {
	s := newScene(t)
	s.ask("echo", "10/TCP", api.Port{PortPolicy: api.None, HostPort: 10})
	s.holds()
	s.ask("a", "10/TCP", dynamic)
	s.free("echo")
	s.holds(10)
}

func TestAlignedBlockNeedsARun(t *testing.T) {
	s := newScene(t)
	pair := api.Port{Range: "voice", Protocol: api.UDP, Count: 2, Align: 2}
	s.ask("strays", "100/TCP 105/SCTP", api.Port{HostPort: 100}, api.Port{HostPort: 105, Protocol: api.SCTP})
	s.ask("a", "102/UDP", pair)
	s.ask("b", "range_exhausted fragmented", pair)
}

func TestLeaseOutlivesItsRange(t *testing.T) {
	s := newScene(t)
	voice := api.Port{Range: "voice"}
	s.ask("a", "100/TCP", voice)
	s.setRanges(nil)
	s.ask("a", "100/TCP", voice)
	s.ask("a", "id_conflict", api.Port{HostPort: 100})
	s.ask("b", "invalid", voice)
	s.ask("b", "port_conflict a", api.Port{HostPort: 100})
}

func TestSerialFencesAReusedID(t *testing.T) {
	s := newScene(t)
	s.ask("a", "10/TCP", dynamic)
	fenced := &raftfsm.Free{Node: "n1", ID: "a", Serial: &allLeases(s.View())[0].Serial}
	same(t, "the free", s.run(fenced).Changed, true)
	s.ask("a", "11/TCP", dynamic)
	same(t, "its late duplicate", s.run(fenced).Changed, false)
	s.holds(11)
}
