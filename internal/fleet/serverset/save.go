package serverset

import (
	"cmp"
	"time"

	"github.com/portd/portd/api"
)

// Every change to a server ends in [controller.saveWithAlarm] or [controller.remove], which do all that follows from it.

// replace takes out before and puts in after, which it comes to own. Either may be nil.
func (c *controller) replace(set *setState, before, after *server) {
	if after != nil {
		after.unsynced = after.Node != "" && c.isFromBackup(after)
	}
	set.replace(before, after)
	switch node := cmp.Or(after, before).Node; {
	case node == "":
	case set.hosts.byNode[node] == nil:
		delete(c.setsOn[node], set)
		if len(c.setsOn[node]) == 0 {
			delete(c.setsOn, node)
		}
		c.forgetStanding(set, node)
	case c.setsOn[node] == nil:
		c.setsOn[node] = map[*setState]struct{}{set: {}}
	default:
		c.setsOn[node][set] = struct{}{}
	}
	if after != nil {
		c.offerServer(set, after)
	}
}

// reindex follows a change to a set that could alter anything about its servers.
func (c *controller) reindex(set *setState) {
	set.reindex()
	set.markAllStale()
	c.wanting[set] = struct{}{}
	c.offerAll(set)
}

// save stores a new or changed server, and returns it as stored. A new state
// gets the alarm that goes with it.
func (c *controller) save(set *setState, next server) *server {
	var alarm *time.Duration
	if before := set.servers[next.Name]; before == nil || before.State != next.State {
		alarm = new(timeoutOf(next.State, &set.Set))
	}
	return c.saveWithAlarm(set, next, alarm)
}

// saveWithAlarm leaves the server's alarm as it is, if alarm is nil.
func (c *controller) saveWithAlarm(set *setState, next server, alarm *time.Duration) *server {
	before := set.servers[next.Name]
	next.Version = c.touch(set)
	c.settleAllocation(set, &next)
	if before != nil && before.State.Serving() && next.State.Ended() {
		next.ServedUntil = set.Changes
	}
	if next.State == api.ServerShutdown && before != nil && before.State != api.ServerShutdown && c.awaitsBalancers(set, &next) {
		next.Delayed, alarm = true, new(time.Duration(*set.StopDelay))
	}
	next.Delayed = next.Delayed && c.awaitsBalancers(set, &next)
	set.syncOverflow(&next)

	write := c.putServer(within(set.Name, next.Name), &next)
	write.Alarm, write.Announce = alarm, c.announceServer(before, &next)
	next.size, next.requested = len(write.Value), false
	c.write(write)
	c.replace(set, before, &next)
	c.publish(set, before, &next)
	if before != nil && before.State != next.State {
		c.noteTransition(set, before, &next)
	}
	return &next
}

// settleAllocation starts or ends what lasts while a server is Allocated.
func (c *controller) settleAllocation(set *setState, s *server) {
	switch {
	case s.State != api.ServerAllocated:
		s.allocation = allocation{}
		c.lapseClaims(set, s.Name)
	case s.AllocatedAt == "":
		s.AllocatedAt, s.AllocatedSince, s.Used = s.Version, timestamp(), true
	}
	if s.State != api.ServerAllocated && !s.State.Ended() {
		s.Claim = nil
	}
}

// publish tells the scheduler and the node's watches of a change, once it has been committed.
func (c *controller) publish(set *setState, before, after *server) {
	c.tellScheduler(set, before, after)
	if node := cmp.Or(after, before).Node; node != "" {
		c.changedHosts[hostRef{set.Name, node}] = struct{}{}
	}
}

// noteTransition counts a server's new state toward its set's rollout, its node's failures and the metrics.
func (c *controller) noteTransition(set *setState, before, after *server) {
	isUpdated := after.Revision == set.Revision
	switch {
	case before.State.Ended():
	case after.State.Ended():
		c.onCommit = append(c.onCommit, func() { c.endings.WithLabelValues(set.Name, string(after.Reason)).Inc() })
		c.stopTimer(set, timerKey{lastedTimer, after.Name})
		if isUpdated && set.Rollout.Progressing && (after.State != api.ServerShutdown || after.hasExited()) {
			set.Rollout.LastFailure = after.explanation()
		}
		if before.State == api.ServerAllocated {
			c.noteEndedMatch(set)
		}
		c.judgeEnd(set, after)
	case after.State == api.ServerAllocated:
		set.progressed = set.progressed || isUpdated && !before.State.Serving()
		c.noteSuccess(set, after)
	case after.State.Serving() && !before.State.Serving():
		set.progressed = set.progressed || isUpdated
		if set.canProve(after) {
			c.startTimer(set, timerKey{lastedTimer, after.Name}, provenAfter-time.Since(after.StartedAt))
		}
	}
}

// shutDown stops a server that has its reason. One that has no lease has nothing to wait for, and goes.
func (c *controller) shutDown(set *setState, s server) *server {
	s.State = api.ServerShutdown
	if s.hasLease() {
		return c.save(set, s)
	}
	return c.remove(set, s)
}

// remove removes a server that has its reason, and returns it as it stays readable.
func (c *controller) remove(set *setState, last server) *server {
	before := set.servers[last.Name]
	last.State, last.Version, last.RemovedAt = api.ServerShutdown, c.touch(set), timestamp()
	c.lapseClaims(set, last.Name)
	c.erase(string(serverKind), within(set.Name, last.Name))
	c.emit(api.ActionRemoved, &last.Server)
	c.replace(set, before, nil)
	c.publish(set, before, nil)
	c.noteTransition(set, before, &last)
	c.keepRemoved(&last)
	return &last
}
