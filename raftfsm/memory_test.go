package raftfsm_test

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm"
)

// These tests read counters of the whole process, so they must not be parallel.

func matchID(number int) string { return fmt.Sprintf("match-%014d", number) }

// populated returns a state whose leases are as users ask for them, granted in random order. Lease i is on node i%nodes.
func populated(t *testing.T, nodes, leases int, ttl time.Duration) *raftfsm.FSM {
	t.Helper()
	fsm, game := new(raftfsm.FSM), allocate(t, "a", api.Port{Name: "game", Protocol: api.UDP, ContainerPort: 7777}).Ports
	fsm.Execute(wall, raftfsm.SetRanges{Version: 1, Ranges: map[string]api.PortList{"default": {{First: 7000, Last: 60000}}}})
	for _, i := range rand.New(rand.NewPCG(*firstSeed, 0)).Perm(leases) {
		must(t, after(fsm, 1, &raftfsm.Allocate{Node: fmt.Sprint("n", i%nodes), ID: matchID(i), Ports: game, TTL: api.Duration(ttl)})[0].Err())
	}
	return fsm
}

func TestLiveHeapOfALease(t *testing.T) {
	const leases = 10_000
	for name, c := range map[string]struct {
		nodes int
		ttl   time.Duration
		limit int
	}{
		"among a hundred":      {leases / 100, 0, 120},
		"with a TTL":           {leases / 100, time.Hour, 120},
		"on one large node":    {1, time.Hour, 120},
		"with a node for each": {leases, 0, 620}, // the race detector pads a name
	} {
		var granted, restored *raftfsm.FSM
		_, kept := memoryOf(func() { granted = populated(t, c.nodes, leases, c.ttl) })
		atMost(t, "bytes of a lease "+name, kept/leases, c.limit)
		_, kept = memoryOf(func() { restored = restarted(t, granted) })
		atMost(t, "bytes of a restored lease "+name, kept/leases, c.limit)
		runtime.KeepAlive(granted)
		runtime.KeepAlive(restored)
	}
}

func TestRenewalAllocatesNothingForALease(t *testing.T) {
	const perEntry = 5 // the commands, their reader, the results, the interface that holds them, and the answer
	for _, leases := range []int{100, 1000} {
		fsm, renew := populated(t, 1, leases, time.Hour), &raftfsm.Renew{Node: "n0"}
		for i := range leases {
			renew.IDs = append(renew.IDs, matchID(i))
		}
		entry := &raft.Log{Data: raftfsm.NewEntry(raftfsm.LatestRules, wall, time.Second, encode(renew))}
		atMost(t, fmt.Sprint("allocations to renew ", leases), int(testing.AllocsPerRun(10, func() { fsm.Apply(entry) })), perEntry)
	}
}

// A View shares a node's leases, so the next change has to copy some. That must not be all.
func TestChangeToALargeNodeCopiesLittle(t *testing.T) {
	fsm := populated(t, 1, 20_000, time.Hour)
	fsm.View()
	allocated, _ := memoryOf(func() { after(fsm, 1, &raftfsm.Free{Node: "n0", ID: matchID(0)}) })
	atMost(t, "bytes allocated", allocated, 16<<10)
}
