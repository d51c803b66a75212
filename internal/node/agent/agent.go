// Package agent runs one command for each server that a set has on a node.
//
// The node's leases say what should run, and the state directory what does. Each
// server has a goroutine that makes the two agree. An agent holds nothing else
// that matters, so it can be killed at any moment: its processes run on, under
// their keepers, and the next agent takes them over.
package agent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/client"
	"github.com/portd/portd/internal/retry"
)

// Config describes an agent.
type Config struct {
	// Client should try each member once, and not retry.
	Client *client.Client
	// Addrs are the members that the processes are told of.
	Addrs []string
	// Node is normalized, and has a HeartbeatTTL. That is registered, and so are
	// the Address, Labels, Capacity and Ranges that it has.
	Node api.Node
	// Set is a normalized name. The set need not exist yet.
	Set string
	// Command is the program and its arguments, with {NAME} for a port.
	Command []string
	// SelfReady leaves it to each process to report Ready.
	SelfReady bool
	// StateDir may be shared with the agents of other sets and nodes.
	StateDir string
	Log      *slog.Logger
}

type agent struct {
	Config
	state   state
	sockets *socketTable
	pace    pace
	records records
	// foreign are the sockets that other programs had at the last restore.
	foreign atomic.Pointer[sockets]

	// joining lets one goroutine at a time look for a new cluster, and joins counts those found.
	joining sync.Mutex
	joins   atomic.Int64
	// cluster is the id of the one that knows the servers. It is guarded by joining.
	cluster string
	// warned says that the command's unknown placeholders have been logged.
	warned atomic.Bool
	// complained is when a failure was last logged, in Unix seconds.
	complained atomic.Int64
}

// Run works until the context ends, and leaves the processes running. It waits
// for a cluster that is down, and fails only if it cannot begin.
func Run(ctx context.Context, config Config) (err error) {
	a := &agent{Config: config, sockets: newSocketTable("/proc")}
	if _, err := a.sockets.read(); err != nil && !a.SelfReady {
		return fmt.Errorf("cannot read the socket table, which only Linux has in /proc/net; use --ready=self: %w", err)
	}
	var unlock func() error
	if a.state, unlock, err = openState(a.StateDir, a.Node.Name, a.Set); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, unlock()) }()
	if a.cluster, err = a.state.cluster(); err != nil {
		return err
	}

	var invalid error // the cluster's refusal of the node's spec, which no retry can cure
	err = a.retry(ctx, "register the node", func() error {
		err := a.register(ctx)
		if errors.Is(err, api.ErrInvalid) {
			invalid = err
			return nil
		} else if err != nil {
			return err
		}
		return a.join(ctx)
	})
	err = errors.Join(err, invalid)
	if err == nil {
		a.Log.Info("the agent is running", "node", a.Node.Name, "set", a.Set, "state", a.state.dir())
		err = a.work(ctx)
	}
	if ctx.Err() != nil {
		a.Log.Info("the agent has stopped; its servers run on")
		return nil
	}
	return err
}

func (a *agent) work(ctx context.Context) error {
	names, err := a.state.servers()
	if err != nil {
		return err
	}
	r := roster{agent: a, servers: map[string]*server{}, finished: make(chan *server)}
	defer r.running.Wait()
	r.running.Go(func() { a.beat(ctx) })
	r.running.Go(func() { a.keepBusy(ctx) })
	r.run(ctx, names)
	return nil
}

// The bounds of the pause before a failed step is tried again.
const (
	firstPause   = 100 * time.Millisecond
	longestPause = 2 * time.Second
)

// retry repeats a step until it succeeds or the context ends.
func (a *agent) retry(ctx context.Context, what string, step func() error) error {
	pauses := retry.NewBackoff(firstPause, longestPause).WithJitter(0.5)
	for {
		err := step()
		if err == nil {
			return nil
		}
		if ctx.Err() == nil {
			a.complain(what, err)
		}
		if !pauses.Wait(ctx) {
			return context.Cause(ctx)
		}
	}
}

// complaintSeconds keeps an outage from logging a line for every server and try.
const complaintSeconds = 10

func (a *agent) complain(what string, err error) {
	now := time.Now().Unix()
	if last := a.complained.Load(); now-last >= complaintSeconds && a.complained.CompareAndSwap(last, now) {
		a.Log.Warn("cannot "+what+", and will try again", "error", err)
	}
}
