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
	// briefRetry is long enough to outlast a member's restart, and short enough to report a
	// wrong address soon.
	briefRetry = 3 * time.Second
)

// addConnectionFlags adds the flags that say how to reach a cluster. timeout holds its default.
func addConnectionFlags(command *cobra.Command, timeout *time.Duration) {
	addAddrFlag(command)
	command.Flags().DurationVar(timeout, "timeout", *timeout, "how long to wait for the cluster; if given, also how long to retry")
}

func addAddrFlag(command *cobra.Command) {
	command.Flags().StringSlice("addr", nil, "`addresses` of members, comma-separated (default $PORTD_ADDR, or "+client.DefaultAddr+")")
	command.Flags().String("ca-cert", "", "PEM `file` of the authorities to trust; addresses are then HTTPS (default $PORTD_CA_CERT)")
}

func addrsOf(command *cobra.Command) []string {
	if addrs, err := command.Flags().GetStringSlice("addr"); err == nil && command.Flags().Changed("addr") {
		return splitList(addrs)
	}
	return splitList([]string{os.Getenv(variableOf("addr"))})
}

// addWaitFlag adds a time that comes on top of --timeout.
func addWaitFlag(command *cobra.Command, wait *time.Duration, usage string) {
	command.Flags().DurationVar(wait, "wait", 0, usage)
}

// connect returns a client for a command that has the connection flags.
func connect(command *cobra.Command) (*client.Client, error) {
	flags := command.Flags()
	timeout, err := flags.GetDuration("timeout")
	if err != nil {
		return nil, err
	}
	if timeout <= 0 {
		return nil, errors.New("--timeout must be more than 0")
	}
	if flags.Changed("timeout") {
		return newClient(command, timeout)
	}
	return newClient(command, briefRetry)
}

// session has the client and the output of a command that talks to a cluster.
type session struct {
	*client.Client
	output
}

// timeout returns the command's --timeout.
func (s session) timeout() time.Duration {
	timeout, _ := s.command.Flags().GetDuration("timeout") // remote has added the flag
	return timeout
}

// afresh returns a context for a step that --wait does not cover. It lasts for --timeout and wait.
func (s session) afresh(wait time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeout(s.command.Context(), s.timeout()+wait)
}

// remote adds the connection and output flags to a command, and makes run its action.
func remote(command *cobra.Command, timeout time.Duration, run func(context.Context, session, []string) error) *cobra.Command {
	var s session
	addConnectionFlags(command, &timeout)
	s.addFlag(command)

	command.RunE = func(command *cobra.Command, args []string) (err error) {
		if s.Client, err = connect(command); err != nil {
			return err
		}
		wait, _ := command.Flags().GetDuration("wait")
		if wait < 0 {
			return errors.New("--wait must be 0 or more")
		}
		ctx, cancel := context.WithTimeout(command.Context(), timeout+wait)
		defer cancel()
		err = run(ctx, s, args)
		if refusal, ok := errors.AsType[*api.Error](err); ok && s.json {
			err = errors.Join(err, printJSON(s.output, api.ErrorResponse{Error: refusal}))
		}
		return asFailure(withTrustHint(err))
	}
	return command
}

// splitList reads addresses as people write them: with commas, spaces or both.
func splitList(items []string) []string {
	return strings.Fields(strings.ReplaceAll(strings.Join(items, " "), ",", " "))
}
