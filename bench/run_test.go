package bench

import (
	"runtime"
	"testing"

	"github.com/portd/portd/internal/cli/bench/load"
)

// run puts b.N ops of a load on a system in this process.
func run(b *testing.B, config load.Config) {
	config.Ops = b.N
	var result load.Result
	var err error
	objects, bytes := allocations(func() { result, err = load.Run(b.Context(), config) })
	if err != nil {
		b.Fatal(err)
	}
	result.Report(b)

	// The leases that a load keeps are granted and freed outside its timed ops.
	ops := float64(result.Ops + 2*load.Kept*config.Conns)
	b.ReportAllocs()
	b.ReportMetric(objects/ops, "allocs/op")
	b.ReportMetric(bytes/ops, "B/op")
}

// allocations returns what the whole process takes from the heap during work.
func allocations(work func()) (objects, bytes float64) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return float64(after.Mallocs - before.Mallocs), float64(after.TotalAlloc - before.TotalAlloc)
}
