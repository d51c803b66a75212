package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/portd/portd/api"
)

func rolloutStatusCommand() *cobra.Command {
	var wait time.Duration
	command := remote(&cobra.Command{
		Use:   "status SET",
		Short: "Say how far a set's rollout has come",
		Long: `Say how far a set's rollout has come.

With --wait, the exit status is 0 once the rollout is Draining or Complete. It is 1
if the rollout is Stalled, if the set has rolled back by itself, or if the time ends.`,
		Example:           "  portd rollout status arena --wait 10m",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: firstArgument(setKind.complete),
	}, shortWait, func(ctx context.Context, s session, args []string) error {
		set, err := setWithRevisions(ctx, s, args[0])
		if err != nil {
			return err
		}
		if s.command.Flags().Changed("wait") {
			return followRollout(ctx, s, set, wait)
		}
		return show(s.output, set, func(w io.Writer) {
			row(w, describeRollout(set))
			printConditions(w, set)
		})
	})
	addWaitFlag(command, &wait, "how long to wait until the rollout has succeeded or failed")
	return command
}

// followRollout prints each step of a rollout until that has an outcome, or wait has passed.
func followRollout(ctx context.Context, s session, set api.Set, wait time.Duration) error {
	var said string
	var failure error
	set, err := awaitSet(ctx, s.Client, set, wait, func(set api.Set) (ended bool) {
		if step := describeRollout(set); step != said {
			s.say(step)
			said = step
		}
		ended, failure = rolloutOutcome(set)
		return ended
	})
	if err != nil && !errors.Is(err, errGaveUp) {
		return err
	}
	return errors.Join(failure, err, show(s.output, set, func(w io.Writer) { printConditions(w, set) }))
}

func rolloutOutcome(set api.Set) (ended bool, failure error) {
	switch rollout := set.Status.Rollout; {
	case set.RolledBackFrom != 0:
		return true, fmt.Errorf("revision %d stalled, and the set rolled back to revision %d; see: portd get set %s", set.RolledBackFrom, set.Revision, set.Name)
	case rollout.Revision != set.Revision: // the status is still that of the rollout before
		return false, nil
	case rollout.State == api.RolloutStalled:
		return true, fmt.Errorf("the rollout has stalled; see why with: portd get server SERVER for one that has failed, or else portd get servers %s; go back with: portd rollout undo %[1]s", set.Name)
	default:
		return rollout.State == api.RolloutDraining || rollout.State == api.RolloutComplete, nil
	}
}

func describeRollout(set api.Set) string {
	rollout := set.Status.Rollout
	text := fmt.Sprintf("%s: %s", rollout.State, describeRevision(set))
	if set.RolledBackFrom != 0 {
		text += fmt.Sprintf(", rolled back from revision %d", set.RolledBackFrom)
	}
	if rollout.Message != "" {
		text += "; " + rollout.Message
	}
	return text
}

func rolloutHistoryCommand() *cobra.Command {
	return remote(&cobra.Command{
		Use:               "history SET",
		Short:             "List the revisions to which a set can return",
		Example:           "  portd rollout history arena\n  portd rollout history arena --json",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: firstArgument(setKind.complete),
	}, shortWait, func(ctx context.Context, s session, args []string) error {
		set, err := setWithRevisions(ctx, s, args[0])
		if err != nil {
			return err
		}
		revisions, err := s.Revisions(ctx, set.Name)
		if err != nil {
			return err
		}
		return show(s.output, api.List[api.Revision]{Items: revisions, Version: set.Version}, func(w io.Writer) { printRevisions(w, set, revisions) })
	})
}

func printRevisions(w io.Writer, set api.Set, revisions []api.Revision) {
	notes := map[int]string{set.PreviousRevision: "previous"}
	notes[set.RolledBackFrom] = "rolled-back"
	notes[set.Revision] = "current"
	row(w, "REVISION", "BUILD", "IMAGE", "AGE", "NOTE")
	for _, r := range revisions {
		row(w, strconv.Itoa(r.Revision), cmp.Or(r.Template.Build, absent), cmp.Or(r.Template.Image, absent), ageCell(r.CreatedAt), cmp.Or(notes[r.Revision], absent))
	}
}
