package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/portd/portd/api"
)

func historyCommand() *cobra.Command {
	var query api.HistoryQuery
	var allNodes bool
	command := remote(&cobra.Command{
		Use:   "history --port NUMBER | --id ID",
		Short: "Show who held a port, and how each lease ended",
		Long: `Show the leases that held a port or had an id: who was granted each, and when, why
and by whom it was ended. Without a time it covers all that portd has kept.

` + timeHelp,
		Example: `  portd history --node n3 --port 23507 --at 2027-01-04T14:02Z
  portd history --port 7000 --since 24h
  portd history --all-nodes --id call-9`,
		Args:        noArguments,
		Annotations: map[string]string{jsonLines: "true"},
		PreRunE: func(command *cobra.Command, _ []string) error {
			if err := refuseEmpty(command, "node", "id"); err != nil {
				return err
			}
			if query.Port == 0 && query.ID == "" {
				return errors.New("say what to look for: give --port or --id")
			}
			if allNodes {
				return query.Normalize()
			}
			return cmp.Or(defaultNode(command, &query.Node), query.Normalize())
		},
	}, shortWait, func(ctx context.Context, s session, _ []string) error {
		history, err := wholeHistory(ctx, s, query)
		if err != nil {
			return err
		}
		if s.json {
			err = printJSONLines(s.output, history.Items...)
		} else {
			err = show(s.output, history, func(w io.Writer) { printHistory(w, query, history.Items) })
		}
		switch since := timeCell(history.CompleteSince); {
		case query.Since.IsZero() && query.Until.IsZero():
			printNote(s.output, fmt.Sprintf("The history goes back to %s.", since))
		case history.CompleteSince.After(query.Since):
			s.command.PrintErrf("Warning: the history is complete only since %s, so a lease that ended before then is missing.\n", since)
		}
		return err
	})
	addNodeFlag(command, &query.Node)
	flags := command.Flags()
	flags.BoolVarP(&allNodes, "all-nodes", "A", false, "look on every node")
	flags.Var((*portNumberFlag)(&query.Port), "port", "the leases that held this `number`")
	flags.StringVar(&query.ID, "id", "", "the leases with this `id`")
	addTimeFlag(command, "at", &query.At, "only those that were held at this time")
	addTimeFlag(command, "since", &query.Since, "only those that were held at this time or later")
	addTimeFlag(command, "until", &query.Until, "only those that were held at this time or earlier")
	command.MarkFlagsMutuallyExclusive("node", "all-nodes")
	return command
}

// wholeHistory joins all pages. Events may be dropped meanwhile, so it keeps the latest CompleteSince.
func wholeHistory(ctx context.Context, s session, query api.HistoryQuery) (all api.History, _ error) {
	for {
		page, err := s.History(ctx, query, api.Page{Limit: api.MaxLimit, Cursor: all.Next})
		all.Items, all.Next = append(all.Items, page.Items...), page.Next
		if page.CompleteSince.After(all.CompleteSince) {
			all.CompleteSince = page.CompleteSince
		}
		if err != nil || page.Next == "" {
			return all, err
		}
	}
}

func printHistory(w io.Writer, query api.HistoryQuery, holdings []api.Holding) {
	if len(holdings) == 0 {
		row(w, fmt.Sprintf("No such lease is known on %s%s.", cmp.Or(query.Node, "any node"), onlyIf(!query.Since.IsZero() || !query.Until.IsZero(), " at that time")))
		return
	}
	printTable(w, holdings,
		always("NODE", func(h api.Holding) string { return h.Node }),
		always("ID", func(h api.Holding) string { return h.ID }),
		always("SERIAL", func(h api.Holding) string { return strconv.FormatUint(h.Serial, 10) }),
		always("PORTS", func(h api.Holding) string { return portsCell(h.Ports) }),
		always("GRANTED", func(h api.Holding) string { return timeCell(h.CreatedAt) }),
		always("BY", func(h api.Holding) string { return h.By }),
		always("ENDED", func(h api.Holding) string { return cmp.Or(timeCell(h.EndedAt), "still-held") }),
		always("REASON", func(h api.Holding) string { return string(h.Reason) }),
		always("ENDED-BY", func(h api.Holding) string { return h.EndedBy }),
		ifAny("TEAM", func(h api.Holding) string { return h.Team }),
		always("LABELS", func(h api.Holding) string { return labelsCell(h.Labels) }))
}
