package cli

import (
	"context"
	"errors"
	"io"
	"reflect"
	"time"

	"github.com/spf13/cobra"

	"github.com/portd/portd/api"
	"github.com/portd/portd/client"
)

func changeCommand() *cobra.Command {
	command := group("change", "Change a server's state, labels, annotations, counters or lists", changeServerCommand())
	command.Example = "  portd change server SERVER --label mode=duel"
	return command
}

func changeServerCommand() *cobra.Command {
	var change api.ServerChange
	command := remote(&cobra.Command{
		Use:     "server [SET/]SERVER",
		Aliases: []string{"servers"},
		Short:   "Change a server's state, labels, annotations, counters or lists",
		Long:    "Change a server's state, labels, annotations, counters or lists. The change is made whole or not at all.",
		Example: `  portd change server SERVER --label mode=duel --remove-annotation map
  portd change server SERVER --state Reserved --reserve-for 10m
  portd change server SERVER --state Unhealthy --message 'players report lag'`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: firstArgument(completeServer),
		PreRunE: func(*cobra.Command, []string) error {
			if reflect.ValueOf(change).IsZero() {
				return errors.New("give a flag that says what to change")
			}
			return change.Normalize()
		},
	}, shortWait, func(ctx context.Context, s session, args []string) error {
		server, err := new(serverQuery).find(ctx, s, args[0])
		if err != nil {
			return err
		}
		// These states end a claim, which must not be one that came after the read.
		if change.State == api.ServerReady || change.State == api.ServerReserved {
			change.IfVersion = server.Version
		}
		if server, err = s.ChangeServer(ctx, server.Set, server.Name, change); err != nil {
			return err
		}
		return show(s.output, server, func(w io.Writer) { printServer(w, server) })
	})
	flags := command.Flags()
	flags.StringVar((*string)(&change.State), "state", "", "the new `state`: Ready, Reserved, Allocated, Error, Unhealthy or Shutdown")
	flags.DurationVar((*time.Duration)(&change.ReserveFor), "reserve-for", 0, "with --state Reserved, how long until it is Ready again")
	flags.StringVar((*string)(&change.Reason), "reason", "", "the `reason` for which it ends (default Requested)")
	flags.StringVar(&change.Message, "message", "", "a `text` that says why it ends")
	addEditFlags(flags, &change.Labels, &change.Annotations, &change.Counters, &change.Lists)
	flags.StringArrayVar(&change.RemoveLabels, "remove-label", nil, "the `key` of a label to remove; repeatable")
	flags.StringArrayVar(&change.RemoveAnnotations, "remove-annotation", nil, "the `key` of an annotation to remove; repeatable")
	return command
}

// stopServer makes a server Shutdown, and says why if the cluster can record that.
func stopServer(ctx context.Context, c *client.Client, server api.Server, reason api.ServerReason, message string) error {
	_, err := c.ChangeServer(ctx, server.Set, server.Name, api.ServerChange{State: api.ServerShutdown, Reason: reason, Message: message})
	if refusesField(err, "reason") {
		_, err = c.ChangeServer(ctx, server.Set, server.Name, api.ServerChange{State: api.ServerShutdown})
	}
	return err
}

// refusesField reports whether a field was refused. For a request that the command has checked,
// that means a member which has yet to be upgraded.
func refusesField(err error, field string) bool {
	refusal, ok := errors.AsType[*api.Error](err)
	return ok && refusal.Field == field
}
