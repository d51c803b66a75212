package cli

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/portd/portd/api"
	"github.com/portd/portd/client"
	"github.com/portd/portd/internal/cli/manifest"
	"github.com/portd/portd/internal/node/dev"
	"github.com/portd/portd/internal/node/sdk"
	"github.com/portd/portd/internal/server/daemon"
)

// devFlags are those of portd dev.
type devFlags struct {
	member daemon.Config
	files  manifestFiles
	ports  []api.Port
	sdk    sdk.Ports
}

func devCommand() *cobra.Command {
	f := devFlags{member: daemon.Config{Name: "dev", PeerListen: "127.0.0.1:0", Shards: 1}}
	command := &cobra.Command{
		Use:   "dev [flags] -- COMMAND [ARG...]",
		Short: "Run one game server with Agones's SDK, and print what it does",
		Long: `Run one game server with Agones's SDK, and print each call and change of state.

It needs no cluster: it runs a member of its own, whose data goes when it ends.
The game runs in this terminal, and gets its ports as from portd agent. It is
stopped after its Shutdown call, or at Ctrl-C, but not for missed pings.
The exit status is the game's, or 125 if dev itself failed.`,
		Example: `  portd dev -- ./server -port {game}
  portd dev -f fleet.yaml --allocator-listen 127.0.0.1:4443 -- node server.js`,
		PreRunE: func(_ *cobra.Command, args []string) error {
			switch {
			case len(args) == 0:
				return errors.New("dev needs a command, as in: portd dev -- ./server -port {game}")
			case len(f.ports) > 0 && len(f.files.paths) > 0:
				return errors.New("--port and -f both say which ports the server has; give one of them")
			}
			return nil
		},
		RunE: func(command *cobra.Command, args []string) error {
			status, err := f.run(command, args)
			if err != nil {
				return failure{exitRunFailed, err}
			} else if status != exitDone {
				return failure{status: status}
			}
			return nil
		},
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringArrayVarP(&f.files.paths, "file", "f", nil, "`file` with the Fleet, GameServer or Set whose template the server gets")
	flags.VarP((*portsFlag)(&f.ports), "port", "p", "a port of the server, such as game:7654/udp; repeatable (default game/udp)")
	flags.IntVar(&f.sdk.GRPC, "sdk-grpc-port", sdk.Usual.GRPC, "`port` of the SDK's gRPC; 0 is any")
	flags.IntVar(&f.sdk.HTTP, "sdk-http-port", sdk.Usual.HTTP, "`port` of the SDK's REST; 0 is any")
	flags.StringVar(&f.member.Listen, "listen", "127.0.0.1:0", "`address` of the member's API")
	flags.StringVar(&f.member.AllocatorListen, "allocator-listen", "", "`address` at which to serve Agones's allocator service")
	// Flags after the program are its own, even without "--".
	flags.SetInterspersed(false)
	return command
}

func (f *devFlags) run(command *cobra.Command, args []string) (status int, err error) {
	ctx, stop := signal.NotifyContext(command.Context(), syscall.SIGTERM, syscall.SIGHUP, os.Interrupt)
	defer stop()
	// A closed pipe, as to head, must not end this process before it has cleaned up.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	game := dev.Game{Command: args, Log: log.New(command.OutOrStdout(), "portd: ", 0)}
	if game.Sockets, err = f.sdk.Listen(); err != nil {
		return 0, fmt.Errorf("cannot serve the SDK; end what has its port, or give --sdk-grpc-port and --sdk-http-port: %w", err)
	}
	defer game.Sockets.Close()

	f.member.Log = slog.New(slog.NewTextHandler(command.ErrOrStderr(), &slog.HandlerOptions{Level: slog.LevelError}))
	addr, stopMember, err := startThrowawayMember(f.member)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, stopMember()) }()
	game.Addr = addr
	if game.Client, err = client.New(client.Config{Addrs: []string{addr}}); err != nil {
		return 0, err
	}
	if err := f.createSet(ctx, command, game.Client); err != nil {
		return 0, err
	}
	return game.Run(ctx)
}

// startThrowawayMember runs a member in this process. Its stop function also removes its data.
func startThrowawayMember(config daemon.Config) (addr string, stop func() error, err error) {
	if config.DataDir, err = os.MkdirTemp("", "portd-dev-"); err != nil {
		return "", nil, err
	}
	member, err := daemon.Open(config)
	if err != nil {
		return "", nil, errors.Join(err, os.RemoveAll(config.DataDir))
	}
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan error, 1)
	go func() { stopped <- member.Run(ctx) }()
	return member.Addr(), func() error {
		cancel()
		return errors.Join(<-stopped, os.RemoveAll(config.DataDir))
	}, nil
}

func (f *devFlags) createSet(ctx context.Context, command *cobra.Command, c *client.Client) error {
	if len(f.files.paths) > 0 {
		m := manifest.Manifest{SkipUnknown: true}
		if err := f.files.readInto(&m, command.InOrStdin()); err != nil {
			return err
		}
		_, err := m.Apply(ctx, c)
		return err
	}
	if len(f.ports) == 0 {
		f.ports = []api.Port{{Name: "game", Protocol: api.UDP}}
	}
	_, err := c.PutSet(ctx, api.Set{Name: "dev", Replicas: new(1), Template: &api.Template{Ports: f.ports, Players: &api.TemplatePlayers{}}})
	return err
}
