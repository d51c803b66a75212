package raftfsm_test

import (
	"fmt"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm"
)

// These tests read counters of the whole process, so they must not be parallel.

// memoryOf returns the bytes that work allocates, and how many more are in use after it.
func memoryOf(work func()) (allocated, kept int) {
	var before, after runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&before)
	work()
	runtime.GC()
	runtime.ReadMemStats(&after)
	return int(after.TotalAlloc - before.TotalAlloc), int(after.HeapAlloc) - int(before.HeapAlloc)
}

func atMost(t *testing.T, what string, got, limit int) {
	t.Helper()
	if got > limit {
		t.Errorf("%s: %d, want at most %d", what, got, limit)
	}
}

func hostIP(i int) string { return fmt.Sprintf("10.0.%d.%d", i/256, i%256) }

// wholeRanges returns as many entries as a request may have: every port, each on an address of its own.
func wholeRanges(firstAddress int) (entries []api.Port) {
	for i := range api.MaxPorts {
		entries = append(entries, api.Port{Name: fmt.Sprint("p", i), Protocol: api.TCPUDP, HostIP: hostIP(firstAddress + i), HostPort: 1, Count: api.MaxPort})
	}
	return entries
}

func TestAdviceAndRefusalsLeaveNoMemoryOnNodes(t *testing.T) {
	const nodes = 500
	var fsm raftfsm.FSM
	fsm.Execute(wall, raftfsm.SetRanges{Version: 1, Ranges: map[string]api.PortList{"default": {{First: 1000, Last: 60000}}}})
	var names []string
	for i := range nodes {
		names = append(names, fmt.Sprint("n", i))
		fsm.Execute(wall, putNode(t, api.Node{Name: names[i]}),
			normalized(t, api.AllocateRequest{Node: names[i], ID: "web", Ports: []api.Port{{HostPort: 80}}}))
	}
	blocks := allocate(t, "a",
		api.Port{HostPort: 1000, Count: 55000, Protocol: api.TCP},
		api.Port{HostPort: 1000, Count: 55000, Protocol: api.UDP},
		api.Port{HostPort: 1000, Count: 55000, Protocol: api.SCTP},
	).Ports
	addressed := allocate(t, "a", wholeRanges(0)...).Ports
	for i := range addressed {
		addressed[i].HostPort, addressed[i].Count = 1000, 55000
	}
	fit := func(entries []api.Port, want bool) func() {
		return func() {
			for node, err := range fsm.Advisor().FitEach(names, entries) {
				same(t, "whether it fits on "+node, err == nil, want)
			}
		}
	}

	for name, work := range map[string]func(){
		"a fit of long blocks":         fit(blocks, true),
		"a fit of blocks with hostIPs": fit(addressed, true),
		"a fit that conflicts":         fit(allocate(t, "a", api.Port{HostPort: 80}).Ports, false),
		"an offer": func() {
			offer := fsm.Advisor().Offer(raftfsm.Demand{Ports: blocks, Scheduling: api.Distributed, Count: nodes})
			same(t, "the candidates", len(offer.Real), nodes)
		},
		"allocates that fail at their last entry": func() {
			for _, node := range names {
				refused := &raftfsm.Allocate{Node: node, ID: "a", Ports: append(slices.Clone(blocks), pick(1000))}
				same(t, "the refusal", codeOf(fsm.Execute(wall, refused)[0]), api.ErrRangeExhausted)
			}
		},
	} {
		allocated, kept := memoryOf(work)
		atMost(t, name+": bytes allocated for a node", allocated/nodes, 4096)
		atMost(t, name+": bytes kept for a node", kept/nodes, 100)
	}
	runtime.KeepAlive(&fsm)
}

func TestABlockWithAHostIPCostsTheSameAtAnyLength(t *testing.T) {
	const (
		leases   = 20
		blocks   = leases * api.MaxPorts
		perBlock = 1024 // bitsets of its own would take 16 KiB
	)
	// The range has as many spans as it may, and a freed block cools each.
	var spans api.PortList
	for i := range uint16(api.MaxSpans) {
		spans = append(spans, api.Span{First: 1000 + 10*i, Last: 1005 + 10*i})
	}
	fsm := new(raftfsm.FSM)
	fsm.Execute(wall, raftfsm.SetRanges{Version: 1, Ranges: map[string]api.PortList{"default": spans}, Cooldowns: map[string]time.Duration{"default": time.Minute}})
	var grants, frees []raftfsm.Command
	for i := range leases {
		grants = append(grants, allocate(t, fmt.Sprint(i), wholeRanges(i*api.MaxPorts)...))
		frees = append(frees, &raftfsm.Free{Node: "n1", ID: fmt.Sprint(i), Busy: true})
	}

	allocated, _ := memoryOf(func() { fsm.Execute(wall, grants...) })
	same(t, "the leases", fsm.View().LeaseCount(), leases)
	atMost(t, "bytes allocated to grant a block", allocated/blocks, perBlock)

	allocated, _ = memoryOf(func() { fsm = restarted(t, fsm) })
	atMost(t, "bytes allocated to restore a block", allocated/blocks, perBlock)

	allocated, _ = memoryOf(func() { fsm.Execute(wall, frees...) })
	same(t, "the leases", fsm.View().LeaseCount(), 0)
	atMost(t, "bytes allocated to free a block", allocated/blocks, perBlock)
	must(t, fsm.Audit())
}

func TestFitPlansOnceForAllUnknownNodes(t *testing.T) {
	var fsm raftfsm.FSM
	var names []string
	for i := range 1000 {
		names = append(names, fmt.Sprint("n", i))
	}
	entries := allocate(t, "a", wholeRanges(0)...).Ports
	allocations := testing.AllocsPerRun(1, func() {
		for _, err := range fsm.Advisor().FitEach(names, entries) {
			if err != nil {
				t.Fatal(err)
			}
		}
	})
	atMost(t, "allocations", int(allocations), 10)
}
