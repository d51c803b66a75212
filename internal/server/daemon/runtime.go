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

// TuneRuntime tunes Go's runtime for a member, unless GOMAXPROCS and GOGC are set. It affects
// the whole process.
func TuneRuntime() {
	if os.Getenv("GOMAXPROCS") == "" {
		// A thread that blocks in fsync keeps its place in GOMAXPROCS for a while, and under
		// load one nearly always does. One extra keeps every core busy.
		runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + 1)
	}
	if os.Getenv("GOGC") == "" {
		paceCollector()
	}
}

// paceCollector sets GOGC from the size of the live heap, and runs again after each collection.
func paceCollector() {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(gcPercentFor(live[0].Value.Uint64()))
	runtime.AddCleanup(new(*byte), func(struct{}) { paceCollector() }, struct{}{})
}

func gcPercentFor(liveBytes uint64) int {
	return int(min(max(100*garbageAllowed/max(liveBytes, 1), leastGCPercent), mostGCPercent))
}
