package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/node/agent"
)

const (
	// sharedStateDir is the usual state directory of agents that share one.
	sharedStateDir = "/var/lib/portd-agent"
	// setStateDirs matches those that the systemd unit gives to each set.
	setStateDirs = "/var/lib/portd-sets/*"
)

// logQuery is what portd logs was asked for.
type logQuery struct {
	// set is empty if only the server was named.
	set, server string
	follow      bool
	stateDir    string
	timeout     time.Duration
}

func logsCommand() *cobra.Command {
	q := logQuery{timeout: shortWait}
	command := &cobra.Command{
		Use:   "logs [SET/]SERVER",
		Short: "Print what a server has written",
		Long: `Print what a server has written.

On the server's machine, this prints its log, and needs no cluster. Elsewhere it
prints the last 2 KiB that a failed server wrote, and names the machine.`,
		Example: `  portd logs SERVER
  portd logs SERVER -f --state-dir /srv/portd-agent`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: firstArgument(completeServer),
		PreRunE:           func(_ *cobra.Command, args []string) error { return q.parse(args[0]) },
		RunE:              action(func(command *cobra.Command, _ []string) error { return q.print(command) }),
	}
	command.Flags().BoolVarP(&q.follow, "follow", "f", false, "keep printing until the server has ended")
	command.Flags().StringVar(&q.stateDir, "state-dir", "", "the agent's state `directory` (default "+defaultStateDir+", "+sharedStateDir+" or "+setStateDirs+")")
	addConnectionFlags(command, &q.timeout)
	cobra.CheckErr(command.MarkFlagDirname("state-dir"))
	return command
}

func (q *logQuery) parse(name string) (err error) {
	if set, server, ok := strings.Cut(name, "/"); ok {
		if q.set, err = api.NormalizeName("the set", set); err != nil {
			return err
		}
		name = server
	}
	q.server, err = api.NormalizeName("the server", name)
	return err
}

func (q *logQuery) print(command *cobra.Command) error {
	ofSets, _ := filepath.Glob(setStateDirs) // which fails only for a bad pattern
	dirs := append([]string{defaultStateDir, sharedStateDir}, ofSets...)
	if q.stateDir != "" {
		dirs = []string{q.stateDir}
	}
	for _, dir := range dirs {
		log, found, err := agent.FindLog(dir, q.set, q.server)
		if found {
			return log.Copy(command.Context(), command.OutOrStdout(), q.follow)
		} else if err != nil {
			fmt.Fprintln(command.ErrOrStderr(), "portd: warning: cannot look for the log:", err)
		}
	}

	c, err := connect(command)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(command.Context(), q.timeout)
	defer cancel()
	server, err := (&serverQuery{set: q.set}).find(ctx, session{Client: c}, q.server)
	if err != nil && !errors.Is(err, api.ErrNotFound) {
		err = fmt.Errorf("%s has no log in %s, and portd cannot be asked: %w", q.server, strings.Join(dirs, " or "), withTrustHint(err))
	}
	if err != nil {
		return err
	}
	return printOutput(command.OutOrStdout(), server)
}

// printOutput prints what portd has of a server's log, and where the whole is.
func printOutput(w io.Writer, server api.Server) error {
	var text string
	if server.Output != "" {
		text = printableLines(strings.TrimSuffix(strings.ReplaceAll(server.Output, "\r\n", "\n"), "\n")) + "\n"
	}
	switch {
	case server.Node == "" || server.State == api.ServerPending:
		text += fmt.Sprintf("The server %s has not run on any machine.\n", server.Name)
	case server.Reason == api.ReasonStartFailed && server.Output == "":
		text += printableLines(fmt.Sprintf("The server %s could not be started on the node %s: %s", server.Name, server.Node, server.Message)) + "\n"
	default:
		text += fmt.Sprintf("The log of %s is on the node %s (%s). There, run: portd logs %[1]s --state-dir DIR\n",
			server.Name, server.Node, cmp.Or(server.Address, "no address"))
	}
	_, err := io.WriteString(w, text)
	return err
}
