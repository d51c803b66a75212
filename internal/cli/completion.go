package cli

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/portd/portd/api"
	"github.com/portd/portd/client"
)

// completionWait is how long a press of Tab may block the shell.
const completionWait = 2 * time.Second

func (k kind[T]) complete(command *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
	return completeFrom(command, prefix, k.name, func(ctx context.Context, c *client.Client, page api.Page) (api.List[T], error) {
		return k.page(c, ctx, page, client.Stale())
	})
}

func completeLeaseID(command *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
	node, _ := command.Flags().GetString("node")
	id := func(lease api.Lease) string { return lease.ID }
	return completeFrom(command, prefix, id, func(ctx context.Context, c *client.Client, page api.Page) (api.List[api.Lease], error) {
		return c.LeasePage(ctx, api.LeaseFilter{Node: node}, page, client.Stale())
	})
}

func completeMember(command *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
	name := func(member api.Member) string { return member.Name }
	return completeFrom(command, prefix, name, func(ctx context.Context, c *client.Client, _ api.Page) (api.List[api.Member], error) {
		cluster, err := c.Cluster(ctx)
		return api.List[api.Member]{Items: cluster.Members}, err
	})
}

// completeFrom offers the names in as much of a list as can be read in time.
func completeFrom[T any](command *cobra.Command, prefix string, name func(T) string,
	read func(context.Context, *client.Client, api.Page) (api.List[T], error),
) (names []string, _ cobra.ShellCompDirective) {
	c, err := newClient(command, -1)
	if err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	ctx, cancel := context.WithTimeout(command.Context(), completionWait)
	defer cancel()
	list, _ := wholeList(func(page api.Page) (api.List[T], error) { return read(ctx, c, page) })
	for _, item := range list.Items {
		// Offer only plain words: some shells expand completions, and anyone can choose a lease's id.
		if name := name(item); strings.HasPrefix(name, prefix) && plainWord.MatchString(name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names), cobra.ShellCompDirectiveNoFileComp
}

var plainWord = regexp.MustCompile(`^[\pL\pN._/:@+-]+$`)

func firstArgument(complete cobra.CompletionFunc) cobra.CompletionFunc {
	return func(command *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return complete(command, args, prefix)
	}
}

func completeFlag(command *cobra.Command, flag string, complete cobra.CompletionFunc) {
	cobra.CheckErr(command.RegisterFlagCompletionFunc(flag, complete))
}

func completeAmong[T ~string](values []T) cobra.CompletionFunc {
	words := make([]string, len(values))
	for i, value := range values {
		words[i] = string(value)
	}
	return cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)
}
