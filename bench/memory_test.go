package bench

import (
	"bytes"
	"io"
	"runtime"
	"testing"
	"time"

	"github.com/portd/portd/raftfsm"
)

func snapshotOf(b *testing.B, state *raftfsm.FSM) []byte {
	var saved bytes.Buffer
	if err := state.View().Save(&saved); err != nil {
		b.Fatal(err)
	}
	return saved.Bytes()
}

func restored(b *testing.B, saved []byte) *raftfsm.FSM {
	state := new(raftfsm.FSM)
	if err := state.Restore(io.NopCloser(bytes.NewReader(saved))); err != nil {
		b.Fatal(err)
	}
	return state
}

func liveHeap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// The live heap of a lease, with its share of its node's: after grants in random order, and after a restart.
func BenchmarkLeaseHeap(b *testing.B) {
	for _, c := range []struct {
		name string
		population
	}{
		{"no-ttl", population{scaled(10_000), 100, 0}},
		{"ttl", population{scaled(10_000), 100, time.Hour}},
		{"alone-on-its-node", population{scaled(100_000), 1, 0}},
		{"alone-with-ttl", population{scaled(100_000), 1, time.Hour}},
		{"all-on-one-node", population{1, scaled(50_000), time.Hour}},
	} {
		b.Run(c.name, func(b *testing.B) {
			leases := float64(c.nodes * c.leases)
			for b.Loop() {
				before := liveHeap()
				state := stateWithTTL(b, c.nodes, c.leases, c.ttl)
				b.ReportMetric((liveHeap()-before)/leases, "B/granted")

				saved := snapshotOf(b, state)
				before = liveHeap()
				state = restored(b, saved)
				b.ReportMetric((liveHeap()-before)/leases, "B/restored")
				runtime.KeepAlive(state)
				runtime.KeepAlive(saved)
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}

// An op writes or reads the snapshot of a million leases with TTLs, or is one collection of their heap.
func BenchmarkSnapshot(b *testing.B) {
	state := stateWithTTL(b, scaled(10_000), 100, time.Hour)
	run := func(name string, op func(*testing.B)) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				op(b)
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*scaled(1_000_000)), "ns/lease")
		})
	}
	run("collect", func(*testing.B) { runtime.GC() })
	run("save", func(b *testing.B) {
		if err := state.View().Save(io.Discard); err != nil {
			b.Fatal(err)
		}
	})
	saved := snapshotOf(b, state)
	run("restore", func(b *testing.B) { restored(b, saved) })
}
