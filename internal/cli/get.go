package cli

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/portd/portd/api"
	"github.com/portd/portd/client"
)

func getCommand() *cobra.Command {
	command := group("get", "Show what a cluster holds",
		getLeasesCommand(),
		nodeKind.getCommand("Show nodes, with their state, free ports and resources"),
		rangeKind.getCommand("Show the ranges that ports are picked from"),
		placementKind.getCommand("Show placements, with their nodes and ports"),
		setKind.getCommand("Show sets, or one with its conditions and events"),
		getServersCommand(),
		autoscalerKind.getCommand("Show autoscalers, or one with its events"),
		serviceKind.getCommand("Show services, or one with its backends and events"),
		teamKind.getCommand("Show teams, with their quotas and what they hold"),
		getClusterCommand())
	for _, subcommand := range command.Commands() {
		addFormatFlag(subcommand)
		addWatchFlag(subcommand)
	}
	command.Example = `  portd get leases --node n1
  portd get node n1 --json
  portd get sets -o yaml > sets.yaml
  portd get servers lobby --state Allocated --watch`
	return command
}

// staleFlag is --stale.
type staleFlag bool

func (f *staleFlag) addTo(command *cobra.Command) {
	command.Flags().BoolVar((*bool)(f), "stale", false, "let any replica answer, even without a quorum")
}

func (f *staleFlag) options() []client.ReadOption {
	if *f {
		return []client.ReadOption{client.Stale()}
	}
	return nil
}

// optionsFor makes only the first page of a list wait for a change.
func (f *staleFlag) optionsFor(page api.Page, watch client.ReadOption) []client.ReadOption {
	if page.Cursor != "" {
		return f.options()
	}
	return append(f.options(), watch)
}

func getLeasesCommand() *cobra.Command {
	var filter api.LeaseFilter
	var stale staleFlag
	command := remote(&cobra.Command{
		Use:     "leases [ID]",
		Aliases: []string{"lease"},
		Short:   "Show leases, on all nodes unless --node is given",
		Example: `  portd get leases --node n1 --port 7000
  portd get leases --label team=red
  portd get lease match-42`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: firstArgument(completeLeaseID),
		PreRunE: func(command *cobra.Command, args []string) error {
			if len(args) > 0 {
				if command.Flags().Changed("id") || args[0] == "" {
					return errors.New("give one id, as the argument or as --id")
				}
				filter.ID = args[0]
			}
			return normalizeNameFlag(command, "range", &filter.Range)
		},
	}, shortWait, func(ctx context.Context, s session, args []string) error {
		leases := leaseList(s, filter, stale)
		if s.watches() {
			return leases.watch(s, stale)
		}
		list, err := leases.read(ctx, client.ReadOption{})
		if err != nil {
			return err
		}
		if len(args) > 0 && len(list.Items) == 0 {
			return api.Errorf(api.ErrNotFound, "there is no lease %s", filter.ID)
		}
		if filter.Range != "" && len(list.Items) == 0 {
			if _, err := s.Range(ctx, filter.Range, stale.options()...); errors.Is(err, api.ErrNotFound) {
				printNote(s.output, "There is no range "+filter.Range+"; see: portd get ranges")
			}
		}
		return show(s.output, list, func(w io.Writer) { printLeases(w, list.Items) })
	})
	flags := command.Flags()
	flags.StringVar(&filter.Node, "node", "", "only those on the node with this `name`")
	flags.StringVar(&filter.ID, "id", "", "only those with this `id`")
	flags.Var((*portNumberFlag)(&filter.Port), "port", "only those that hold this `number`")
	flags.StringVar(&filter.Range, "range", "", "only those with a port from the range with this `name`")
	completeFlag(command, "range", rangeKind.complete)
	addLabelFilter(command, &filter.Labels)
	stale.addTo(command)
	completeFlag(command, "node", nodeKind.complete)
	return command
}

func leaseList(s session, filter api.LeaseFilter, stale staleFlag) watchable[api.Lease] {
	return watchable[api.Lease]{
		kind: api.KindLease, print: printLeases,
		key: func(l api.Lease) string { return l.Node + " " + l.ID },
		read: func(ctx context.Context, watch client.ReadOption) (api.List[api.Lease], error) {
			return wholeList(func(page api.Page) (api.List[api.Lease], error) {
				return s.LeasePage(ctx, filter, page, stale.optionsFor(page, watch)...)
			})
		},
		events:  &api.EventFilter{Node: filter.Node, ID: filter.ID, Port: filter.Port, Labels: filter.Labels},
		matches: func(l api.Lease) bool { return filter.MatchesRange(l.Ports) },
	}
}

func (k kind[T]) getCommand(short string) *cobra.Command {
	var selector api.Labels
	var stale staleFlag
	command := remote(&cobra.Command{
		Use:               k.plural() + " [NAME]",
		Aliases:           []string{k.singular},
		Short:             short,
		Example:           "  portd get " + k.plural() + "\n  portd get " + k.singular + " NAME --json",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: firstArgument(k.complete),
		PreRunE: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 && selector != nil {
				return errors.New("give a name or --label, not both")
			}
			return nil
		},
	}, shortWait, func(ctx context.Context, s session, args []string) error {
		objects := k.list(s, selector, stale)
		if s.watches() {
			if len(args) > 0 {
				objects = watchOne(objects, func(ctx context.Context, watch client.ReadOption) (T, error) {
					return k.get(s.Client, ctx, args[0], append(stale.options(), watch)...)
				})
			}
			return objects.watch(s, stale)
		}
		if len(args) > 0 {
			object, err := k.get(s.Client, ctx, args[0], stale.options()...)
			if err != nil {
				return err
			}
			return show(s.output, k.export(object), func(w io.Writer) {
				k.print(w, []T{object})
				if k.details != nil {
					k.details(w, object)
				}
				if k.events != nil {
					printEvents(w, k.events(object))
				}
			})
		}
		list, err := objects.read(ctx, client.ReadOption{})
		if err != nil {
			return err
		}
		return show(s.output, k.exportList(list), func(w io.Writer) { k.print(w, list.Items) })
	})
	if k.labels != nil {
		addLabelFilter(command, &selector)
	}
	stale.addTo(command)
	return command
}

// list returns the objects of the kind that have some labels.
func (k kind[T]) list(s session, selector api.Labels, stale staleFlag) watchable[T] {
	matches := func(object T) bool { return selector == nil || k.labels(object).Match(selector) }
	list := watchable[T]{kind: api.Kind(k.singular), key: k.name, print: k.print, matches: matches}
	list.read = func(ctx context.Context, watch client.ReadOption) (api.List[T], error) {
		all, err := wholeList(func(page api.Page) (api.List[T], error) {
			return k.page(s.Client, ctx, page, stale.optionsFor(page, watch)...)
		})
		all.Items = slices.DeleteFunc(all.Items, func(object T) bool { return !matches(object) })
		return all, err
	}
	if k.followsEvents {
		// The labels are no part of the filter, or it would miss an object that loses one.
		list.events = &api.EventFilter{}
	}
	return list
}

// wholeList joins all pages. It keeps the first one's version, so that a watch from it misses nothing.
func wholeList[T any](read func(api.Page) (api.List[T], error)) (api.List[T], error) {
	list, err := read(api.Page{Limit: api.MaxLimit})
	for err == nil && list.Next != "" {
		var page api.List[T]
		page, err = read(api.Page{Limit: api.MaxLimit, Cursor: list.Next})
		list.Items, list.Next = append(list.Items, page.Items...), page.Next
	}
	return list, err
}
