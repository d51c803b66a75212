package main

import (
	"context"
	"errors"
	"log"
	"time"
)

// measureIdle finds what a cluster costs while nobody asks it anything. It takes
// the mean of one period: a median of short ones would hide periodic work.
func measureIdle(ctx context.Context, l *lab, opts options, rep *report) error {
	c, err := formPortdCluster(ctx, l)
	if err != nil {
		return err
	}
	start := time.Now()
	before, err := c.cpuTime()
	if errors.Is(err, errors.ErrUnsupported) {
		rep.noteSkipped(portdOfThree.name+" at rest", err)
		return nil
	}
	if err != nil {
		return err
	}
	select {
	case <-time.After(opts.quiet):
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	after, err := c.cpuTime()
	if err != nil {
		return err
	}
	rep.idle = cpuUse{busy: after - before, elapsed: time.Since(start)}
	log.Printf("idle  %v of CPU time in %v", rep.idle.busy.Round(time.Millisecond), rep.idle.elapsed.Round(time.Millisecond))
	rep.noteVersion(portdOfThree, c.version)
	rep.note("Idle: the CPU time of all three members, over %v without a request.", opts.quiet)
	return nil
}

// A cpuUse is the CPU time that was spent in a period.
type cpuUse struct{ busy, elapsed time.Duration }

func (c *portdCluster) cpuTime() (total time.Duration, err error) {
	for _, m := range c.members {
		spent, err := processCPUTime(m.process.handle.Pid)
		if err != nil {
			return 0, err
		}
		total += spent
	}
	return total, nil
}
