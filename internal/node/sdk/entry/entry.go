// Package entry turns the process into a supervisor with the SDK, if it was started as one. The
// main package imports it for that effect. As for a supervisor without the SDK, an init function
// saves the memory of the packages that come after it.
package entry

import (
	"fmt"
	"os"
	"runtime/debug"

	"github.com/portd/portd/internal/node/sdk"
	"github.com/portd/portd/internal/node/supervisor"
)

// gcPercent has the collector start at a heap of 1 MB rather than 4.
const gcPercent = 25

func init() {
	if len(os.Args) != 3 || os.Args[1] != sdk.Verb {
		return
	}
	debug.SetGCPercent(gcPercent)
	if err := sdk.Supervise(supervisor.Dir(os.Args[2])); err != nil {
		fmt.Fprintln(os.Stderr, "portd:", err)
		os.Exit(1)
	}
	os.Exit(0)
}
