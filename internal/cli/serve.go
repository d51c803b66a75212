package cli

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/backup"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/core/member"
	"github.com/portd/portd/internal/server/daemon"
)

func serveCommand() *cobra.Command {
	var config daemon.Config
	var logLevel slog.Level
	command := &cobra.Command{
		Use:   "serve",
		Short: "Run a member of a cluster",
		Long: `Run a member of a cluster. With no flags it is a durable cluster of one.

Each flag has a variable, such as PORTD_DATA_DIR for --data-dir. The flag wins.
SIGHUP reads the token file and the certificates again.`,
		Example: `  portd serve
  portd serve --data-dir /var/lib/portd --range default=7000-9000 --range voice=20000-20999
  portd serve --listen 10.0.0.1:4770 --token-file tokens --tls-cert api.pem --tls-key api.key \
    --cluster-cert cluster.pem --bootstrap-expect 3 --join 10.0.0.1:4771,10.0.0.2:4771,10.0.0.3:4771`,
		Args: noArguments,
		PreRunE: func(command *cobra.Command, _ []string) error {
			if err := applyEnvironment(command.Flags()); err != nil {
				return err
			}
			config.Join, config.WebhookAllow = splitList(config.Join), splitList(config.WebhookAllow)
			if config.MaxListCapacity < api.DefaultCapacity {
				return fmt.Errorf("--max-list-capacity must be %d or more, as that is the capacity of a list that is given none", api.DefaultCapacity)
			}
			return cmp.Or(
				checkCount(command, "shards", &config.Shards, cluster.MaxShards),
				checkCount(command, "replicas", &config.Replicas, member.MaxReplicas),
				config.Backups.Check(),
				config.Normalize(),
			)
		},
		RunE: action(func(command *cobra.Command, _ []string) error {
			config.Log = slog.New(slog.NewTextHandler(command.ErrOrStderr(), &slog.HandlerOptions{Level: logLevel}))
			if flags := command.Flags(); config.Backups.Dir == "" && (flags.Changed("backup-every") || flags.Changed("backup-keep")) {
				config.Log.Warn("no backups are saved, as --backup-dir is not given")
			}
			return serve(command.Context(), config)
		}),
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringVar(&config.DataDir, "data-dir", "./portd-data", "`directory` of this member's data")
	flags.StringVar(&config.Listen, "listen", "127.0.0.1:4770", "`address` of the API and /metrics")
	flags.StringVar(&config.PeerListen, "peer-listen", "", "`address` for other members (default: that of --listen, with the next port)")
	flags.StringVar(&config.Advertise, "advertise", "", "`address` at which clients reach the API (default: --listen)")
	flags.StringVar(&config.PeerAdvertise, "peer-advertise", "", "`address` at which other members reach this one (default: --peer-listen)")
	flags.StringVar(&config.Name, "name", "", "this member's `name` (default: as before, or the host name)")
	flags.StringSliceVar(&config.Join, "join", nil, "peer `addresses` of a cluster to join, comma-separated; may include this member's")
	flags.IntVar(&config.BootstrapExpect, "bootstrap-expect", 0, "with exactly `N` --join addresses: those form a new cluster, unless one has one already")
	flags.Var((*rangesFlag)(&config.Ranges), "range", "a range to create if it is missing, such as voice=20000-20999; repeatable")
	flags.IntVar(&config.Shards, "shards", daemon.DefaultShards, "number of shards, fixed when the cluster is created")
	flags.IntVar(&config.Replicas, "replicas", daemon.DefaultReplicas, "members that hold each shard, fixed when the cluster is created")
	flags.DurationVar(&config.History, "history", 168*time.Hour, "`time` for which events are kept, or 0 for no history")
	config.HistorySize = 2 << 30
	flags.Var((*sizeFlag)(&config.HistorySize), "history-size", "the most disk that the history takes")
	flags.DurationVar(&config.HealAfter, "heal-after", member.DefaultHealAfter, "move the replicas of a member that has been down this long to others; 0 is never")
	flags.DurationVar(&config.VerifyEvery, "verify-every", member.DefaultVerifyEvery, "how often to check that the replicas agree; 0 is never")
	flags.StringVar(&config.Backups.Dir, "backup-dir", "", "`directory` in which this member saves backups of the cluster (default: no backups)")
	flags.DurationVar(&config.Backups.Every, "backup-every", backup.DefaultEvery, "with --backup-dir, how often to save one")
	flags.IntVar(&config.Backups.Keep, "backup-keep", backup.DefaultKeep, "with --backup-dir, keep this member's newest `N` backups")
	flags.StringSliceVar(&config.WebhookAllow, "webhook-allow", nil, "HOST:PORT `addresses` that autoscalers' webhooks may be at, comma-separated")
	flags.Int64Var(&config.MaxListCapacity, "max-list-capacity", api.DefaultCapacity, "the most values, `N`, that a list of a server may hold")
	flags.StringVar(&config.Secrets.Tokens, "token-file", "", "`file` with lines of TOKEN ROLE [NODE-GLOB] [name=NAME] [team=TEAM]; the API then needs a token")
	flags.StringVar(&config.Secrets.TLSCert, "tls-cert", "", "PEM `file` with the API's certificate, as from portd keygen --api; the API is then HTTPS")
	flags.StringVar(&config.Secrets.TLSKey, "tls-key", "", "PEM `file` with that certificate's key")
	flags.StringVar(&config.Secrets.ClusterCert, "cluster-cert", "", "`file` from portd keygen, the same on all members; peers then use mutual TLS")
	flags.StringVar(&config.AllocatorListen, "allocator-listen", "", "`address` at which to serve Agones's allocator service, over gRPC and REST")
	flags.StringVar(&config.Secrets.AllocatorClientCA, "allocator-client-ca", "", "PEM `file` of authorities; the allocator then needs a client certificate, and no token")
	flags.BoolVar(&config.PlainHTTP, "plain-http", false, "listen beyond loopback without --tls-cert, as behind a proxy that ends TLS")
	flags.BoolVar(&config.Insecure, "insecure", false, "listen beyond loopback without --token-file, --tls-cert or --cluster-cert")
	flags.TextVar(&logLevel, "log-level", slog.LevelInfo, "least `level` to log: debug, info, warn or error")
	return command
}

func serve(ctx context.Context, config daemon.Config) error {
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGTERM, os.Interrupt)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal kills
	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP)

	daemon.TuneRuntime()
	d, err := daemon.Open(config)
	if err != nil {
		return err
	}
	go func() {
		for range hangUps {
			d.Reload()
		}
	}()
	return d.Run(ctx)
}
