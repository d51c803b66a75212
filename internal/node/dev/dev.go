// Package dev runs one game server in a terminal, with Agones's SDK, for portd dev. It runs on a
// developer's machine, against a cluster that is there for it alone.
//
// Unlike an agent it keeps the game as its own child, with the terminal's input and output, so that
// a debugger works. For the same reason a game that misses its pings is only warned of.
package dev

import (
	"context"
	"log"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"slices"
	"sync"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/client"
	"github.com/portd/portd/internal/node/latest"
	"github.com/portd/portd/internal/node/launch"
	"github.com/portd/portd/internal/node/probe"
	"github.com/portd/portd/internal/node/proctree"
	"github.com/portd/portd/internal/node/sdk"
	"github.com/portd/portd/internal/retry"
)

// leftoverGrace is how long the processes that the game leaves behind have to end.
const leftoverGrace = time.Second

// Game is a command to run as the one server of a cluster's only set.
type Game struct {
	Client *client.Client
	// Addr is the address of the cluster's member.
	Addr    string
	Command []string
	// Sockets are where the SDK is served.
	Sockets sdk.Sockets
	// Log gets each call of the SDK, and each change of state.
	Log *log.Logger
}

// Run returns the command's exit status. It stops the command when portd stops its server, or ctx ends.
func (g Game) Run(ctx context.Context) (status int, _ error) {
	set, server, err := g.place(ctx)
	if err != nil {
		return 0, err
	}
	ports := g.Sockets.Ports()
	g.Log.Printf("the SDK is on 127.0.0.1:%d (gRPC) and 127.0.0.1:%d (HTTP)", ports.GRPC, ports.HTTP)
	g.Log.Printf("once it is Ready, claim the server with: portd claim --addr %s %s", g.Addr, set.Name)

	// The SDK works until the game has ended, also while that is being stopped.
	serving, stopServing := context.WithCancel(context.WithoutCancel(ctx))
	var helpers sync.WaitGroup
	defer helpers.Wait()
	defer stopServing()
	listener := sdk.NewListener(sdk.Config{Server: server, Namespace: set.Namespace, Health: set.Template.Health, Trace: func(call string) { g.Log.Print("call: ", call) }})
	defer listener.Serve(g.Sockets.GRPC, g.Sockets.HTTP)()

	stopping, stop := context.WithCancel(ctx)
	defer stop()
	view, pings := &latest.Value[api.Server]{}, make(chan struct{}, 1)
	listenerEnd, relayEnd := net.Pipe()
	helpers.Go(func() { listener.ServeRelay(listenerEnd) })
	helpers.Go(func() { _ = g.relay(server, view, pings).Run(serving, relayEnd) })
	helpers.Go(func() { g.follow(serving, server, view, stop) })
	helpers.Go(func() { g.warnOfMissedPings(serving, set.Template.Health, pings) })

	tree, err := proctree.StartTree(g.command(set, server), proctree.Options{Mark: proctree.Mark(server.Name)})
	if err != nil {
		return 0, err
	}
	select {
	case status = <-tree.Exited:
		tree.Terminate(leftoverGrace)
	case <-stopping.Done():
		listener.NoteStop()
		tree.Terminate(time.Duration(*set.StopGrace))
		status = <-tree.Exited
	}
	<-tree.Ended
	g.Log.Printf("the game has exited with the status %d", status)
	return status, nil
}

func (g Game) command(set api.Set, server api.Server) *exec.Cmd {
	ports := g.Sockets.Ports()
	blanks := append(ports.Blanks(), launch.Blank{Name: "build", Value: set.Template.Build}, launch.Blank{Name: "image", Value: set.Template.Image})
	args := launch.Expand(g.Command, server.Ports, blanks...)
	if warning := launch.CheckPlaceholders(args, server.Ports); warning != nil {
		g.Log.Print(warning)
	}
	command := exec.Command(args[0], args[1:]...)
	command.Stdin, command.Stdout, command.Stderr = os.Stdin, os.Stdout, os.Stderr
	command.Env = slices.Concat(os.Environ(), launch.Environment(server.Ports), ports.Environment(),
		[]string{"PORTD_SET=" + set.Name, "PORTD_SERVER=" + server.Name, "PORTD_ADDR=" + g.Addr})
	return command
}

func (g Game) relay(server api.Server, view *latest.Value[api.Server], pings chan<- struct{}) *sdk.Relay {
	return &sdk.Relay{
		Watch: view.Get, Pings: pings, Log: slog.New(slog.DiscardHandler), // the trace shows a refusal
		Read: func(ctx context.Context) (api.Server, error) { return g.Client.Server(ctx, server.Set, server.Name) },
		Change: func(ctx context.Context, change api.ServerChange) (api.Server, error) {
			return g.Client.ChangeServer(ctx, server.Set, server.Name, change)
		},
	}
}

// follow keeps view up to date and logs each new state, until the server is Shutdown or gone. It then calls stop.
func (g Game) follow(ctx context.Context, server api.Server, view *latest.Value[api.Server], stop func()) {
	defer stop()
	var logged api.ServerState
	for err := error(nil); err == nil; {
		view.Set(server)
		if server.State != logged {
			logged = server.State
			g.Log.Print("state: ", logged)
		}
		if server.State == api.ServerShutdown || !server.RemovedAt.IsZero() {
			return
		}
		server, err = g.Client.Server(ctx, server.Set, server.Name, client.Watch(server.Version, time.Minute))
	}
}

func (g Game) warnOfMissedPings(ctx context.Context, template *api.Health, pings <-chan struct{}) {
	if !template.NeedsPings() {
		return
	}
	health := template.OrDefault()
	retry.Sleep(ctx, time.Duration(*health.InitialDelaySeconds)*time.Second)
	var once sync.Once
	probe.Monitor{
		Period: time.Duration(health.PeriodSeconds) * time.Second, Threshold: health.FailureThreshold,
		InContact: func(context.Context) bool { return true },
		Failed: func(err error) {
			once.Do(func() { g.Log.Printf("an agent would now stop the server as Unhealthy: %v", err) })
		},
	}.AwaitPings(ctx, pings)
}
