// Package entry turns the process into a server's supervisor, if it was started as one. The main
// package imports it for that effect.
//
// It does so in an init function, to save memory: a machine has one supervisor for each server,
// and to initialize the rest of portd would take more than the supervisor needs in all. Go
// initializes packages in the order of their paths, each once its imports are done. The packages
// that are costly import net, which comes after all that a supervisor imports.
//
// A supervisor that needs more of the program is started with another verb: see [supervisor.Extension].
package entry

import (
	"fmt"
	"os"

	"github.com/portd/portd/internal/node/supervisor"
)

func init() {
	if len(os.Args) != 3 || os.Args[1] != supervisor.Verb {
		return
	}
	if err := supervisor.Supervise(supervisor.Dir(os.Args[2]), supervisor.Hooks{}); err != nil {
		fmt.Fprintln(os.Stderr, "portd:", err)
		os.Exit(1)
	}
	os.Exit(0)
}
