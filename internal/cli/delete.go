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
		nodeKind.deleteCommand("Delete a node that has no leases", "end the node's leases too"),
		deleteRangeCommand(),
		placementKind.deleteCommand("Delete a placement, and free its ports", ""),
		deleteSetCommand(),
		deleteServerCommand(),
		autoscalerKind.deleteCommand("Delete an autoscaler; its set keeps its size", ""),
		serviceKind.deleteCommand("Delete a service; it stays until its balancer is removed", "free its node ports now, and do not wait for its balancer"),
		teamKind.deleteCommand("Delete a team that has no leases; its tokens can then write nothing", ""))
	command.Long = "Delete an object. It is no failure if there is none.\nTo end a lease, use: portd free"
	command.Example = `  portd delete placement match-42
  portd delete node n1 --force
  portd delete set lobby --wait 1m`
	return command
}

func deleteNode(c *client.Client, ctx context.Context, name string, options api.DeleteOptions) (bool, error) { //nolint:revive // a deleter is shaped like a method
	if options.Force {
		return c.ForceDeleteNode(ctx, name)
	}
	return c.DeleteNode(ctx, name)
}

func deleteRange(c *client.Client, ctx context.Context, name string, _ api.DeleteOptions) (bool, error) { //nolint:revive // a deleter is shaped like a method
	return c.DeleteRange(ctx, name)
}

func deleteTeam(c *client.Client, ctx context.Context, name string, _ api.DeleteOptions) (bool, error) { //nolint:revive // a deleter is shaped like a method
	return c.DeleteTeam(ctx, name)
}

func deleteRangeCommand() *cobra.Command {
	command := rangeKind.deleteCommand("Delete a range; its held ports stay held", "")
	command.Long = "Delete a range. Its held ports stay held, but nothing more can be picked from it.\nAt a terminal, it asks first if the range has leases."
	addYesFlag(command)
	return command
}

// questionForRange returns "" if there is no such range, or it has no lease.
func questionForRange(ctx context.Context, c *client.Client, name string) (string, error) {
	r, err := c.Range(ctx, name)
	if errors.Is(err, api.ErrNotFound) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	const mostCounted = api.DefaultLimit
	count := 0
	for _, err := range c.Leases(ctx, api.LeaseFilter{Range: r.Name}) {
		if err != nil {
			return "", fmt.Errorf("cannot tell whether the range has leases, so give --yes to delete it anyway: %w", err)
		}
		if count++; count == mostCounted {
			break
		}
	}
	return onlyIf(count > 0, fmt.Sprintf("The range %s has %s%s. Held ports stay held, but nothing more can be picked from it. Delete it?",
		r.Name, counted(count, "lease"), onlyIf(count == mostCounted, " or more"))), nil
}

// confirmDelete asks the kind's question, if it has one for the object.
func (k kind[T]) confirmDelete(ctx context.Context, s session, name string) error {
	if k.question == nil || !s.asksFirst() {
		return nil
	}
	question, err := k.question(ctx, s.Client, name)
	if err != nil || question == "" {
		return err
	}
	return s.confirm(question)
}

func deleteSetCommand() *cobra.Command {
	var wait time.Duration
	sets := setKind
	sets.delete = func(c *client.Client, ctx context.Context, name string, options api.DeleteOptions) (bool, error) {
		deleted, err := c.DeleteSetWith(ctx, name, options)
		if deleted && wait > 0 {
			// A set that is not being deleted is a new one of that name.
			var set api.Set
			set, err = awaitSet(ctx, c, api.Set{Name: name, Deleting: true}, wait, func(set api.Set) bool { return !set.Deleting })
			if remains := remainsOfSet(set); remains != "" && errors.Is(err, errGaveUp) {
				err = fmt.Errorf("%w\n%s", err, remains)
			}
		}
		if deleted && errors.Is(err, api.ErrNotFound) {
			err = nil
		}
		return deleted, err
	}
	command := sets.deleteCommand("Delete a set; it stays until its claimed servers have ended", "stop its Allocated and Reserved servers too")
	addWaitFlag(command, &wait, "how long to wait until the set has gone, with its last server")
	return command
}

