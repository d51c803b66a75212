package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/portd/portd/internal/manifest"
)

func applyCommand() *cobra.Command {
	var files []string
	var dryRun bool
	command := remote(&cobra.Command{
		Use:   "apply -f FILE",
		Short: "Create or replace the objects in a file",
		Long: fmt.Sprintf(`Create or replace the objects in a file.

A file is YAML or JSON, of up to %d MiB, and may hold several documents. Each has
a kind, a name, and the fields that the API takes. Nothing is applied if any is
invalid. The kinds, in the order of applying: Range, Node, Placement, Set, Autoscaler.`, manifest.MaxBytes>>20),
		Example: `  portd apply -f ranges.yaml -f nodes.yaml
  echo '{kind: Range, name: voice, ports: 20000-20999}' | portd apply -f -`,
		Args: cobra.NoArgs,
	}, longWait, func(ctx context.Context, s session, _ []string) error {
		m, err := readManifest(s.command.InOrStdin(), files)
		if err == nil {
			err = m.Check(ctx, s.Client)
		}
		if err != nil {
			return fmt.Errorf("%w\nNothing was applied", err)
		}
		if dryRun {
			return showLine(s.output, appliedList{Items: []json.RawMessage{}}, fmt.Sprintf("Valid documents: %d. Nothing was applied.", m.Len()))
		}
		applied, err := m.Apply(ctx, s.Client)
		if err != nil && s.json {
			return err
		}
		return errors.Join(showApplied(s.output, applied), err)
	})
	command.Flags().StringArrayVarP(&files, "filename", "f", nil, "a `file` to apply, or - for standard input; repeatable")
	command.Flags().BoolVar(&dryRun, "dry-run", false, "check the documents, and apply nothing")
	cobra.CheckErr(errors.Join(command.MarkFlagRequired("filename"), command.MarkFlagFilename("filename", "yaml", "yml", "json")))
	return command
}

func readManifest(stdin io.Reader, files []string) (*manifest.Manifest, error) {
	var m manifest.Manifest
	read := func(path string) error {
		if path == "-" {
			return m.Read("standard input", stdin)
		}
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		return m.Read(path, file)
	}
	var err error
	for _, path := range files {
		err = errors.Join(err, read(path))
	}
	if err == nil && m.Len() == 0 {
		err = errors.New("there are no documents")
	}
	return &m, err
}

type appliedList struct {
	Items []json.RawMessage `json:"items"`
}

func showApplied(out output, applied []manifest.Applied) error {
	var list appliedList
	for _, object := range applied {
		list.Items = append(list.Items, object.Answer)
	}
	return show(out, list, func(w io.Writer) {
		for _, object := range applied {
			row(w, "Applied "+object.Ref+".")
		}
	})
}
