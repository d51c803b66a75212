// Package cli is portd's command line, with one file for each command. It runs in the portd
// process, whichever command that is: it parses flags, calls the client or the package that
// implements the command, and prints the result.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/portd/portd/internal/version"
)

// The exit statuses.
const (
	exitDone   = 0
	exitFailed = 1
	exitUsage  = 2
	// exitRunFailed is a failure of portd run itself, which leaves the others to its command.
	exitRunFailed = 125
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
	cobra.EnableCaseInsensitive, cobra.EnableCommandSorting = true, false
	addSection(root, "Ports:", runCommand(), allocateCommand(), renewCommand(), freeCommand(), syncCommand())
	addSection(root, "Game servers:", agentCommand(), devCommand(), scaleCommand(), rolloutCommand(), claimCommand(), changeCommand(), logsCommand())
	addSection(root, "Services:", balancerCommand())
	addSection(root, "Objects:", getCommand(), applyCommand(), deleteCommand(), cordonCommand(), drainCommand(), uncordonCommand())
	addSection(root, "History:", eventsCommand(), historyCommand())
	addSection(root, "Cluster:", serveCommand(), keygenCommand(), clusterCommand(), snapshotCommand(), benchCommand())
	root.AddCommand(versionCommand(), runSupervisorCommand())
	root.InitDefaultCompletionCmd()
	acceptEarlySwitches(root)
	explainUnknownCommands(root)
	explainUnknownTopics(root)

	command, err := root.ExecuteContextC(takeToken(context.Background()))
	if err == nil {
		return exitDone
	}
	failed, ok := errors.AsType[failure](err)
	if !ok || failed.cause != nil {
		fmt.Fprintln(os.Stderr, "portd:", printableLines(err.Error()))
	}
	if ok {
		return failed.status
	}
	fmt.Fprintf(os.Stderr, "Run '%s --help' for usage.\n", command.CommandPath())
	return exitUsage
}

func addSection(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, command := range commands {
		command.GroupID = title
	}
	root.AddCommand(commands...)
}

// acceptEarlySwitches lets a flag without a value stand before its command, as
// in "portd get --json nodes". Cobra would take the next word for its value.
func acceptEarlySwitches(parent *cobra.Command) {
	for _, command := range parent.Commands() {
		acceptEarlySwitches(command)
		command.Flags().VisitAll(func(flag *pflag.Flag) {
			if flag.Value.Type() == "bool" && parent.Flags().Lookup(flag.Name) == nil {
				parent.Flags().Bool(flag.Name, false, "")
				parent.Flags().Lookup(flag.Name).Hidden = true
			}
		})
	}
}

// failure marks an error that happened while a command ran. Any other error is a usage error.
type failure struct {
	status int
	// cause is nil if there is nothing to say.
	cause error
}

func (f failure) Error() string { return fmt.Sprint(f.cause) }

func asFailure(err error) error {
	if err == nil {
		return nil
	}
	return failure{exitFailed, err}
}

// action makes a cobra RunE whose errors are failures, not usage errors.
func action(run func(*cobra.Command, []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error { return asFailure(run(command, args)) }
}

// group returns a command that only holds others.
func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	parent := &cobra.Command{Use: name, Short: short}
	parent.AddCommand(commands...)
	return parent
}

// checkCount checks a flag's number if it was given, and otherwise sets it to 0.
func checkCount(command *cobra.Command, flag string, count *int, most int) error {
	if !command.Flags().Changed(flag) {
		*count = 0
	} else if *count < 1 || *count > most {
		return fmt.Errorf("--%s must be from 1 to %d", flag, most)
	}
	return nil
}
