package cli

import (
	"context"
	"errors"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/portd/portd/api"
	"github.com/portd/portd/client"
)

// How long a command waits for a cluster, unless --timeout says otherwise.
const (
	shortWait = 30 * time.Second
	longWait  = 15 * time.Minute
	// briefRetry rides out a restart, and yet soon reports a wrong address.
	briefRetry = 3 * time.Second
)

// addConnectionFlags adds the flags that say how to reach a cluster. timeout holds its default.
func addConnectionFlags(command *cobra.Command, timeout *time.Duration) {
	flags := command.Flags()
	flags.StringSlice("addr", nil, "`addresses` of members, comma-separated (default $PORTD_ADDR, or "+client.DefaultAddr+")")
	flags.DurationVar(timeout, "timeout", *timeout, "how long to wait for the cluster; if given, also how long to retry")
}

// connect returns a client for a command that has the connection flags.
func connect(command *cobra.Command) (*client.Client, error) {
	flags := command.Flags()
	addrs, addrErr := flags.GetStringSlice("addr")
	timeout, timeoutErr := flags.GetDuration("timeout")
	if err := errors.Join(addrErr, timeoutErr); err != nil {
		return nil, err
	}
	if timeout <= 0 {
		return nil, errors.New("--timeout must be more than 0")
	}
	if !flags.Changed("addr") {
		addrs = []string{os.Getenv(variableOf("addr"))}
	}
	config := client.Config{Addrs: splitList(addrs), RetryFor: briefRetry}
	if flags.Changed("timeout") {
		config.RetryFor = timeout
	}
	return client.New(config)
}

// session is what a command that talks to a cluster works with.
type session struct {
	*client.Client
	output
}

// remote gives a command the flags that all clients share, and run as its work.
func remote(command *cobra.Command, timeout time.Duration, run func(context.Context, session, []string) error) *cobra.Command {
	var s session
	addConnectionFlags(command, &timeout)
	s.addFlag(command)

	command.RunE = func(command *cobra.Command, args []string) (err error) {
		if s.Client, err = connect(command); err != nil {
			return err
		}
		// The time for which a command is told to wait comes on top.
		wait, _ := command.Flags().GetDuration("wait")
		ctx, cancel := context.WithTimeout(command.Context(), timeout+wait)
		defer cancel()
		err = run(ctx, s, args)
		if refusal, ok := errors.AsType[*api.Error](err); ok && s.json {
			err = errors.Join(err, printJSON(s.output, api.ErrorResponse{Error: refusal}))
		}
		return asFailure(err)
	}
	return command
}

// splitList reads addresses as people write them: with commas, spaces or both.
func splitList(items []string) []string {
	return strings.Fields(strings.ReplaceAll(strings.Join(items, " "), ",", " "))
}
