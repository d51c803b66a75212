package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/portd/portd/api"
	"github.com/portd/portd/client"
	"github.com/portd/portd/internal/node/launch"
	"github.com/portd/portd/internal/retry"
)

func claimCommand() *cobra.Command {
	var request api.ClaimRequest
	var wait time.Duration
	var quiet bool
	var file string
	command := remote(&cobra.Command{
		Use:   "claim {SET... | -f FILE [SET...]}",
		Short: "Take a Ready server for a match",
		Long: `Take a Ready server for a match, from the first of the sets that has one.

The server becomes Allocated, and is not scaled down. The same --id again returns
the same server, for as long as that stays Allocated.

With -f, the claim is a GameServerAllocation of Agones. Its first selector that
matches in any set wins. Name sets to look only in those.

` + selectorHelp,
		Example: `  portd claim lobby --id match-42 --label mode=duel
  portd claim lobby --selector 'mode in (duel,ctf),!beta' --confirm-within 30s --max-duration 2h
  portd claim -f allocation.yaml --id match-42
  portd claim lobby-v2 lobby-v1 --wait 30s -q
  portd claim lobby --selector state=Allocated,counters.rooms.minAvailable=1 --selector state=Ready --counter rooms=+1`,
		Args: func(command *cobra.Command, args []string) error {
			if command.Flags().Changed("filename") {
				return nil
			}
			return cobra.MinimumNArgs(1)(command, args)
		},
		ValidArgsFunction: setKind.complete,
		PreRunE: func(command *cobra.Command, args []string) error {
			// The client would make an id too, but would not tell it after an unknown outcome.
			if !command.Flags().Changed("id") {
				request.ID = api.AutoClaimPrefix + rand.Text()
			} else if request.ID == "" {
				return errors.New("--id is empty; leave it out for a new one")
			}
			request.Sets = args
			if len(args) == 0 {
				return nil // the claim is checked once the file has given the rest
			}
			return request.Normalize()
		},
	}, shortWait, func(ctx context.Context, s session, _ []string) error {
		var server api.Server
		var err error
		if s.command.Flags().Changed("filename") {
			server, err = claimFromFile(ctx, s, file, &request, wait)
		} else {
			server, err = claim(ctx, s, request, wait)
		}
		switch {
		case errors.Is(err, api.ErrOutcomeUnknown):
			return fmt.Errorf("%w; repeat it with --id %s", err, request.ID)
		case errors.Is(err, api.ErrNoServerReady) && len(request.Sets) > 0:
			return explainRefusal(ctx, s, request, api.AsError(err))
		case err != nil:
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
	flags.StringVarP(&file, "filename", "f", "", "a `file` with a GameServerAllocation, or - for standard input")
	flags.StringVar(&request.ID, "id", "", "`id` of the claim (default: a new one)")
	flags.VarP((*selectorsFlag)(&request.Selectors), "selector", "s", "which servers will do; repeatable, in the order to try (default: any Ready one)")
	flags.Var((*prioritiesFlag)(&request.Priorities), "priority", "counters.KEY or lists.KEY, to prefer the server with least room there, or with =Descending most; repeatable (default: the set's)")
	flags.StringVar((*string)(&request.Scheduling), "scheduling", "", "`Packed` or Distributed (default: the set's)")
	addEditFlags(flags, &request.Labels, &request.Annotations, &request.Counters, &request.Lists)
	flags.DurationVar((*time.Duration)(&request.ConfirmWithin), "confirm-within", 0, "stop the server unless it reports Allocated itself in this time (default: the set's)")
	flags.DurationVar((*time.Duration)(&request.MaxDuration), "max-duration", 0, "stop the server this long after it became Allocated (default: the set's)")
	addWaitFlag(command, &wait, "how long to wait for a server, if none matches")
	flags.BoolVarP(&quiet, "quiet", "q", false, "print ADDRESS:PORT alone, with the first port")
	command.MarkFlagsMutuallyExclusive("quiet", "json")
	command.MarkFlagsMutuallyExclusive("filename", "selector")
	cobra.CheckErr(command.MarkFlagFilename("filename", manifestExtensions...))
	return command
}

// claim waits at the member. It asks again if wait is longer than one request may take.
func claim(ctx context.Context, s session, request api.ClaimRequest, wait time.Duration) (api.Server, error) {
	pauses := retry.NewBackoff(50*time.Millisecond, time.Second).WithJitter(0.5)
	deadline := time.Now().Add(wait)
	longestWait := api.MaxWait
	for {
		request.Wait = min(api.Duration(max(time.Until(deadline), 0)), longestWait)
		server, err := s.Claim(ctx, request)
		if request.Wait > 0 && refusesField(err, "wait") {
			longestWait = 0
			continue
		}
		if !errors.Is(err, api.ErrNoServerReady) || api.AsError(err).Reason == api.ReasonNoSuchSet || !time.Now().Before(deadline) {
			return server, err
		}
		retry.Sleep(ctx, min(pauses.Next(), time.Until(deadline)))
	}
}

// explainRefusal tells a misspelt set, and one that has run out of servers, from a claim that matches none.
func explainRefusal(ctx context.Context, s session, request api.ClaimRequest, refusal *api.Error) error {
	if refusal.Reason == api.ReasonNoSuchSet {
		refusal.Message = fmt.Sprintf("there is no set %s; see: portd get sets", strings.Join(request.Sets, " or "))
		return refusal
	}
	var causes []string
	for _, name := range request.Sets {
		set, err := s.Set(ctx, name, client.Stale())
		if errors.Is(err, api.ErrNotFound) {
			causes = append(causes, "there is no set "+name)
		} else if status := set.Status; err == nil && status.ReadyReplicas == 0 && len(request.Selectors) == 0 {
			causes = append(causes, fmt.Sprintf("the set %s has no Ready server (%d Pending, %d Starting, %d Allocated; see: portd get set %[1]s)",
				name, status.PendingReplicas, status.StartingReplicas, status.AllocatedReplicas))
		}
	}
	if len(causes) < len(request.Sets) {
		causes = slices.Insert(causes, 0, refusal.Message)
	}
	refusal.Message = strings.Join(causes, "; ")
	return refusal
}

// endpointOf falls back on the node's name, which is often its host name.
func endpointOf(server api.Server) string {
	host := cmp.Or(server.Address, server.Node)
	if ports := launch.Held(server.Ports); len(ports) > 0 {
		return net.JoinHostPort(host, strconv.Itoa(ports[0].HostPort))
	}
	return host
}
