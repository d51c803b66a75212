package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/portd/portd/api"
	"github.com/portd/portd/client"
)

// serverQuery is what get servers was asked for.
type serverQuery struct {
	set      string
	filter   api.ServerFilter
	selector api.Labels
	claim    string
	stale    staleFlag
}

func getServersCommand() *cobra.Command {
	var q serverQuery
	command := remote(&cobra.Command{
		Use:     "servers [SET | SERVER | SET/SERVER]",
		Aliases: []string{"server"},
		Short:   "Show the servers of all sets, those of one set, or one server, even if it has ended",
		Example: `  portd get servers
  portd get servers lobby --state Allocated --node n1
  portd get servers --claim match-42
  portd get server SERVER --json`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: firstArgument(completeServer),
		PreRunE: func(command *cobra.Command, _ []string) error {
			return cmp.Or(refuseEmpty(command, "claim"), q.filter.Normalize())
		},
	}, shortWait, func(ctx context.Context, s session, args []string) error {
		if len(args) > 0 {
			if isSet, err := q.namesSet(ctx, s, args[0]); err != nil {
				return err
			} else if !isSet {
				return q.showOne(ctx, s, args[0])
			}
			q.set = args[0]
		}
		if s.watches() {
			return q.watchable(s).watch(s, q.stale)
		}
		list, err := q.list(ctx, s, client.ReadOption{})
		if err != nil {
			return err
		}
		return show(s.output, list, func(w io.Writer) { printServers(w, list.Items) })
	})
	flags := command.Flags()
	flags.StringVar(&q.set, "set", "", "only those of the set with this `name`")
	flags.StringVar((*string)(&q.filter.State), "state", "", "only those in this `state`")
	flags.StringVar(&q.filter.Node, "node", "", "only those on the node with this `name`")
	flags.StringVar(&q.claim, "claim", "", "only those that the claim with this `id` took")
	addLabelFilter(command, &q.selector)
	q.stale.addTo(command)
	completeFlag(command, "set", setKind.complete)
	completeFlag(command, "state", completeAmong(api.ServerStates()))
	completeFlag(command, "node", nodeKind.complete)
	return command
}

func (q *serverQuery) namesSet(ctx context.Context, s session, name string) (bool, error) {
	if q.set != "" || strings.Contains(name, "/") {
		return false, nil
	}
	_, err := s.Set(ctx, name, q.stale.options()...)
	if errors.Is(err, api.ErrNotFound) {
		return false, nil
	}
	return err == nil, err
}

func (q *serverQuery) showOne(ctx context.Context, s session, name string) error {
	server, err := q.find(ctx, s, name)
	if err != nil {
		return err
	}
	if q.filter != (api.ServerFilter{}) || q.selector != nil || q.claim != "" {
		return errors.New("--state, --node, --label and --claim filter a list; leave them out for one server")
	}
	if s.watches() {
		return q.watchOne(s, server)
	}
	return show(s.output, server, func(w io.Writer) { printServer(w, server) })
}

// find returns the server SET/SERVER, or looks for SERVER in the query's sets.
func (q *serverQuery) find(ctx context.Context, s session, name string) (api.Server, error) {
	if set, server, ok := strings.Cut(name, "/"); ok {
		return s.Server(ctx, set, server, q.stale.options()...)
	}
	// A name normally starts with that of its set, which is in no list once it has been deleted.
	if dash := strings.LastIndexByte(name, '-'); dash > 0 && q.set == "" {
		server, err := s.Server(ctx, name[:dash], name, q.stale.options()...)
		if !errors.Is(err, api.ErrNotFound) && !errors.Is(err, api.ErrInvalid) {
			return server, err
		}
	}
	sets, err := q.sets(ctx, s)
	if err != nil {
		return api.Server{}, err
	}
	for _, set := range sets {
		if server, err := s.Server(ctx, set, name, q.stale.options()...); !errors.Is(err, api.ErrNotFound) {
			return server, err
		}
	}
	return api.Server{}, api.Errorf(api.ErrNotFound, "there is no server %s; see: portd get servers", name)
}

func (q *serverQuery) sets(ctx context.Context, s session) (names []string, _ error) {
	if q.set != "" {
		return []string{q.set}, nil
	}
	for set, err := range s.Sets(ctx, q.stale.options()...) {
		if err != nil {
			return nil, err
		}
		names = append(names, set.Name)
	}
	return names, nil
}

// list has a version only if it is of one set.
func (q *serverQuery) list(ctx context.Context, s session, watch client.ReadOption) (api.List[api.Server], error) {
	all := api.List[api.Server]{Items: []api.Server{}}
	sets, err := q.sets(ctx, s)
	for _, set := range sets {
		list, err := wholeList(func(page api.Page) (api.List[api.Server], error) {
			return s.ServerPage(ctx, set, q.filter, page, q.stale.optionsFor(page, watch)...)
		})
		if q.set != "" {
			all.Version = list.Version
		} else if errors.Is(err, api.ErrNotFound) {
			continue // it has just gone
		}
		if err != nil {
			return all, err
		}
		all.Items = append(all.Items, list.Items...)
	}
	all.Items = slices.DeleteFunc(all.Items, func(server api.Server) bool { return !q.matches(server) })
	return all, err
}

func (q *serverQuery) matches(server api.Server) bool {
	return server.State == cmp.Or(q.filter.State, server.State) && server.Node == cmp.Or(q.filter.Node, server.Node) &&
		server.Labels.Match(q.selector) && (q.claim == "" || server.Claim != nil && server.Claim.ID == q.claim)
}

func deleteServerCommand() *cobra.Command {
	return remote(&cobra.Command{
		Use:               "server [SET/]SERVER",
		Aliases:           []string{"servers"},
		Short:             "Shut a server down, claimed or not; its set replaces it",
		Example:           "  portd delete server SERVER",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: firstArgument(completeServer),
	}, shortWait, func(ctx context.Context, s session, args []string) error {
		server, err := new(serverQuery).find(ctx, s, args[0])
		isGone := !server.RemovedAt.IsZero()
		if err == nil && !isGone {
			err = stopServer(ctx, s.Client, server, api.ReasonDeleted, "it was deleted with portd delete server")
		}
		if isGone || errors.Is(err, api.ErrNotFound) {
			return showLine(s.output, api.DeleteResponse{}, fmt.Sprintf("There is no server %s.", args[0]))
		} else if err != nil {
			return err
		}
		return showLine(s.output, api.DeleteResponse{Deleted: true}, fmt.Sprintf("The server %s is shutting down.", server.Name))
	})
}

// completeServer offers the sets, and after "SET/" that set's servers.
func completeServer(command *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	set, _, ok := strings.Cut(prefix, "/")
	if !ok {
		return setKind.complete(command, args, prefix)
	}
	name := func(server api.Server) string { return set + "/" + server.Name }
	return completeFrom(command, prefix, name, func(ctx context.Context, c *client.Client, page api.Page) (api.List[api.Server], error) {
		return c.ServerPage(ctx, set, api.ServerFilter{}, page, client.Stale())
	})
}
