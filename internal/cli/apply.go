package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/portd/portd/internal/cli/manifest"
)

func applyCommand() *cobra.Command {
	var files manifestFiles
	var m manifest.Manifest
	var dryRun bool
	command := remote(&cobra.Command{
		Use:   "apply -f FILE",
		Short: "Create or replace the objects in a file",
		Long: fmt.Sprintf(`Create or replace the objects in a file.

A file is YAML or JSON, and may hold several documents. Nothing is applied if any
is invalid. portd's own have a kind, a name, and the fields that the API takes.
The kinds, in the order of applying: Range, Team, Node, Placement, Set, Autoscaler, Service.
A Node changes only the fields that it names; any other object is replaced.

Agones's Fleet, GameServerSet, GameServer and FleetAutoscaler, and Kubernetes's Service
and List, are read as they are. One warning names the parts that portd has no use for.
A GameServerAllocation is for portd claim -f.

What portd get prints with --json or -o yaml can be applied as it is.

A set that has an autoscaler keeps its replicas. No set, autoscaler or service is
replaced by a document from another namespace.

With its aliases expanded, a file may have %d MiB, %d values and %d levels.`, manifest.MaxBytes>>20, manifest.MaxValues, manifest.MaxDepth),
		Example: `  portd apply -f ranges.yaml -f nodes.yaml
  portd apply -f manifests/ --dry-run
  kubectl get fleets,fleetautoscalers -o yaml | portd apply -f -`,
		Args: noArguments,
	}, longWait, func(ctx context.Context, s session, _ []string) error {
		if err := files.readInto(&m, s.command.InOrStdin()); err != nil {
			return nothingApplied(err)
		}
		if warning := m.Warning(); warning != "" {
			s.command.PrintErrln("Warning: " + printableLines(warning))
		}
		if count := m.SkippedNodes(); count > 0 {
			printNote(s.output, fmt.Sprintf("Skipped %s, which portd makes by itself.", counted(count, "virtual or unregistered node")))
		}
		if dryRun {
			return showPlan(ctx, s, &m)
		}
		if err := m.Check(ctx, s.Client); err != nil {
			return nothingApplied(err)
		}
		applied, err := m.Apply(ctx, s.Client)
		if err != nil && s.json {
			return err
		}
		if err == nil && len(applied) == 0 {
			s.say("There is nothing to apply.")
		}
		return errors.Join(showApplied(s.output, applied), err)
	})
	flags := command.Flags()
	flags.StringArrayVarP(&files.paths, "filename", "f", nil, "a `file` or directory to apply, or - for standard input; repeatable")
	flags.BoolVarP(&files.recursive, "recursive", "R", false, "read the directories within a directory too")
	flags.BoolVar(&m.SkipUnknown, "skip-unknown", false, "pass over kinds of Kubernetes that portd does not read, such as Deployment")
	flags.BoolVar(&dryRun, "dry-run", false, "say what would be created, changed, left or refused, and apply nothing")
	cobra.CheckErr(errors.Join(command.MarkFlagRequired("filename"), command.MarkFlagFilename("filename", manifestExtensions...)))
	return command
}

func nothingApplied(err error) error { return fmt.Errorf("%w\nNothing was applied", err) }

// showPlan fails if a document would be refused.
func showPlan(ctx context.Context, s session, m *manifest.Manifest) error {
	changes, err := m.Plan(ctx, s.Client)
	if err != nil {
		return err
	}
	var refusals []error
	for _, change := range changes {
		printNote(s.output, change.Note)
		if change.Refusal != nil {
			refusals = append(refusals, fmt.Errorf("%s: %s: %s", change.Origin, change.Ref, change.Refusal.Error()))
		}
	}
	list := struct {
		Items []manifest.Change `json:"items"`
	}{append([]manifest.Change{}, changes...)}
	err = show(s.output, list, func(w io.Writer) {
		for _, change := range changes {
			var fields string
			if len(change.Fields) > 0 {
				fields = ": " + strings.Join(change.Fields, ", ")
			}
			row(w, fmt.Sprintf("Would %s %s%s.", change.Action, change.Ref, fields))
		}
	})
	return errors.Join(append(refusals, err)...)
}

type appliedList struct {
	Items []json.RawMessage `json:"items"`
}

func showApplied(out output, applied []manifest.Applied) error {
	list := appliedList{Items: []json.RawMessage{}}
	for _, object := range applied {
		printNote(out, object.Note)
		list.Items = append(list.Items, object.Answer)
	}
	return show(out, list, func(w io.Writer) {
		for _, object := range applied {
			if object.Unchanged {
				row(w, "Unchanged "+object.Ref+".")
			} else {
				row(w, "Applied "+object.Ref+".")
			}
		}
	})
}

func printNote(out output, note string) {
	if note != "" {
		out.command.PrintErrln("Note: " + note)
	}
}
