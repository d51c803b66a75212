package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/cli/manifest"
)

// syncFlags are those of portd sync. The request has all but the file.
type syncFlags struct {
	request api.SyncRequest
	path    string
}

func syncCommand() *cobra.Command {
	var f syncFlags
	command := remote(&cobra.Command{
		Use:   "sync [-f FILE]",
		Short: "Make portd agree with the leases that a node uses",
		Long: `Make portd agree with the leases that a node uses.

FILE has the body of POST /v1/sync, or what portd get leases --json prints. Without
it, no lease is reported. A reported lease that portd lacks is adopted, with its
numbers. One that is not reported is freed only with --up-to-serial, and never
if it is of a placement or a server. The command fails if a lease has a conflict.`,
		Example: `  portd sync --node n1 -f leases.json
  portd sync --node n1 -f leases.json --label app=relay --up-to-serial 41
  portd sync --node n1 --complete`,
		Args: noArguments,
		PreRunE: func(command *cobra.Command, _ []string) error {
			if command.Flags().Changed("filename") && f.path == "" {
				return errors.New("-f is empty; leave it out to report no lease")
			}
			f.request.Leases = []api.Lease{}
			if err := defaultNode(command, &f.request.Node); err != nil {
				return err
			}
			return f.request.Normalize()
		},
	}, shortWait, func(_ context.Context, s session, _ []string) error { return f.run(s) })
	addNodeFlag(command, &f.request.Node)
	flags := command.Flags()
	flags.StringVarP(&f.path, "filename", "f", "", "a `file` with the leases that the node uses, or - for standard input")
	flags.BoolVar(&f.request.Complete, "complete", false, "these are all that run on the node, so a restored cluster may grant there again")
	flags.Uint64Var(&f.request.UpToSerial, "up-to-serial", 0, "free the leases that are not reported and have at most this `serial`")
	flags.VarP((*labelsFlag)(&f.request.MatchLabels), "label", "l", "free or list only the unreported leases with this label; repeatable")
	cobra.CheckErr(command.MarkFlagFilename("filename", manifestExtensions...))
	return command
}

func (f *syncFlags) run(s session) error {
	if f.path != "" {
		report, err := readInput(s.command, f.path, manifest.ReadReport)
		if err == nil {
			err = f.addReport(s.output, report)
		}
		if err != nil {
			return err
		}
	}
	// Standard input may have taken long.
	ctx, cancel := s.afresh(0)
	defer cancel()
	answer, err := s.Sync(ctx, f.request)
	if err != nil {
		return err
	}
	err = show(s.output, answer, func(w io.Writer) { printSync(w, f.request, answer) })
	if err == nil && len(answer.Conflicts) > 0 {
		return fmt.Errorf("%s could not be adopted; the rest of the sync was applied", counted(len(answer.Conflicts), "lease"))
	}
	return err
}

// addReport joins a file to the flags. It refuses a file that is about another node.
func (f *syncFlags) addReport(out output, report manifest.Report) error {
	request, flags := &f.request, out.command.Flags()
	switch {
	case report.Node != "" && !flags.Changed("node"):
		request.Node = report.Node
	case report.Node != "" && !strings.EqualFold(report.Node, request.Node):
		return fmt.Errorf("the file is for the node %.256s, but --node is %s", report.Node, request.Node)
	case !report.IsRequest:
		others := report.KeepNode(request.Node)
		if len(others) > 0 && len(report.Leases) == 0 {
			return fmt.Errorf("the file has leases of %s, but none of %s; check --node, or leave out -f to report no lease", firstFew(others), request.Node)
		}
		printNote(out, onlyIf(len(others) > 0, fmt.Sprintf("Left out the leases of %s.", counted(len(others), "other node"))))
	}
	if report.UpToSerial != 0 && !flags.Changed("up-to-serial") {
		printNote(out, fmt.Sprintf("The file's upToSerial frees nothing; for that, give --up-to-serial %d.", report.UpToSerial))
	}
	request.Leases, request.Complete = report.Leases, request.Complete || report.Complete
	request.MatchLabels = overlaid(report.MatchLabels, request.MatchLabels)
	return nil
}

func printSync(w io.Writer, request api.SyncRequest, answer api.SyncResponse) {
	for _, lease := range answer.Adopted {
		row(w, fmt.Sprintf("Adopted %s with the serial %d: %s.", lease.ID, lease.Serial, portsCell(lease.Ports)))
	}
	for _, id := range answer.Freed {
		row(w, "Freed "+id+".")
	}
	for _, id := range answer.Unreported {
		row(w, "Left "+id+", which was not reported.")
	}
	for _, conflict := range answer.Conflicts {
		row(w, fmt.Sprintf("Could not adopt %s: %v", conflict.ID, conflict.Error))
	}
	row(w, fmt.Sprintf("Synced %s: %d kept, %d adopted, %d freed, %d unreported, %d in conflict.", strings.ToLower(request.Node),
		len(answer.Kept), len(answer.Adopted), len(answer.Freed), len(answer.Unreported), len(answer.Conflicts)))
}
