// Package agent implements portd agent, which runs one command for each server that a set has
// on a node. It runs on a user's machine, and talks to the cluster through the client.
//
// The node's leases say what should run, and the state directory says what does. Each server
// has a goroutine that reconciles the two. The agent keeps no other state that matters, so it
// can be killed at any moment: the servers keep running under their supervisors, and the next
// agent takes them over.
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
	"github.com/portd/portd/internal/node/cgroup"
	"github.com/portd/portd/internal/retry"
)

// Config describes an agent.
type Config struct {
	// Client should try each member once, and not retry.
	Client *client.Client
	// Addrs are the members' addresses, which the processes get in PORTD_ADDR.
	Addrs []string
	// Node must be normalized and have a HeartbeatTTL. The agent registers that TTL, and
	// whichever of Address, Labels, Capacity, Ranges and Resources are set.
	// With Resources, it enforces the limits of servers.
	Node api.Node
	// Set is a normalized name. The set need not exist yet.
	Set string
	// Command is the program and its arguments, with {NAME} for a port, and {build} and {image}.
	Command []string
	// PassEnv has globs of the template's variables that the processes get.
	PassEnv []string
	// OnClaim, if set, is a program to run at each claim.
	OnClaim string
	// HideOutput keeps what the processes write out of reports.
	HideOutput bool
	// SelfReady leaves it to each process to report Ready.
	SelfReady bool
	// AgonesSDK gives each server a listener for Agones's SDK, and checks its pings. It needs SelfReady.
	AgonesSDK bool
	// StateDir may be shared with the agents of other sets and nodes.
	StateDir string
	Log      *slog.Logger
}

type agent struct {
	Config
	state        state
	sockets      *socketTable
	crashBackoff crashBackoff
	records      records
	templates    templates
	cgroups      *cgroup.Manager
	// foreign holds the sockets that other programs had bound when the cluster was last restored.
	foreign atomic.Pointer[sockets]

	// joining serializes join. joins counts the changes of cluster that join has handled, so
	// that a reader can tell that its answer may be from the previous cluster.
	joining sync.Mutex
	joins   atomic.Int64
	// cluster is the id of the cluster that knows of this agent's servers. It is written only while joining is held.
	cluster atomic.Pointer[string]
	// overQuota has the servers whose leases that cluster will adopt once their team has room. It is guarded by joining.
	overQuota map[string]bool
	// heardAt is when the last heartbeat that portd took was sent, in Unix nanoseconds.
	heardAt atomic.Int64
	// nodeTTL is the heartbeatTTL that the node had at its registration, in nanoseconds.
	nodeTTL atomic.Int64
	// warned says that the command's unknown placeholders have been logged.
	warned atomic.Bool
	// lastWarning is when a failure was last logged, in Unix seconds.
	lastWarning atomic.Int64
}

// Run runs the agent until the context ends, and leaves the processes running. It waits for a
// cluster that is down, and fails only if it cannot start.
func Run(ctx context.Context, config Config) (err error) {
	a := &agent{Config: config, sockets: newSocketTable("/proc"), overQuota: map[string]bool{}}
	if _, err := a.sockets.read(); err != nil && !a.SelfReady {
		return fmt.Errorf("cannot read the socket table, which only Linux has in /proc/net; use --ready=self: %w", err)
	}
	var unlock func() error
	if a.state, unlock, err = openState(a.StateDir, a.Node.Name, a.Set); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, unlock()) }()
	a.cgroups = cgroup.NewManager(a.state.dir())
	known, err := a.state.cluster()
	if err != nil {
		return err
	}
	a.cluster.Store(&known)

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
	// A cgroup has no directory beside it if the last agent was killed between making the two.
	for name := range a.cgroups.Existing() {
		if isName(name) {
			names = append(names, name)
		}
	}
	r := serverManager{agent: a, servers: map[string]*server{}, finished: make(chan *server)}
	defer r.running.Wait()
	r.running.Go(func() { a.sendHeartbeats(ctx) })
	r.running.Go(func() { a.keepBusy(ctx) })
	r.running.Go(func() { a.keepSDKPortsBusy(ctx) })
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
			a.warn(what, err)
		}
		if !pauses.Wait(ctx) {
			return context.Cause(ctx)
		}
	}
}

// warningSeconds is the least time between two warnings, so that an outage does not log a line
// for every server and try.
const warningSeconds = 10

func (a *agent) warn(what string, err error) {
	now := time.Now().Unix()
	last := a.lastWarning.Load()
	if now-last >= warningSeconds && a.lastWarning.CompareAndSwap(last, now) {
		a.Log.Warn("cannot "+what+", and will try again", "error", err)
	}
}
