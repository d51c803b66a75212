package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/portd/portd/internal/core/backup"
	"github.com/portd/portd/internal/core/cluster"
)

func snapshotCommand() *cobra.Command {
	return group("snapshot", "Save, inspect and restore backups", saveCommand(), inspectCommand(), restoreCommand())
}

func saveCommand() *cobra.Command {
	var dataDirs []string
	var allowLost bool
	command := remote(&cobra.Command{
		Use:   "save FILE",
		Short: "Save a live cluster, or what its stopped survivors have",
		Long: `Save a live cluster, or what its stopped survivors have.

FILE is replaced in one step, also through a symbolic link, once the backup has
passed its check. With - the backup goes to standard output, unless that is a
terminal, and its summary to standard error. Standard output and a FIFO get the
backup as it arrives, so it is whole only if the exit status is 0.`,
		Example: `  portd snapshot save portd.backup
  portd snapshot save - | gzip > portd.backup.gz
  portd snapshot save portd.backup --data-dir /var/lib/portd --data-dir /mnt/b/portd`,
		Args: cobra.ExactArgs(1),
	}, longWait, func(ctx context.Context, s session, args []string) error {
		to, err := findDestination(s.command, args[0], isTerminal(os.Stdout))
		if err != nil {
			return err
		}
		source := s.SnapshotTo
		if len(dataDirs) > 0 {
			source = func(ctx context.Context, w io.Writer) error { return backup.Salvage(ctx, w, dataDirs, allowLost) }
			if to.isFile() {
				ctx = context.WithoutCancel(ctx) // there is nobody to wait for, so --timeout does not apply
			}
		}
		summary, err := saveBackup(ctx, source, to)
		if err != nil {
			return err
		}
		return showSummary(s.output, summary)
	})
	command.Flags().StringArrayVar(&dataDirs, "data-dir", nil, "`directory` of a stopped member, for when quorum is lost for good; repeatable")
	command.Flags().BoolVar(&allowLost, "allow-lost-shards", false, "with --data-dir, save a shard that no directory has as empty")
	return command
}

func inspectCommand() *cobra.Command {
	var out output
	command := &cobra.Command{
		Use:   "inspect FILE",
		Short: "Check a backup and describe it",
		Args:  cobra.ExactArgs(1),
		RunE: action(func(_ *cobra.Command, args []string) error {
			file, err := openInput(args[0])
			if err != nil {
				return err
			}
			defer file.Close()
			summary, err := backup.Inspect(file)
			if err != nil {
				return aboutInput(args[0], err)
			}
			return showSummary(out, summary)
		}),
	}
	out.addFlag(command)
	return command
}

func restoreCommand() *cobra.Command {
	var dataDir string
	var shards int
	command := &cobra.Command{
		Use:     "restore FILE --data-dir DIR",
		Short:   "Make a new cluster of one from a backup",
		Example: "  portd snapshot restore portd.backup --data-dir /var/lib/portd --shards 8",
		Args:    cobra.ExactArgs(1),
		PreRunE: func(command *cobra.Command, _ []string) error {
			if dataDir == "" {
				return errors.New("--data-dir is required")
			}
			return checkCount(command, "shards", &shards, cluster.MaxShards)
		},
		RunE: action(func(command *cobra.Command, args []string) error {
			summary, err := restoreBackup(command.Context(), args[0], dataDir, shards)
			if err != nil {
				return err
			}
			_, err = fmt.Fprintf(command.OutOrStdout(), restoredMessage, dataDir, summary.Leases, summary.Nodes, summary.SavedAt.Format(time.RFC3339))
			return err
		}),
	}
	command.Flags().StringVar(&dataDir, "data-dir", "", "empty `directory` for the new member")
	command.Flags().IntVar(&shards, "shards", 0, "number of shards (default: as saved)")
	return command
}

const restoredMessage = `Restored a new cluster of one to %s. Leases: %d. Nodes: %d.
Shards are saved at different instants; where they disagree, leases win.
Grants after %s are missing, so allocates get needs_sync on each node until a complete sync, or: portd cluster resume
`

func restoreBackup(ctx context.Context, path, dataDir string, shards int) (backup.Summary, error) {
	file, err := openInput(path)
	if err != nil {
		return backup.Summary{}, err
	}
	defer file.Close()
	saved, err := backup.Open(file, dataDir)
	if err != nil {
		return backup.Summary{}, aboutInput(path, err)
	}
	defer saved.Close()
	ctx, stop := untilInterrupt(ctx)
	defer stop()
	return saved.Summary(), saved.Restore(ctx, dataDir, shards)
}

// untilInterrupt turns a signal into the end of a context, for work that has files to remove.
// A second signal does not kill, as timeout(1) sends its own twice.
func untilInterrupt(ctx context.Context) (context.Context, context.CancelFunc) {
	return signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
}

func openInput(path string) (*os.File, error) {
	if path == "-" {
		return os.Stdin, nil
	}
	return os.Open(path)
}

func aboutInput(path string, err error) error {
	if path == "-" {
		return err
	}
	return fmt.Errorf("%s: %w", path, err)
}

func showSummary(out output, s backup.Summary) error {
	return show(out, s, func(w io.Writer) {
		source := "a live cluster"
		if s.Salvaged {
			source = "stopped members; it may hold writes that were never answered"
		}
		row(w, "cluster", s.Cluster)
		row(w, "saved", s.SavedAt.Format(time.RFC3339)+", by portd "+s.Version)
		row(w, "from", source)
		row(w, "shards", strconv.Itoa(s.Shards))
		if len(s.LostShards) > 0 {
			row(w, "lost shards", fmt.Sprint(s.LostShards))
		}
		row(w, "ranges", strconv.Itoa(s.Ranges))
		row(w, "nodes", strconv.Itoa(s.Nodes))
		row(w, "leases", strconv.Itoa(s.Leases))
		row(w, "sets", strconv.Itoa(s.Sets))
		row(w, "servers", strconv.Itoa(s.Servers))
		row(w, "autoscalers", strconv.Itoa(s.Autoscalers))
		row(w, "services", strconv.Itoa(s.Services))
		row(w, "teams", strconv.Itoa(s.Teams))
	})
}
