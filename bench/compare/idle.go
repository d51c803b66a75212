package main

import (
	"context"
	"errors"
	"log"
	"time"
)

// measureIdle finds what a cluster costs while nobody asks it anything. A round
// should be longer than any period of its work, or the median would hide that.
func measureIdle(ctx context.Context, l *lab, opts options, rep *report) error {
	c, err := formPortdCluster(ctx, l)
	if err != nil {
		return err
	}
	for round := range opts.rounds {
		share, err := c.watch(ctx, opts.quiet)
		if errors.Is(err, errors.ErrUnsupported) {
			rep.noteSkipped(portdOfThree.name+" at rest", err)
			return nil
		}
		if err != nil {
			return err
		}
		log.Printf("round %d/%d  idle  %.2f%% of a core", round+1, opts.rounds, 100*share)
		rep.idle = append(rep.idle, 100*share)
	}
	rep.noteVersion(portdOfThree, c.version)
	rep.note("Idle: the CPU time of all three members, in rounds of %v without a request.", opts.quiet)
	return nil
}

// watch returns the share of a core that the cluster uses over a period.
func (c *portdCluster) watch(ctx context.Context, period time.Duration) (share float64, _ error) {
	start := time.Now()
	before, err := c.cpuTime()
	if err != nil {
		return 0, err
	}
	if err := pause(ctx, period); err != nil {
		return 0, err
	}
	after, err := c.cpuTime()
	return (after - before).Seconds() / time.Since(start).Seconds(), err
}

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
