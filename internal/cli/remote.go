package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/portd/portd/client"
)

// How long a command waits for a cluster, unless --timeout says otherwise.
const (
	shortWait = 30 * time.Second
	longWait  = 15 * time.Minute
)

// session is what a command that talks to a cluster works with.
type session struct {
	*client.Client
	output
}

// remote gives a command the flags that all clients share, and run as its work.
func remote(command *cobra.Command, timeout time.Duration, run func(context.Context, session, []string) error) *cobra.Command {
	var s session
	var addrs []string
	flags := command.Flags()
	flags.StringSliceVar(&addrs, "addr", nil, "`addresses` of members, comma-separated (default $PORTD_ADDR, or "+client.DefaultAddr+")")
	flags.DurationVar(&timeout, "timeout", timeout, "how long to wait for the cluster")
	s.addFlag(command)

	command.RunE = func(command *cobra.Command, args []string) (err error) {
		if !flags.Changed("addr") {
			addrs = []string{os.Getenv(variableOf("addr"))}
		}
		if s.Client, err = client.New(client.Config{Addrs: splitList(addrs)}); err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(command.Context(), timeout)
		defer cancel()
		return asFailure(run(ctx, s, args))
	}
	return command
}

// splitList reads addresses as people write them: with commas, spaces or both.
func splitList(items []string) []string {
	return strings.Fields(strings.ReplaceAll(strings.Join(items, " "), ",", " "))
}

// output prints either text for people or the API's JSON.
type output struct {
	json    bool
	command *cobra.Command
}

func (o *output) addFlag(command *cobra.Command) {
	o.command = command
	command.Flags().BoolVar(&o.json, "json", false, "print JSON")
}

// show prints value as JSON, or else has text write it, with tabs between columns.
func show[T any](o output, value T, text func(io.Writer)) error {
	if o.json {
		encoder := json.NewEncoder(o.command.OutOrStdout())
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		return encoder.Encode(value)
	}
	table := tabwriter.NewWriter(o.command.OutOrStdout(), 0, 0, 3, ' ', 0)
	text(table)
	return table.Flush()
}

// row writes one line of a table. A failure to write shows when it is flushed.
func row(table io.Writer, cells ...string) {
	_, _ = fmt.Fprintln(table, strings.Join(cells, "\t"))
}
