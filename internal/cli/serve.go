package cli

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/portd/portd/internal/cluster"
	"github.com/portd/portd/internal/daemon"
)

func serveCommand() *cobra.Command {
	var config daemon.Config
	var logLevel slog.Level
	command := &cobra.Command{
		Use:   "serve",
		Short: "Run a member of a cluster",
		Long: `Run a member of a cluster. With no flags it is a durable cluster of one.

Each flag has a variable, such as PORTD_DATA_DIR for --data-dir. The flag wins.`,
		Example: `  portd serve
  portd serve --data-dir /var/lib/portd --range default=7000-9000 --range voice=20000-20999`,
		Args: cobra.NoArgs,
		PreRunE: func(command *cobra.Command, _ []string) error {
			if err := applyEnvironment(command.Flags()); err != nil {
				return err
			}
			if config.Shards < 1 || config.Shards > cluster.MaxShards {
				return fmt.Errorf("--shards must be from 1 to %d", cluster.MaxShards)
			}
			if !command.Flags().Changed("shards") {
				config.Shards = 0
			}
			return nil
		},
		RunE: work(func(command *cobra.Command, _ []string) error {
			config.Log = slog.New(slog.NewTextHandler(command.ErrOrStderr(), &slog.HandlerOptions{Level: logLevel}))
			return serve(command.Context(), config)
		}),
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringVar(&config.DataDir, "data-dir", "./portd-data", "`directory` of this member's data")
	flags.StringVar(&config.Listen, "listen", "127.0.0.1:4770", "`address` of the API and /metrics")
	flags.Var((*rangesFlag)(&config.Ranges), "range", "a range to create if it is missing, such as voice=20000-20999; repeatable")
	flags.IntVar(&config.Shards, "shards", daemon.DefaultShards, "number of shards, fixed when the cluster is created")
	flags.BoolVar(&config.Insecure, "insecure", false, "listen beyond loopback, with no access control")
	flags.TextVar(&logLevel, "log-level", slog.LevelInfo, "least `level` to log: debug, info, warn or error")
	return command
}

func serve(ctx context.Context, config daemon.Config) error {
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGTERM, os.Interrupt)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal kills

	member, err := daemon.Open(config)
	if err != nil {
		return err
	}
	return member.Run(ctx)
}