// deleteCommand returns the kind's delete command. It has --force unless forceUsage is empty.
func (k kind[T]) deleteCommand(short, forceUsage string) *cobra.Command {
	var options api.DeleteOptions
	command := remote(&cobra.Command{
		Use:               k.singular + " NAME",
		Aliases:           []string{k.plural()},
		Short:             short,
		Example:           "  portd delete " + k.singular + " NAME",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: firstArgument(k.complete),
		PreRunE: func(command *cobra.Command, _ []string) error {
			if command.Flags().Changed("uid") && options.UID == "" {
				return errors.New("--uid is empty; leave it out to delete whatever has the name")
			}
			return nil
		},
	}, shortWait, func(ctx context.Context, s session, args []string) error {
		if err := k.confirmDelete(ctx, s, args[0]); err != nil {
			return err
		}
		// The time for an answer does not count.
		wait, _ := s.command.Flags().GetDuration("wait")
		ctx, cancel := s.afresh(wait)
		defer cancel()
		deleted, err := k.deletePresent(ctx, s.Client, args[0], options)
		if err != nil {
			return err
		}
		sentence := fmt.Sprintf("There is no %s %s.", k.singular, args[0])
		if deleted {
			sentence = k.describeDeleted(ctx, s.Client, args[0])
		} else if options.UID != "" {
			sentence = fmt.Sprintf("There is no %s %s with the uid %s.", k.singular, args[0], options.UID)
		}
		return showLine(s.output, api.DeleteResponse{Deleted: deleted}, sentence)
	})
	if forceUsage != "" {
		command.Flags().BoolVar(&options.Force, "force", false, forceUsage)
	}
	if k.uid != nil {
		command.Flags().StringVar(&options.UID, "uid", "", "delete it only if it has this `uid`")
	}
	return command
}

// describeDeleted says "Deleted" only of an object that nothing keeps any more.
func (k kind[T]) describeDeleted(ctx context.Context, c *client.Client, name string) string {
	if k.remains != nil {
		object, err := k.get(c, ctx, name)
		if err != nil && !errors.Is(err, api.ErrNotFound) {
			return fmt.Sprintf("The %s %s is being deleted.", k.singular, name)
		}
		if remains := k.remains(object); remains != "" {
			return fmt.Sprintf("The %s %s is being deleted. %s", k.singular, name, remains)
		}
	}
	return fmt.Sprintf("Deleted the %s %s.", k.singular, name)
}

func remainsOfSet(set api.Set) string {
	status := set.Status
	all, protected := status.Replicas+status.ShutdownReplicas, status.AllocatedReplicas+status.ReservedReplicas
	switch {
	case !set.Deleting || all == 0:
		return ""
	case protected == 0:
		return fmt.Sprintf("It still has %s to stop.", counted(all, "server"))
	default:
		return fmt.Sprintf("It still has %s (%d Allocated, %d Reserved), and stays until the last has ended.",
			counted(all, "server"), status.AllocatedReplicas, status.ReservedReplicas)
	}
}

func remainsOfService(service api.Service) string {
	return onlyIf(service.Deleting, "It stays until its balancer has removed it.")
}

// deletePresent deletes the object that has the name now. It looks up its uid, so
// that an attempt which arrives late cannot delete a newer one.
func (k kind[T]) deletePresent(ctx context.Context, c *client.Client, name string, options api.DeleteOptions) (bool, error) {
	if k.uid == nil || options.UID != "" {
		return k.delete(c, ctx, name, options)
	}
	present, err := k.get(c, ctx, name)
	if errors.Is(err, api.ErrNotFound) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	deleted, err := k.delete(c, ctx, name, api.DeleteOptions{UID: k.uid(present), Force: options.Force})
	if refusesField(err, "uid") {
		return k.delete(c, ctx, name, options)
	}
	return deleted, err
}
