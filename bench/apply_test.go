package bench

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/cli/bench/load"
	"github.com/portd/portd/raftfsm"
)

const opsPerEntry = 100

var onePort = []api.Port{{Name: "game", PortPolicy: api.Dynamic, Protocol: api.UDP, Range: api.DefaultRange, ContainerPort: 7777}}

// leaseID returns an id of 20 bytes. The ids of consecutive numbers sort in no order.
func leaseID(number int) string {
	return fmt.Sprintf("match-%014x", uint64(number)*0x9e3779b97f4a7c15>>8)
}

func grantOf(node, number int, ttl time.Duration) *raftfsm.Allocate {
	return &raftfsm.Allocate{Node: load.Node(node).String(), ID: leaseID(number), Ports: onePort, TTL: api.Duration(ttl)}
}

// stateWith returns a state machine with the given number of leases on each node.
func stateWith(b *testing.B, nodes, leases int) *raftfsm.FSM {
	return stateWithTTL(b, nodes, leases, 0)
}

// stateWithTTL grants the leases in random order. Lease number i is on node i%nodes.
func stateWithTTL(b *testing.B, nodes, leases int, ttl time.Duration) *raftfsm.FSM {
	state := new(raftfsm.FSM)
	ports := api.PortList{{First: 7000, Last: uint16(8000 + leases)}}
	state.Execute(time.Now(), raftfsm.SetRanges{Version: 1, Ranges: map[string]api.PortList{api.DefaultRange: ports}})
	for numbers := range slices.Chunk(rand.New(rand.NewPCG(1, 1)).Perm(nodes*leases), opsPerEntry) {
		var grants []raftfsm.Command
		for _, number := range numbers {
			grants = append(grants, grantOf(number%nodes, number, ttl))
		}
		mustChange(b, apply(state, entryOf(time.Microsecond, grants...)))
	}
	return state
}

func entryOf(elapsed time.Duration, commands ...raftfsm.Command) *raft.Log {
	var encoded []byte
	for _, command := range commands {
		encoded = raftfsm.AppendCommand(encoded, command)
	}
	return &raft.Log{Data: raftfsm.NewEntry(raftfsm.LatestRules, time.Now(), elapsed, encoded)}
}

func apply(state *raftfsm.FSM, entry *raft.Log) []raftfsm.Result {
	return state.Apply(entry).([]raftfsm.Result)
}

func mustChange(b *testing.B, results []raftfsm.Result) {
	for i := range results {
		if !results[i].Changed {
			b.Fatalf("a command changed nothing: %v", results[i].Err())
		}
	}
}

// churn returns entries that grant leases on random nodes, and free each some grants later. They leave none held.
func churn(nodes int, ttl time.Duration) (entries []*raft.Log) {
	const grants, held, firstNumber = 20_000, 64, 1 << 30
	random := rand.New(rand.NewPCG(2, 2))
	var commands, frees []raftfsm.Command
	for i := range grants {
		grant := grantOf(random.IntN(nodes), firstNumber+i, ttl)
		commands, frees = append(commands, grant), append(frees, &raftfsm.Free{Node: grant.Node, ID: grant.ID})
		if len(frees) > held {
			commands, frees = append(commands, frees[0]), frees[1:]
		}
	}
	for some := range slices.Chunk(append(commands, frees...), opsPerEntry) {
		entries = append(entries, entryOf(time.Microsecond, some...))
	}
	return entries
}

// A population is the leases that a state has throughout a benchmark.
type population struct {
	nodes, leases int // the latter on each node
	ttl           time.Duration
}

func (p population) run(b *testing.B, benchmark func(*testing.B, *raftfsm.FSM)) {
	b.Run(fmt.Sprintf("nodes=%d/leases=%d/ttl=%v", p.nodes, p.nodes*p.leases, p.ttl), func(b *testing.B) {
		if p.nodes*p.leases > 10_000 && testing.Short() {
			b.Skip("a larger case")
		}
		b.ReportAllocs()
		benchmark(b, stateWithTTL(b, p.nodes, p.leases, p.ttl))
	})
}

// An op is an allocate or a free, in entries of 100. Without other leases, most frees leave their node empty.
func BenchmarkApply(b *testing.B) {
	for _, p := range []population{{1000, 0, 0}, {1000, 4, 0}, {1000, 100, 0}, {1000, 100, time.Hour}, {10_000, 100, time.Hour}, {1, 50_000, time.Hour}} {
		p.run(b, func(b *testing.B, state *raftfsm.FSM) {
			entries := churn(p.nodes, p.ttl)
			for op := 0; b.Loop(); op++ {
				if op%opsPerEntry == 0 {
					mustChange(b, apply(state, entries[op/opsPerEntry%len(entries)]))
				}
			}
		})
	}
}

// An op is the renewal of one lease, in commands of 100 whose ids are in no order.
func BenchmarkApplyRenew(b *testing.B) {
	for _, p := range []population{{100, 100, time.Hour}, {1000, 100, time.Hour}, {10_000, 100, time.Hour}, {1, 50_000, time.Hour}} {
		p.run(b, func(b *testing.B, state *raftfsm.FSM) {
			var entries []*raft.Log
			for command := range p.nodes * p.leases / opsPerEntry {
				node, first := command%p.nodes, command/p.nodes*opsPerEntry
				renew := &raftfsm.Renew{Node: load.Node(node).String()}
				for i := range opsPerEntry {
					renew.IDs = append(renew.IDs, leaseID(node+(first+i)*p.nodes))
				}
				entries = append(entries, entryOf(time.Microsecond, renew))
			}
			for op := 0; b.Loop(); op++ {
				if op%opsPerEntry == 0 && apply(state, entries[op/opsPerEntry%len(entries)])[0].Renewal().Renewed != opsPerEntry {
					b.Fatal("a lease is missing")
				}
			}
		})
	}
}

// An op is the expiry of all leases, which are due together. A request may have to wait for one of its entries.
func BenchmarkApplyExpiry(b *testing.B) {
	for _, p := range []population{{100, 100, time.Hour}, {1000, 100, time.Hour}, {1, 50_000, time.Hour}} {
		p.run(b, func(b *testing.B, state *raftfsm.FSM) {
			saved, entries := snapshotOf(b, state), 0
			for b.Loop() {
				b.StopTimer()
				state := restored(b, saved)
				b.StartTimer()
				apply(state, entryOf(p.ttl))
				for entries++; isDue(state); entries++ {
					apply(state, entryOf(0))
				}
			}
			b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(entries), "µs/entry")
		})
	}
}

func isDue(state *raftfsm.FSM) bool {
	remaining, pending := state.Advisor().NextDeadline()
	return pending && remaining <= 0
}
