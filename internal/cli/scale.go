package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/portd/portd/api"
	"github.com/portd/portd/client"
)

func scaleCommand() *cobra.Command {
	var replicas int
	var wait time.Duration
	command := remote(&cobra.Command{
		Use:   "scale SET N",
		Short: "Change how many servers a set keeps",
		Long: `Change how many servers a set keeps.

Servers that are Allocated or Reserved count toward N, and are never stopped by
this. If the set has an autoscaler, that decides again at its next run.`,
		Example: `  portd scale lobby 10
  portd scale lobby 0 --wait 1m`,
		Args:              cobra.ExactArgs(2),
		ValidArgsFunction: firstArgument(setKind.complete),
		PreRunE: func(_ *cobra.Command, args []string) (err error) {
			replicas, err = strconv.Atoi(args[1])
			if err != nil || replicas < 0 || replicas > api.MaxReplicas {
				return fmt.Errorf("the number of servers must be from 0 to %d, and is %.64q", api.MaxReplicas, args[1])
			}
			return nil
		},
	}, shortWait, func(ctx context.Context, s session, args []string) error {
		set, err := s.ScaleSet(ctx, args[0], replicas)
		if err == nil && wait > 0 {
			set, err = awaitSet(ctx, s.Client, set, wait, isSettled)
		}
		if err != nil {
			return err
		}
		return show(s.output, set, func(w io.Writer) { printSets(w, []api.Set{set}) })
	})
	addWaitFlag(command, &wait, "how long to wait until the set's servers are all up, and any surplus has gone")
	return command
}

func isSettled(set api.Set) bool {
	status := set.Status
	protected := status.AllocatedReplicas + status.ReservedReplicas
	return set.Replicas != nil && status.Replicas == max(*set.Replicas, protected) &&
		status.Replicas == status.ReadyReplicas+protected && status.ShutdownReplicas == 0
}

var errGaveUp = errors.New("gave up waiting")

// awaitSet watches a set until it is done, and fails with errGaveUp after wait.
func awaitSet(ctx context.Context, c *client.Client, set api.Set, wait time.Duration, done func(api.Set) bool) (_ api.Set, err error) {
	for end := time.Now().Add(wait); err == nil && !done(set); {
		left := time.Until(end).Round(time.Millisecond)
		if left <= 0 {
			return set, fmt.Errorf("%w after %v, and the set carries on; see: portd get servers %s", errGaveUp, wait, set.Name)
		}
		set, err = c.Set(ctx, set.Name, client.Watch(set.Version, min(left, time.Duration(api.DefaultWatch))))
	}
	return set, err
}
