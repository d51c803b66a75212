package serverset

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/fleet/scheduler"
	"github.com/portd/portd/raftfsm"
	"github.com/portd/portd/shard"
)

// A set controller is the sets' [scheduler.Kind]. A server is stored as Pending before
// its lease is granted, and as Shutdown before it is stopped, so a new leader can finish the job.

// maxWanted bounds the leases that a set asks for at a time, so that it takes turns with the others.
const maxWanted = 512

// List implements [scheduler.Kind].
func (all *controllers) List(ctx context.Context, session *scheduler.Session) ([]scheduler.LeaseRef, error) {
	return ask(ctx, all, session.Replica, func(c *controller) ([]scheduler.LeaseRef, error) {
		c.session = session
		context.AfterFunc(c.lifetime, session.Close)
		return c.list(), nil
	})
}

func (c *controller) list() (owned []scheduler.LeaseRef) {
	// The new session knows nothing of the recoveries under way. Each of their callers asks again.
	for ref, pending := range c.recoveries {
		delete(c.recoveries, ref)
		close(pending.done)
	}
	c.wants = nil
	for _, set := range c.sets {
		for _, s := range set.servers {
			c.tellScheduler(set, nil, s)
			if s.hasLease() {
				owned = append(owned, s.Lease)
			}
		}
	}
	return owned
}

// tellScheduler notes what a change to a server needs of the scheduler. Either side may be nil.
func (c *controller) tellScheduler(set *setState, before, after *server) {
	is := func(s *server, state api.ServerState) bool { return s != nil && s.State == state }
	if is(before, api.ServerPending) || is(after, api.ServerPending) {
		c.wanting[set] = struct{}{}
	}
	if after.isStopping() && !before.isStopping() {
		c.stops = append(c.stops, after.stopping(&set.Set))
	}
}

// demand says what each of the set's new servers needs.
func (set *setState) demand() scheduler.Want {
	want := scheduler.Want{
		Name: api.SetPrefix + set.Name, Since: time.Now(), Overflow: true,
		Set: set.Name, Ports: set.Template.Ports, Selector: set.NodeSelector, Scheduling: set.Scheduling, Labels: set.Template.Labels,
		Requests: set.Template.Resources.Requests.Amounts(),
	}
	for node := range set.failingNodes.Scan {
		if set.nodes[node].Failures.TrialDue {
			want.Prefer = append(want.Prefer, node)
		} else {
			want.Avoid = append(want.Avoid, node)
		}
	}
	return want
}

// want names the Pending servers that are to be placed first.
func (set *setState) want() scheduler.Want {
	want := set.demand()
	for s := range set.hosts.serversOn("") {
		if set.Deleting || len(want.IDs) == maxWanted || s.role > virtual {
			break
		}
		if s.State == api.ServerPending && s.role >= unplaced {
			want.IDs = append(want.IDs, api.ServerLeaseID(set.Name, s.Name))
			if s.role == virtual {
				want.Moves++
			}
		}
	}
	return want
}

// Handle implements [scheduler.Kind].
func (all *controllers) Handle(ctx context.Context, session *scheduler.Session, events []scheduler.Event) error {
	return all.handle(ctx, session.Replica, session.Guard(), events)
}

// handle takes as many batches as the events need, and stops once the guard has been replaced.
// A later scheduler's listing waits for the present batch, and so sees all that the events changed.
func (all *controllers) handle(ctx context.Context, replica *shard.Shard, guard raftfsm.Write, events []scheduler.Event) error {
	fenced := false
	err := all.submit(ctx, replica, &job{background: true, run: func(c *controller) (finished bool) {
		fenced = !c.holds(guard)
		for !fenced && len(events) > 0 && !c.full() {
			if c.handle(events[0]) {
				events = events[1:]
			}
		}
		return fenced || len(events) == 0
	}})
	if err == nil && fenced {
		return scheduler.ErrFenced
	}
	return err
}

// handle returns false if the batch filled before it was done with the event.
func (c *controller) handle(event scheduler.Event) (finished bool) {
	if event.Node != nil {
		return c.updateNode(*event.Node)
	}
	ref := serverOf(event.Lease.ID)
	switch set, s := c.find(ref); {
	case c.recoveries[ref] != nil && (event.Granted != nil || event.Refused != nil):
		c.finishRecovery(ref, event)
	case event.Granted != nil:
		c.bind(set, s, event.Granted, event.Why)
	case s == nil:
	case event.Refused != nil:
		c.noteRefusal(set, s, event.Refused)
	case s.Lease == event.Lease:
		c.remove(set, s.ended(api.ReasonDeleted, "its lease was freed, or its node deleted"))
	}
	return true
}

func (c *controller) noteRefusal(set *setState, s *server, refusal *api.Error) {
	switch {
	case s.State != api.ServerPending:
	case errors.Is(refusal, api.ErrIDConflict):
		// After a restore, a sync has adopted the lease that this server once had.
		c.shutDown(set, s.ended(api.ReasonReplaced, replacedAfterRestore))
	default:
		set.refusal = refusal.Message
		for pending := range set.hosts.serversOn("") {
			set.staleServers.put(pending.Name, true)
		}
		c.queuePass(set)
		if !slices.ContainsFunc(set.Events, func(e api.Event) bool { return e.Message == refusal.Message }) {
			c.note(set, api.Warning, "FailedPlacement", refusal.Message)
		}
	}
}

const replacedAfterRestore = "the backup that the cluster was restored from did not know its node"

// bind gives a server its lease, and frees whichever lease is left over. The set and the server may be nil.
// For a lease on a virtual node, why says why no real node fits.
func (c *controller) bind(set *setState, s *server, granted *raftfsm.Owned, why string) {
	lease := scheduler.RefOf(granted.Lease)
	// A process may be using a real lease from a backup, even if the backup lacks its server.
	mayBeInUse := granted.Restored && !granted.Virtual
	if mayBeInUse && set != nil && s == nil {
		s = new(newServer(&set.Set, serverOf(lease.ID).Server, granted.Lease.CreatedAt))
	}
	switch isPending := s != nil && s.State == api.ServerPending; {
	case s != nil && s.Lease == lease, mayBeInUse && !isPending:
		return
	case !isPending, granted.Virtual && (s.hasLease() || granted.Restored):
		c.stops = append(c.stops, lease.Stop(0))
		return
	case !granted.Virtual && !granted.Restored && c.isFromBackup(s):
		// It may have been placed after the backup, and still run under its name.
		c.stops = append(c.stops, lease.Stop(0))
		c.shutDown(set, s.ended(api.ReasonReplaced, replacedAfterRestore))
		return
	case s.hasLease():
		c.stops = append(c.stops, s.Lease.Stop(0))
	}

	next := *s
	next.Lease, next.Ports, next.Awaits = lease, granted.Lease.Ports, granted.Selector
	next.Reason, next.Message = api.ReasonNoNodeFits, cmp.Or(why, "no node has room for it")
	if !granted.Virtual {
		next.State, next.Node, next.Address, next.Reason, next.Message = api.ServerStarting, lease.Node, granted.Address, "", ""
		next.PlacedAt = time.Now().UTC()
		next.StartedAt = next.PlacedAt
		c.noteTrial(set, lease.Node)
	}
	if granted.Lease.Stopping {
		next = next.ended(api.ReasonReplaced, replacedAfterRestore)
		next.State = api.ServerShutdown
	}
	set.refusal = ""
	c.save(set, next)
}
