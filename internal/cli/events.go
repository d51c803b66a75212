package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/portd/portd/api"
)

func eventsCommand() *cobra.Command {
	var query api.EventQuery
	var follows bool
	command := remote(&cobra.Command{
		Use:   "events",
		Short: "Show what has changed, and who changed it",
		Long: `Show what has changed on all nodes, oldest first, and who changed it.

An event must match all the filters. A server that has ended is shown with its reason,
exit code and last output. --follow waits out any outage, and misses no event: if
some were dropped before it could read them, it says so and fails.

` + timeHelp,
		Example: `  portd events --claim match-42
  portd events --node n3 --kind lease --since 1h
  portd events --set lobby --last 20 --follow
  portd events --after now --follow --json`,
		Args:        noArguments,
		Annotations: map[string]string{jsonLines: "true"},
		PreRunE: func(command *cobra.Command, _ []string) error {
			return cmp.Or(refuseEmpty(command, "kind", "action", "name", "node", "id", "set", "claim", "after"),
				checkCount(command, "last", &query.Last, api.MaxLimit), query.Normalize())
		},
	}, shortWait, func(_ context.Context, s session, _ []string) error {
		if follows {
			return s.untilInterrupted(func(ctx context.Context) error { return followEvents(ctx, s, query) })
		}
		return listEvents(s.command.Context(), s, query)
	})
	flags := command.Flags()
	flags.BoolVarP(&follows, "follow", "f", false, "then print events as they happen")
	flags.StringVar((*string)(&query.Kind), "kind", "", "only those of this `kind`, such as lease or server")
	flags.StringVar((*string)(&query.Action), "action", "", "only those with this `action`: granted, ended, created, changed or removed")
	flags.StringVar(&query.Name, "name", "", "only those of the objects with this `name`")
	flags.StringVar(&query.Node, "node", "", "only those of the node with this `name`, and of what is on it")
	flags.StringVar(&query.ID, "id", "", "only those of the leases with this `id`")
	flags.Var((*portNumberFlag)(&query.Port), "port", "only those of what holds this `number`")
	addLabelFilter(command, &query.Labels)
	flags.StringVar(&query.Set, "set", "", "only those of the set with this `name`, and its autoscaler, servers and leases")
	flags.StringVar(&query.Claim, "claim", "", "only those of the server that the claim with this `id` took")
	addTimeFlag(command, "since", &query.Since, "only those from this time on")
	addTimeFlag(command, "until", &query.Until, "only those up to this time")
	flags.IntVar(&query.Last, "last", 0, "start with the newest `N` that match")
	flags.StringVar(&query.After, "after", "", "start after this `cursor`, or with now at the present")
	command.MarkFlagsMutuallyExclusive("last", "after")
	command.MarkFlagsMutuallyExclusive("follow", "until")
	completeFlag(command, "kind", completeAmong(api.Kinds()))
	completeFlag(command, "action", completeAmong(api.Actions()))
	completeFlag(command, "node", nodeKind.complete)
	completeFlag(command, "set", setKind.complete)
	return command
}

func readEvents(ctx context.Context, s session, query api.EventQuery) (api.ChangeEvents, error) {
	return once(ctx, s, 0, func(ctx context.Context) (api.ChangeEvents, error) { return s.Events(ctx, query) })
}

// listEvents prints the events up to the present.
func listEvents(ctx context.Context, s session, query api.EventQuery) error {
	printer := newEventPrinter(s.output)
	for isFirst := true; ; isFirst = false {
		page, err := readEvents(ctx, s, query)
		if err != nil {
			return err
		}
		if len(page.Items) == 0 {
			printNote(s.output, onlyIf(isFirst && !s.json, "No event that is kept matches."))
			return nil
		}
		if err := printer.print(page.Items); err != nil || query.Last > 0 {
			return err
		}
		if query.Until.IsZero() {
			// A busy cluster would never answer with an empty page. This machine's clock may be wrong, so the newest event says when to stop.
			newest, err := readEvents(ctx, s, api.EventQuery{EventFilter: api.EventFilter{Kind: query.Kind, Node: query.Node}, Last: 1})
			if err != nil {
				return err
			}
			query.Until = slices.MaxFunc(append(newest.Items, page.Items...), func(a, b api.ChangeEvent) int { return a.Time.Compare(b.Time) }).Time
		}
		query.After = page.Next
	}
}

func followEvents(ctx context.Context, s session, query api.EventQuery) error {
	printer := newEventPrinter(s.output)
	page, err := readEvents(ctx, s, query)
	var cursor string
	for err == nil {
		if err := printer.print(page.Items); err != nil {
			return err
		}
		cursor = page.Next
		page, err = nextEvents(ctx, s, query.EventFilter, cursor)
	}
	if errors.Is(err, api.ErrExpired) {
		return fmt.Errorf("%w\nEvents were missed. To start again with the oldest that is kept, run this without --after", err)
	}
	printNote(s.output, onlyIf(cursor != "", "To go on from here, give --after "+cursor))
	return err
}
