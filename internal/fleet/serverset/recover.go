package serverset

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/fleet/scheduler"
	"github.com/portd/portd/shard"
)

// A protected server is given up when its node has been without heartbeats for the set's lostAfter.
// If its agent returns with the process alive, the scheduler grants the same ports again, and the
// server is as it was. A recovery is not stored: if it is cut short, the agent asks again.

// lost is what it takes to put a lost server back as it was.
type lost struct {
	SetUID string          `json:"setUID"`
	State  api.ServerState `json:"state"`
	// Until is when its reservation or its maxDuration would have ended, if ever.
	Until      time.Time  `json:"until,omitzero"`
	Allocation allocation `json:"allocation,omitzero"`
	// Ballot is the number that the id of its claim had in the set, if any.
	Ballot uint64 `json:"ballot,omitzero"`
	// These are from its template, which the set may not keep for long enough.
	LeaseLabels api.Labels  `json:"leaseLabels,omitempty"`
	Requests    api.Amounts `json:"requests,omitzero"`
}

func (c *controller) lose(set *setState, s *server) {
	next := s.ended(api.ReasonNodeLost, fmt.Sprintf("its agent on %s has sent no heartbeat for %v", s.Node, set.LostAfter))
	template := cmp.Or(set.revisions[s.Revision].Template, set.Template)
	next.State = api.ServerUnhealthy
	next.Lost = &lost{SetUID: set.UID, State: s.State, Allocation: s.allocation, LeaseLabels: template.Labels, Requests: template.Resources.Requests.Amounts()}
	if s.Claim != nil {
		next.Lost.Ballot = c.ballots[within(set.Name, s.claimID())].Number
	}
	if left, isSet := c.state().AlarmRemaining(string(serverKind), within(set.Name, s.Name)); isSet {
		next.Lost.Until = time.Now().Add(left)
	}
	c.save(set, next)
}

// recovery waits for the scheduler.
type recovery struct {
	// done is closed once the outcome has been committed, or can no longer come.
	done    chan struct{}
	refusal error
}

// Recover takes back a lost server, and returns it. One that has not ended is returned as it is.
func (s *Sets) Recover(ctx context.Context, set, name string) (api.Server, error) {
	if !s.cluster.Supports(cluster.Level2) { // no server can have been lost yet, and an earlier leader lacks the task
		found, err := s.Server(ctx, set, name)
		if err == nil && found.State.Ended() {
			return api.Server{}, notRecoverable(&found)
		}
		return found, err
	}
	return s.recover.Run(ctx, s.cluster.ShardOf(set), serverRef{set, name})
}

func notRecoverable(s *api.Server) error {
	return api.Errorf(api.ErrConflict, "the server %s has ended for good (%s); stop its process", s.Name, s.Reason)
}

func (all *controllers) recover(ctx context.Context, replica *shard.Shard, ref serverRef) (api.Server, error) {
	type progress struct {
		server   api.Server
		pending  *recovery
		lifetime context.Context
	}
	for {
		p, err := ask(ctx, all, replica, func(c *controller) (p progress, err error) {
			p.server, p.pending, err = c.recover(ref)
			p.lifetime = c.lifetime
			return p, err
		})
		if err != nil || p.pending == nil {
			return p.server, err
		}
		select {
		case <-p.pending.done:
			if p.pending.refusal != nil {
				return api.Server{}, p.pending.refusal
			}
		case <-p.lifetime.Done():
		case <-ctx.Done():
			return api.Server{}, shard.ErrOutcomeUnknown
		}
	}
}

// recover returns the server if it has not ended, and otherwise the recovery to wait for.
func (c *controller) recover(ref serverRef) (api.Server, *recovery, error) {
	set, s := c.findForRecovery(ref)
	switch {
	case s == nil:
		return api.Server{}, nil, noSuchServer(ref)
	case !s.State.Ended():
		return s.Server, nil, nil
	case !set.mayRecover(s):
		return api.Server{}, nil, notRecoverable(&s.Server)
	}
	if c.recoveries[ref] == nil {
		c.recoveries[ref] = &recovery{done: make(chan struct{})}
		c.wants = append(c.wants, recoveryWant(s))
	}
	return api.Server{}, c.recoveries[ref], nil
}

func (c *controller) findForRecovery(ref serverRef) (*setState, *server) {
	set, s := c.find(ref)
	if set != nil && s == nil {
		s = c.findLost(ref)
	}
	return set, s
}

func (set *setState) mayRecover(s *server) bool {
	return s.Lost != nil && s.Lost.SetUID == set.UID && !s.hasExited() && !set.Forced
}

func recoveryWant(s *server) scheduler.Want {
	id, ports := api.ServerLeaseID(s.Set, s.Name), api.Unresolve(s.Ports)
	return scheduler.Want{
		Name: id, IDs: []string{id}, Since: time.Now(), Set: s.Set, Node: s.Node, Ports: ports, Pinned: scheduler.Pin(ports, s.Ports),
		Labels: s.Lost.LeaseLabels, Requests: s.Lost.Requests,
	}
}

// finishRecovery takes the scheduler's answer.
func (c *controller) finishRecovery(ref serverRef, event scheduler.Event) {
	pending := c.recoveries[ref]
	delete(c.recoveries, ref)
	c.wants = append(c.wants, scheduler.Want{Name: event.Lease.ID})
	c.onCommit = append(c.onCommit, func() { close(pending.done) })

	switch set, s := c.findForRecovery(ref); {
	case event.Refused != nil:
		pending.refusal = api.Errorf(api.ErrConflict, "the server %s cannot have its ports back, so stop its process: %s", ref.Server, event.Refused.Message)
	case s == nil || !set.mayRecover(s):
		c.stops = append(c.stops, event.Lease.Stop(0))
	default:
		c.restoreLost(set, s, event)
	}
}

func (c *controller) restoreLost(set *setState, s *server, granted scheduler.Event) {
	if set.servers[s.Name] == nil {
		c.forgetRemoved(within(set.Name, s.Name))
	}
	next := *s
	next.State, next.allocation, next.Lease, next.Address = s.Lost.State, s.Lost.Allocation, granted.Lease, granted.Granted.Address
	next.Reason, next.Message, next.Output, next.RemovedAt = "", "", "", time.Time{}
	next.FirstID = "" // it may have been given another server since
	next.Lost, next.ServedUntil, next.Delayed = nil, 0, false
	alarm := new(time.Duration)
	if !s.Lost.Until.IsZero() {
		alarm = alarmAfter(time.Until(s.Lost.Until))
	}
	// The agent is back, though its heartbeat may not have been heard of yet.
	if record := set.nodes[s.Node]; record.Lapse != nil && record.Lapse.Lost {
		record.Lapse = &lapse{Left: time.Duration(set.LostAfter), LostAfter: set.LostAfter}
		c.saveNode(set, s.Node, record)
		set.staleNodes.put(s.Node, true)
	}
	saved := c.saveWithAlarm(set, next, alarm)
	c.note(set, api.Normal, "ServerRecovered", "took back a lost server on "+s.Node)

	id := saved.claimID()
	if id == "" {
		return
	}
	// Its id may have been given another server since, in this set or in one that a ballot names.
	usedHere := set.heldBy(id) != nil
	ballot, hasBallot := c.ballots[within(set.Name, id)]
	usedElsewhere := hasBallot && ballot.Number != s.Lost.Ballot
	if !usedHere && !usedElsewhere {
		c.keepID(set, id, saved)
	}
}
