package object

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/retry"
	"github.com/portd/portd/internal/wakeup"
	"github.com/portd/portd/raftfsm"
)

// Wakeup tells one goroutine that it has work. Calls of Wake that come before
// its next Wait count as one.
type Wakeup chan struct{}

// NewWakeup returns a Wakeup that has not been woken.
func NewWakeup() Wakeup { return make(Wakeup, 1) }

// Wake never blocks.
func (w Wakeup) Wake() { wakeup.Send(w) }

// Wait returns true when it is woken, or false when ctx ends.
func (w Wakeup) Wait(ctx context.Context) bool {
	select {
	case <-w:
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}

// Signal says that a topic has changed.
type Signal struct {
	raised atomic.Bool
	taken  Wakeup
}

// Follow returns a signal that is raised now, and after each change to a topic,
// until ctx ends. It wakes wakeup each time, and waits for pause after the signal
// is taken. Changes that come while it is raised cost nothing, so it may be left so.
func Follow(ctx context.Context, c *cluster.Cluster, group cluster.Group, topic raftfsm.Topic, pause time.Duration, wakeup Wakeup) *Signal {
	s := &Signal{taken: NewWakeup()}
	go func() {
		var known *uint64
		for ctx.Err() == nil {
			version, err := c.NextVersion(ctx, group, topic, known)
			if err != nil {
				continue
			}
			known = &version
			s.raised.Store(true)
			wakeup.Wake()
			if s.taken.Wait(ctx) && pause > 0 {
				retry.Sleep(ctx, pause)
			}
		}
	}()
	return s
}

// Raised reports whether the topic has changed since the last Take.
func (s *Signal) Raised() bool { return s.raised.Load() }

// Take lowers the signal, and reports whether it was raised. Read after it.
func (s *Signal) Take() bool {
	raised := s.raised.Swap(false)
	if raised {
		s.taken.Wake()
	}
	return raised
}
