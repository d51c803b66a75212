package cluster

import (
	"context"

	"golang.org/x/sync/errgroup"
)

// Scatter sends each item to its group, those of one group together and all
// groups at once, and returns the answer to each, in order. ask must give one
// answer for each item that it is given. All calls run to their end, even if one fails.
func Scatter[Q, A any](ctx context.Context, items []Q, groupOf func(Q) Group, ask func(context.Context, Group, []Q) ([]A, error)) ([]A, error) {
	places := map[Group][]int{}
	for i, item := range items {
		group := groupOf(item)
		places[group] = append(places[group], i)
	}
	answers := make([]A, len(items))
	var asking errgroup.Group
	for group, places := range places {
		asking.Go(func() error {
			share := make([]Q, len(places))
			for i, place := range places {
				share[i] = items[place]
			}
			some, err := ask(ctx, group, share)
			for i := range some {
				answers[places[i]] = some[i]
			}
			return err
		})
	}
	return answers, asking.Wait()
}
