package cluster

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm"
)

// Query is a question of type Q that the state of a group answers with an A.
type Query[Q, A any] struct {
	cluster *Cluster
	answer  func(*raftfsm.View, Q) A
}

// NewQuery returns a query that answer implements.
func NewQuery[Q, A any](c *Cluster, answer func(*raftfsm.View, Q) A) Query[Q, A] {
	return Query[Q, A]{cluster: c, answer: answer}
}

// Ask puts the question to one group. The read is linearizable.
func (q Query[Q, A]) Ask(ctx context.Context, group Group, question Q) (A, error) {
	return untilLed(ctx, group, func() (answer A, err error) {
		view, err := q.cluster.replica(group).Read(ctx)
		if err != nil {
			return answer, err
		}
		return q.answer(view, question), nil
	})
}

// Gather puts the question to several groups at once, and returns their
// answers in the same order.
func (q Query[Q, A]) Gather(ctx context.Context, groups []Group, question Q) ([]A, error) {
	answers := make([]A, len(groups))
	asking, ctx := errgroup.WithContext(ctx)
	for i, group := range groups {
		asking.Go(func() (err error) {
			answers[i], err = q.Ask(ctx, group, question)
			return err
		})
	}
	return answers, asking.Wait()
}

// readyTimeout is how long Ready gives a group to answer.
const readyTimeout = 500 * time.Millisecond

// Ready returns an error that names the groups which cannot serve, if any.
func (c *Cluster) Ready(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, readyTimeout)
	defer cancel()
	ping := NewQuery(c, func(*raftfsm.View, struct{}) bool { return true })

	groups := c.Groups()
	down := make([]string, len(groups))
	var pings sync.WaitGroup
	for i, group := range groups {
		pings.Go(func() {
			if _, err := ping.Ask(ctx, group, struct{}{}); err != nil {
				down[i] = group.String()
			}
		})
	}
	pings.Wait()
	if down = slices.DeleteFunc(down, func(name string) bool { return name == "" }); len(down) > 0 {
		return api.Errorf(api.ErrUnavailable, "no leader within reach for %s", strings.Join(down, ", "))
	}
	return nil
}
