package raftfsm_test

import (
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm"
)

// An entry fires only so many timers, so their order decides what is left after it. Members of the first
// release must be left with the same. Here thousands of every kind tie, on large nodes and small.
func TestTimersFireInTheOrderOfTheFirstRelease(t *testing.T) {
	const released = 382918157 // the checksum that this test computes with that release
	random, checksum, fsm := rand.New(rand.NewPCG(1, 1)), crc32.NewIEEE(), new(raftfsm.FSM)
	seconds := func() time.Duration { return time.Duration(1+random.IntN(3)) * time.Second }
	fsm.Execute(wall, raftfsm.SetRanges{
		Version: 1, Ranges: map[string]api.PortList{"default": {{First: 1, Last: 5000}}}, Cooldowns: map[string]time.Duration{"default": time.Second},
	})
	for round := range 6 {
		var commands []raftfsm.Command
		for i := range 2500 {
			node, id := fmt.Sprint("n", random.IntN(3)*random.IntN(2)*random.IntN(40)), fmt.Sprint(random.IntN(2000))
			switch random.IntN(10) {
			case 0:
				commands = append(commands, putNode(t, api.Node{Name: node, HeartbeatTTL: api.Duration(seconds())}), raftfsm.Heartbeat{Node: node})
			case 1:
				commands = append(commands, &raftfsm.Renew{Node: node, IDs: []string{id}}, &raftfsm.Free{Node: node, ID: id + "0"})
			case 2:
				write := put("set", fmt.Sprint(round, "-", i), "", 0)
				write.Alarm = new(seconds())
				commands = append(commands, raftfsm.Txn{write})
			default:
				ttl := time.Duration(1+len(id)%3) * time.Second // a repeat has the same, as releases differ if it has not
				commands = append(commands, withTTL(ttl, &raftfsm.Allocate{Node: node, ID: id, Ports: []api.Port{pick(0)}}))
			}
		}
		after(fsm, 0, commands...)
		for range 4 {
			after(fsm, seconds()-time.Second)
			view := fsm.View()
			for _, lease := range allLeases(view) {
				fmt.Fprintln(checksum, lease.Node, lease.ID, lease.Ports[0].HostPort)
			}
			for node := range view.Nodes("") {
				fmt.Fprintln(checksum, node.Name, node.Version, node.Status.Ready, node.Status.Ranges["default"].Cooling)
			}
			remaining, _ := fsm.Advisor().NextDeadline()
			fmt.Fprintln(checksum, slices.Collect(view.Rung("set")), remaining)
		}
		must(t, fsm.Audit())
		if round%2 == 1 {
			fsm = restarted(t, fsm)
		}
	}
	same(t, "the checksum of what was left after each entry", checksum.Sum32(), released)
}
