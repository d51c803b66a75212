package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"time"

	"github.com/portd/portd/internal/cli/bench/load"
	"github.com/portd/portd/shard"
)

// measureFailover times how long a node goes without writes when its leader dies.
func measureFailover(ctx context.Context, l *lab, opts options, rep *report) error {
	c, err := formPortdCluster(ctx, l)
	if err != nil {
		return err
	}
	rep.noteVersion(portdOfThree, c.version)
	rep.note("Failover: %d trials, each from the SIGKILL of a shard's leader to a write answered through a survivor.", opts.trials)
	for trial := range opts.trials {
		// Another node each time, so that the trials range over shards and members.
		outage, err := failoverTrial(ctx, l, c, load.Node(trial))
		if err != nil {
			return fmt.Errorf("trial %d: %w", trial+1, err)
		}
		log.Printf("trial %d/%d  writes resumed after %v", trial+1, opts.trials, outage.Round(time.Millisecond))
		rep.outages = append(rep.outages, outage)
	}
	return nil
}

// failoverTrial kills the leader of node's shard, and brings it back once a write has succeeded.
func failoverTrial(ctx context.Context, l *lab, c *portdCluster, node load.Node) (outage time.Duration, err error) {
	shards, err := c.settle(ctx)
	if err != nil {
		return 0, err
	}
	leaderName := shards[shard.Of(node.String(), len(shards))].Leader
	i := slices.IndexFunc(c.members, func(m *portdMember) bool { return m.name == leaderName })
	leader, survivor := c.members[i], c.members[(i+1)%len(c.members)]

	// As in a cluster at work, the survivor has just been forwarding to the leader.
	const leaseBefore, leaseAfter = 1, 2
	allocate := func(id uint64) error {
		return survivor.process.await(ctx, func(ctx context.Context) error { return allocateOnce(ctx, survivor.addr(), node, id) })
	}
	if err := allocate(leaseBefore); err != nil {
		return 0, fmt.Errorf("write before the kill: %w", err)
	}
	killed := time.Now()
	if err := l.kill(leader.process); err != nil {
		return 0, err
	}
	if err := allocate(leaseAfter); err != nil {
		return 0, fmt.Errorf("write after the kill: %w", err)
	}
	outage = time.Since(killed)

	return outage, leader.start(ctx, l)
}

// allocateOnce is safe to repeat, since one id is only ever granted one lease.
func allocateOnce(ctx context.Context, addr string, node load.Node, id uint64) error {
	conn, err := load.DialPortd(ctx, addr)
	if err != nil {
		return err
	}
	// Closing interrupts the request, which then reports the failure.
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	_, err = conn.Allocate(node, id)
	return errors.Join(err, conn.Close())
}
