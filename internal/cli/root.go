// Package cli is portd's command line, with one file for each command.
package cli

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/portd/portd/internal/version"
)

// The exit statuses.
const (
	exitDone   = 0
	exitFailed = 1
	exitUsage  = 2
)

// Main runs the command in os.Args and returns its exit status.
func Main() int {
	root := &cobra.Command{
		Use:           "portd",
		Short:         "portd hands out network ports on many machines: fast, never twice, never leaked",
		Version:       version.String(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetVersionTemplate("portd {{.Version}}\n")
	root.AddCommand(serveCommand(), versionCommand())

	command, err := root.ExecuteC()
	if err == nil {
		return exitDone
	}
	fmt.Fprintln(os.Stderr, "portd:", err)
	if _, ok := errors.AsType[failure](err); ok {
		return exitFailed
	}
	fmt.Fprintf(os.Stderr, "Run '%s --help' for usage.\n", command.CommandPath())
	return exitUsage
}

// failure marks an error of a command's work. Any other is a mistake in how the
// command was called.
type failure struct{ error }

// work makes a cobra RunE of what a command does once its arguments are accepted.
func work(run func(*cobra.Command, []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		if err := run(command, args); err != nil {
			return failure{err}
		}
		return nil
	}
}
