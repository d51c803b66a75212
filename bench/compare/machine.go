package main

import (
	"fmt"
	"runtime"
	"runtime/debug"
)

func describeMachine() string {
	return fmt.Sprintf("%s, %d cores, %s/%s, %s",
		cpuModel(), runtime.NumCPU(), osName(), runtime.GOARCH, runtime.Version())
}

// linkedVersion is the version of a module that is built into this program.
func linkedVersion(module string) string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, dep := range info.Deps {
			if dep.Path == module {
				return dep.Version
			}
		}
	}
	return "(unknown version)"
}
