package object

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/portd/portd/internal/core/cluster"
)

// After a failure, a controller's pause doubles from the first to the second.
const (
	firstBackOff   = 10 * time.Millisecond
	longestBackOff = time.Second
)

// A Pass does what there is to do, and reports whether to be called again at once.
type Pass func(ctx context.Context) (again bool, err error)

// Controller runs a Pass at the leader of a group, whenever it is woken. While
// nothing wakes it, it neither reads nor writes.
type Controller struct {
	cluster *cluster.Cluster
	group   cluster.Group
	start   func(context.Context) (Pass, error)
	log     *slog.Logger
	woken   chan struct{}
}

// NewController returns a controller that calls start when this member comes to
// lead, and again after any failure. So a Pass may keep state, but must be able
// to build it from what is stored. The context of start lasts as long as its Pass.
func NewController(c *cluster.Cluster, group cluster.Group, log *slog.Logger, start func(context.Context) (Pass, error)) *Controller {
	return &Controller{cluster: c, group: group, start: start, log: log, woken: make(chan struct{}, 1)}
}

// Wake asks for a pass. It never blocks.
func (c *Controller) Wake() {
	select {
	case c.woken <- struct{}{}:
	default:
	}
}

// Run runs the controller until ctx ends.
func (c *Controller) Run(ctx context.Context) error {
	for backOff := firstBackOff; ; backOff = min(2*backOff, longestBackOff) {
		term, end, err := c.cluster.AwaitTerm(ctx, c.group)
		if err != nil {
			return nil
		}
		began := time.Now()
		err = c.lead(term)
		if term.Err() == nil {
			c.log.Debug("a controller starts over", "cause", err)
		}
		if end(); time.Since(began) > longestBackOff {
			backOff = firstBackOff
		}
		select {
		case <-ctx.Done():
		case <-time.After(backOff):
		}
	}
}

func (c *Controller) lead(ctx context.Context) error {
	pass, err := c.start(ctx)
	for again := true; err == nil; {
		if !again {
			select {
			case <-ctx.Done():
				return ctx.Err()
			case <-c.woken:
			}
		}
		again, err = pass(ctx)
	}
	return err
}

// Signal says that a subject has changed.
type Signal struct {
	raised atomic.Bool
	taken  []chan struct{} // one for each group
}

// Follow returns a signal that is raised now, and after each change to the
// subject, and wakes the controller with it, until ctx ends. Changes that come
// while it is raised cost nothing, so a pass may leave it so.
func (c *Controller) Follow(ctx context.Context, subject cluster.Subject) *Signal {
	return c.FollowSlowly(ctx, subject, 0)
}

// FollowSlowly is Follow, but each group pauses after its signal is taken.
func (c *Controller) FollowSlowly(ctx context.Context, subject cluster.Subject, pause time.Duration) *Signal {
	s := new(Signal)
	for _, group := range subject.Groups {
		taken := make(chan struct{}, 1)
		s.taken = append(s.taken, taken)
		go func() {
			for known := (*uint64)(nil); ctx.Err() == nil; {
				version, err := c.cluster.NextVersion(ctx, group, subject.Topic, known)
				if err != nil {
					continue
				}
				known = &version
				s.raised.Store(true)
				c.Wake()
				select {
				case <-ctx.Done():
				case <-taken:
					time.Sleep(pause)
				}
			}
		}()
	}
	return s
}

// Take lowers the signal, and reports whether it was raised. Read after it.
func (s *Signal) Take() bool {
	if !s.raised.Swap(false) {
		return false
	}
	for _, taken := range s.taken {
		select {
		case taken <- struct{}{}:
		default:
		}
	}
	return true
}
