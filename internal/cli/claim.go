package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/node/launch"
	"github.com/portd/portd/internal/node/runner"
	"github.com/portd/portd/internal/retry"
)

func claimCommand() *cobra.Command {
	var request api.ClaimRequest
	var wait time.Duration
	var quiet bool
	command := remote(&cobra.Command{
		Use:   "claim SET...",
		Short: "Take a Ready server for a match",
		Long: `Take a Ready server for a match, from the first of the sets that has one.

The server becomes Allocated, and is not scaled down. The same --id again returns
the same server, for as long as that stays Allocated.

` + selectorHelp,
		Example: `  portd claim lobby --id match-42 --label mode=duel
  portd claim lobby-v2 lobby-v1 --wait 30s -q
  portd claim lobby --selector state=Allocated,counters.rooms.minAvailable=1 --selector state=Ready --counter rooms=+1`,
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: setKind.complete,
		PreRunE: func(command *cobra.Command, args []string) error {
			// An id of its own lets the claim be retried.
			if !command.Flags().Changed("id") {
				request.ID = runner.NewID("cli")
			} else if request.ID == "" {
				return errors.New("--id is empty; leave it out for a new one")
			}
			request.Sets = args
			return request.Normalize()
		},
	}, shortWait, func(ctx context.Context, s session, _ []string) error {
		server, err := claim(ctx, s, request, wait)
		if errors.Is(err, api.ErrOutcomeUnknown) {
			return fmt.Errorf("%w; repeat it with --id %s", err, request.ID)
		} else if err != nil {
			return err
		}
		return show(s.output, server, func(w io.Writer) {
			if quiet {
				row(w, endpointOf(server))
			} else {
				printServers(w, []api.Server{server})
			}
		})
	})
	flags := command.Flags()
	flags.StringVar(&request.ID, "id", "", "`id` of the claim (default: a new one)")
	flags.VarP((*selectorsFlag)(&request.Selectors), "selector", "s", "which servers will do; repeatable, in the order to try (default: any Ready one)")
	flags.VarP((*labelsFlag)(&request.Labels), "label", "l", "a label to give the server; repeatable")
	flags.Var((*countersFlag)(&request.Counters), "counter", "set one of the server's counters to N, or change it by +N or -N; repeatable")
	flags.Var((*listsFlag)(&request.Lists), "list", "add a value to one of the server's lists; repeatable")
	addWaitFlag(command, &wait, "how long to keep trying while no server is ready")
	flags.BoolVarP(&quiet, "quiet", "q", false, "print ADDRESS:PORT alone, with the first port")
	command.MarkFlagsMutuallyExclusive("quiet", "json")
	return command
}

func claim(ctx context.Context, s session, request api.ClaimRequest, wait time.Duration) (api.Server, error) {
	pauses := retry.NewBackoff(50*time.Millisecond, time.Second).WithJitter(0.5)
	deadline := time.Now().Add(wait)
	for {
		server, err := s.Claim(ctx, request)
		if !errors.Is(err, api.ErrNoServerReady) || !time.Now().Before(deadline) {
			return server, err
		}
		retry.Sleep(ctx, min(pauses.Next(), time.Until(deadline)))
	}
}

// endpointOf falls back on the node's name, which is often its host name.
func endpointOf(server api.Server) string {
	host := cmp.Or(server.Address, server.Node)
	if ports := launch.Held(server.Ports); len(ports) > 0 {
		return net.JoinHostPort(host, strconv.Itoa(ports[0].HostPort))
	}
	return host
}
