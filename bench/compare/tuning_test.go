package main

import (
	"runtime"
	"testing"

	"github.com/portd/portd/internal/portdtest"
)

// The load would otherwise ignore a GOMAXPROCS in its environment from the second run on.
func TestATuningLeavesTheThreadsAsItFoundThem(t *testing.T) {
	chosen := runtime.NumCPU() + 1
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(chosen))
	for _, each := range allTunings {
		each.useThreads()()
		portdtest.Equal(t, "the threads after the tuning "+each.String(), runtime.GOMAXPROCS(0), chosen)
	}
}
