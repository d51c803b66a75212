package object

import (
	"context"
	"log/slog"
	"time"

	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/retry"
	"github.com/portd/portd/raftfsm"
)

const (
	// After a failure, a controller's pause doubles from the first to the longest.
	firstBackOff   = 10 * time.Millisecond
	longestBackOff = time.Second
	// A controller that ran for healthyAfter before it failed had recovered from its
	// earlier failures. That is longer than the slowest call takes to time out.
	healthyAfter = 90 * time.Second
	// Failures are logged at Warn once there have been warnFailures over at least
	// warnAfter, which an election does not take, and then once in each warnPeriod.
	warnFailures = 3
	warnAfter    = 5 * time.Second
	warnPeriod   = time.Minute
)

// A Pass does what there is to do, and reports whether to be called again at once.
type Pass func(ctx context.Context) (again bool, err error)

// Controller runs a Pass at the leader of a group, whenever it is woken. While
// nothing wakes it, it neither reads nor writes.
type Controller struct {
	Wakeup
	cluster *cluster.Cluster
	group   cluster.Group
	name    string
	start   func(context.Context) (Pass, error)
	log     *slog.Logger
}

// NewController returns a controller that calls start when this member comes to
// lead, and again after any failure. So a Pass may keep state, but must be able
// to build it from what is stored. The context of start lasts as long as its Pass.
// The name is shown in logs and metrics.
func NewController(c *cluster.Cluster, group cluster.Group, name string, log *slog.Logger, start func(context.Context) (Pass, error)) *Controller {
	c.ControllerFailures(name) // so that the metric starts at 0
	return &Controller{Wakeup: NewWakeup(), cluster: c, group: group, name: name, start: start, log: log.With("group", group)}
}

// Run runs the controller until ctx ends.
func (c *Controller) Run(ctx context.Context) error {
	for {
		term, end, err := c.cluster.AwaitTerm(ctx, c.group)
		if err != nil {
			return nil
		}
		KeepRunning(term, c.cluster, c.name, c.log, c.lead)
		end()
		retry.Sleep(ctx, firstBackOff)
	}
}

func (c *Controller) lead(ctx context.Context) error {
	pass, err := c.start(ctx)
	for again := true; err == nil; {
		if !again && !c.Wait(ctx) {
			return ctx.Err()
		}
		again, err = pass(ctx)
	}
	return err
}

// Follow is [Follow] for a topic in the controller's own group.
func (c *Controller) Follow(ctx context.Context, topic raftfsm.Topic) *Signal {
	return Follow(ctx, c.cluster, c.group, topic, 0, c.Wakeup)
}

// KeepRunning calls run again each time that it fails, with a back-off, until ctx
// ends. The context of a run ends when it returns. Failures are counted in a
// metric under the controller's name, and logged at Warn if they persist.
func KeepRunning(ctx context.Context, c *cluster.Cluster, name string, log *slog.Logger, run func(context.Context) error) {
	pauses := retry.NewBackoff(firstBackOff, longestBackOff)
	var failures int
	var warnAt time.Time
	for {
		began := time.Now()
		attempt, end := context.WithCancel(ctx)
		err := run(attempt)
		end()
		if ctx.Err() != nil {
			return
		}
		c.ControllerFailures(name).Inc()

		level, now := slog.LevelDebug, time.Now()
		if now.Sub(began) > longestBackOff {
			pauses.Reset()
		}
		failures++
		switch {
		case failures == 1 || now.Sub(began) > healthyAfter:
			failures, warnAt = 1, now.Add(warnAfter)
		case failures >= warnFailures && now.After(warnAt):
			level, warnAt = slog.LevelWarn, now.Add(warnPeriod)
		}
		log.Log(ctx, level, "a controller fails, and starts over", "controller", name, "error", err)
		if !pauses.Wait(ctx) {
			return
		}
	}
}
