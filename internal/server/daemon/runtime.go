package daemon

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	// garbageAllowed is how much a small heap may grow between two collections.
	// Each scans every connection's stack, however little is live.
	garbageAllowed = 64 << 20
	// These bound GOGC. A large heap gets Go's default.
	leastGCPercent, mostGCPercent = 100, 400
)

// TuneRuntime suits Go's runtime to a member, as far as GOMAXPROCS and GOGC do
// not say otherwise. It is for a process that does nothing else.
func TuneRuntime() {
	if os.Getenv("GOMAXPROCS") == "" {
		// A thread that waits for a sync keeps its share of GOMAXPROCS for a while,
		// and under load one nearly always does. A core would stand idle.
		runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + 1)
	}
	if os.Getenv("GOGC") == "" {
		paceCollector()
	}
}

// paceCollector calls itself again after each collection.
func paceCollector() {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(gcPercentFor(live[0].Value.Uint64()))
	runtime.AddCleanup(new(*byte), func(struct{}) { paceCollector() }, struct{}{})
}

func gcPercentFor(liveBytes uint64) int {
	return int(min(max(100*garbageAllowed/max(liveBytes, 1), leastGCPercent), mostGCPercent))
}
