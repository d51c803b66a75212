package bench

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/cli/bench/load"
	"github.com/portd/portd/raftfsm"
)

var onePort = []api.Port{{PortPolicy: api.Dynamic, Protocol: api.TCP, Range: api.DefaultRange}}

// stateWith returns a state machine with the given number of leases on each node.
func stateWith(b *testing.B, nodes, leases int) *raftfsm.FSM {
	state := new(raftfsm.FSM)
	state.Execute(time.Now(), raftfsm.SetRanges{Version: 1, Ranges: map[string]api.PortList{api.DefaultRange: {{First: 7000, Last: 8000}}}})
	for node := range load.Node(nodes) {
		for id := range leases {
			mustChange(b, state.Execute(time.Now(), &raftfsm.Allocate{Node: node.String(), ID: "kept-" + strconv.Itoa(id), Ports: onePort}))
		}
	}
	return state
}

func mustChange(b *testing.B, results []raftfsm.Result) {
	for i := range results {
		if !results[i].Changed {
			b.Fatalf("a command changed nothing: %v", results[i].Err())
		}
	}
}

// churn returns entries that grant a lease on every node, and then free them all.
func churn(nodes, opsPerEntry int) []*raft.Log {
	var entries []*raft.Log
	var commands []byte
	for op := range 2 * nodes {
		node := load.Node(op % nodes).String()
		if op < nodes {
			commands = raftfsm.AppendCommand(commands, &raftfsm.Allocate{Node: node, ID: "match", Ports: onePort})
		} else {
			commands = raftfsm.AppendCommand(commands, &raftfsm.Free{Node: node, ID: "match"})
		}
		if (op+1)%opsPerEntry == 0 {
			entries = append(entries, &raft.Log{Data: raftfsm.NewEntry(raftfsm.LatestRules, time.Now(), 0, commands)})
			commands = nil
		}
	}
	return entries
}

// An op is an allocate or a free, in entries of 100.
func BenchmarkApply(b *testing.B) {
	const opsPerEntry = 100
	for _, leases := range []int{4, 100} {
		b.Run(fmt.Sprintf("leases=%d", leases*load.DefaultNodes), func(b *testing.B) {
			if leases > 4 && testing.Short() {
				b.Skip("a larger case")
			}
			state, entries := stateWith(b, load.DefaultNodes, leases), churn(load.DefaultNodes, opsPerEntry)
			b.ReportAllocs()
			for op := 0; b.Loop(); op++ {
				if op%opsPerEntry == 0 {
					mustChange(b, state.Apply(entries[op/opsPerEntry%len(entries)]).([]raftfsm.Result))
				}
			}
		})
	}
}
