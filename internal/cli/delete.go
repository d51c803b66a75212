package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/portd/portd/api"
	"github.com/portd/portd/client"
)

func deleteCommand() *cobra.Command {
	command := group("delete", "Delete an object",
		deleteNodeCommand(),
		rangeKind.deleteCommand("Delete a range; its held ports stay held"),
		placementKind.deleteCommand("Delete a placement, and free its ports"),
		deleteSetCommand(),
		deleteServerCommand(),
		autoscalerKind.deleteCommand("Delete an autoscaler; its set keeps its size"),
		deleteServiceCommand())
	command.Long = "Delete an object. It is no failure if there is none.\nTo end a lease, use: portd free"
	command.Example = `  portd delete placement match-42
  portd delete node n1 --force
  portd delete set lobby --wait 1m`
	return command
}

func deleteNodeCommand() *cobra.Command {
	return nodeKind.forcibleDeleteCommand("Delete a node that has no leases", (*client.Client).ForceDeleteNode, "end the node's leases too")
}

func deleteServiceCommand() *cobra.Command {
	return serviceKind.forcibleDeleteCommand("Delete a service; it stays until its balancer is removed", (*client.Client).ForceDeleteService,
		"free its node ports now, and do not wait for its balancer")
}

func (k kind[T]) forcibleDeleteCommand(short string, forced deleter, usage string) *cobra.Command {
	var force bool
	plain := k.delete
	k.delete = func(c *client.Client, ctx context.Context, name string) (bool, error) {
		if force {
			return forced(c, ctx, name)
		}
		return plain(c, ctx, name)
	}
	command := k.deleteCommand(short)
	command.Flags().BoolVar(&force, "force", false, usage)
	return command
}

func deleteSetCommand() *cobra.Command {
	var force bool
	var wait time.Duration
	sets := setKind
	sets.delete = func(c *client.Client, ctx context.Context, name string) (deleted bool, err error) {
		if force {
			deleted, err = c.ForceDeleteSet(ctx, name)
		} else {
			deleted, err = c.DeleteSet(ctx, name)
		}
		if deleted && wait > 0 {
			// A set that is not being deleted is a new one of that name.
			_, err = awaitSet(ctx, c, api.Set{Name: name, Deleting: true}, wait, func(set api.Set) bool { return !set.Deleting })
		}
		if deleted && errors.Is(err, api.ErrNotFound) {
			err = nil
		}
		return deleted, err
	}
	command := sets.deleteCommand("Delete a set; it stays until its claimed servers have ended")
	command.Flags().BoolVar(&force, "force", false, "stop its Allocated and Reserved servers too")
	addWaitFlag(command, &wait, "how long to wait until the set has gone, with its last server")
	return command
}

func (k kind[T]) deleteCommand(short string) *cobra.Command {
	return remote(&cobra.Command{
		Use:               k.singular + " NAME",
		Aliases:           []string{k.plural()},
		Short:             short,
		Example:           "  portd delete " + k.singular + " NAME",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: firstArgument(k.complete),
	}, shortWait, func(ctx context.Context, s session, args []string) error {
		deleted, err := k.delete(s.Client, ctx, args[0])
		if err != nil {
			return err
		}
		sentence := "Deleted the %s %s."
		if !deleted {
			sentence = "There is no %s %s."
		}
		return showLine(s.output, api.DeleteResponse{Deleted: deleted}, fmt.Sprintf(sentence, k.singular, args[0]))
	})
}
