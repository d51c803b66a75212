package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/portd/portd/api"
	"github.com/portd/portd/client"
)

// These are the defaults of portd agent. A test holds a real agent to them.
const (
	heartbeatTTL      = 15 * time.Second
	heartbeatInterval = heartbeatTTL / 3
	agentWatch        = 45 * time.Second
)

// watchIdleAgents starts an idle agent for each node of a set of Ready servers, and reads the member's CPU time in windows.
func watchIdleAgents(ctx context.Context, d *driver, n int) (result outcome, _ error) {
	if err := inOrder(func() error { return d.prepareLargeSet(ctx, n) }, func() error { return d.reportUntilReady(ctx, n) }); err != nil {
		return result, err
	}
	// An agent that fails ends the context. So does the end of the measurement.
	agents, ctx := errgroup.WithContext(ctx)
	errMeasured := errors.New("the measurement is over")
	agents.Go(func() error {
		nodes := (n + serversPerNode - 1) / serversPerNode
		err := inParallel(ctx, reportConns, nodes, func(i int) error {
			return startIdleAgent(ctx, agents, d.member.addr(), numbered("node", i))
		})
		if err == nil {
			result.windows, err = d.watchIdleSet(ctx, n)
		}
		return cmp.Or(err, errMeasured)
	})
	if err := agents.Wait(); !errors.Is(err, errMeasured) {
		return result, err
	}
	return result, nil
}

// watchIdleSet measures a window for each round, and checks that the large set's servers have stayed Ready.
func (d *driver) watchIdleSet(ctx context.Context, n int) (windows []outcome, _ error) {
	// By then the agents have connected, and the timers that start with a server have run out.
	if err := pause(ctx, d.opts.window); err != nil {
		return nil, err
	}
	for range d.opts.rounds {
		window, err := d.watch(ctx, d.opts.window)
		if err != nil {
			return nil, err
		}
		log.Printf("%.1f%% of a core", corePercent(window))
		windows = append(windows, window)
	}
	set, err := d.Set(ctx, largeSet)
	if err == nil && set.Status.ReadyReplicas != n {
		err = fmt.Errorf("%d servers of %d are still Ready", set.Status.ReadyReplicas, n)
	}
	return windows, err
}

// startIdleAgent sends what portd agent sends while its servers stay as they are: heartbeats, and a watch
// each of its node's leases and servers. An agent renews nothing, as a server's lease has no TTL.
//
// Real agents start at any time. So that these are spread as evenly, the first of each period is cut short at random.
func startIdleAgent(ctx context.Context, running *errgroup.Group, addr, node string) error {
	// Its connections are its own.
	connections := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 3}}
	context.AfterFunc(ctx, connections.CloseIdleConnections)
	c, err := client.New(client.Config{Addrs: []string{addr}, HTTPClient: connections, RetryFor: -1})
	if err != nil {
		return err
	}
	if _, err := c.PatchNode(ctx, node, fmt.Appendf(nil, `{"heartbeatTTL":%q}`, heartbeatTTL)); err != nil {
		return err
	}
	heartbeat := func() error {
		_, err := c.HeartbeatFor(ctx, node, largeSet)
		return err
	}
	if err := heartbeat(); err != nil {
		return err
	}
	running.Go(func() error {
		for interval := rand.N(heartbeatInterval); ; interval = heartbeatInterval {
			if err := cmp.Or(pause(ctx, interval), heartbeat()); err != nil {
				return err
			}
		}
	})
	return errors.Join(
		startIdleWatch(running, func(watch client.ReadOption) (api.List[api.Lease], error) {
			return c.LeasePage(ctx, api.LeaseFilter{Node: node}, api.Page{}, watch)
		}),
		startIdleWatch(running, func(watch client.ReadOption) (api.List[api.Server], error) {
			return c.ServerPage(ctx, largeSet, api.ServerFilter{Node: node}, api.Page{}, watch)
		}),
	)
}

// startIdleWatch reads a list, and then watches it. The watch fails if the list changes.
func startIdleWatch[T any](running *errgroup.Group, read func(client.ReadOption) (api.List[T], error)) error {
	first, err := read(client.Watch("", 0))
	if err != nil {
		return err
	}
	version := first.Version
	running.Go(func() error {
		for wait := time.Millisecond + rand.N(agentWatch); ; wait = agentWatch {
			list, err := read(client.Watch(version, wait))
			if err != nil {
				return err
			}
			if list.Version != version {
				return fmt.Errorf("an idle node's %T has changed", list)
			}
		}
	})
	return nil
}
