package team

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/raftfsm"
	"github.com/portd/portd/shard"
)

// A team's maxPorts spans the shards, and there is no transaction across them. So a grant is
// preceded by a reading of what the team holds on each, and takes the sum of the others with it:
// see [raftfsm.Beside]. The reading has every grant that was answered before it, and only those
// still in flight can pass the limit. Requests that come together share a reading.

// These bound how long a shard whose leader does not answer delays a team's grants on the others.
const (
	// firstTimeout outlasts an election or a stall, as only the leader is sure to have the last grant.
	firstTimeout = 1500 * time.Millisecond
	// downTimeout is for a shard that has missed the last reading of any team, within downFor.
	downTimeout, downFor = 300 * time.Millisecond, time.Minute
	// replicasTimeout is for the other replicas, which are asked next.
	replicasTimeout = 300 * time.Millisecond
)

// Holdings is what a team holds, by shard. It must not be changed.
type Holdings []raftfsm.TeamHolding

// Ports returns what counts against the team's maxPorts.
func (h Holdings) Ports() (sum int) {
	for _, holding := range h {
		sum += holding.Ports
	}
	return sum
}

// Allows reports whether the team may have more ports by the maxPorts of every shard that has answered. Unlike this member's
// replica of the meta group, the shards have each answered change to the team.
func (h Holdings) Allows(more int) bool {
	wanted := h.Ports() + more
	return !slices.ContainsFunc(h, func(holding raftfsm.TeamHolding) bool { return holding.MaxPorts > 0 && wanted > holding.MaxPorts })
}

// Outside returns the Ports of all shards but one. It is 0 for nil.
func (h Holdings) Outside(group cluster.Group) int {
	if h == nil {
		return 0
	}
	return h.Ports() - h[group].Ports
}

// meters has a meter for each team that this member has been asked about.
type meters struct {
	mu     sync.Mutex
	byTeam map[string]*meter
	// missedAt has the shards that did not answer when they were last asked.
	missedAt map[cluster.Group]time.Time
}

func (m *meters) timeoutFor(group cluster.Group) time.Duration {
	m.mu.Lock()
	defer m.mu.Unlock()
	if time.Since(m.missedAt[group]) < downFor {
		return downTimeout
	}
	return firstTimeout
}

func (m *meters) noteAnswer(group cluster.Group, answered bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if answered {
		delete(m.missedAt, group)
	} else {
		m.missedAt[group] = time.Now()
	}
}

// meter takes one reading of a team at a time.
type meter struct {
	// next is the reading that begins once the present one has ended, if anybody waits for it.
	next    *reading
	running bool
	// latest has a count for each shard. It is for the goroutine that is running.
	latest []count
}

// count is what a team holds on one replica, which has applied the log at least up to an index.
type count struct {
	Holding raftfsm.TeamHolding `json:"holding"`
	Applied uint64              `json:"applied"`
}

type reading struct {
	done     chan struct{}
	holdings Holdings
}

// Holdings returns what a team holds, or nil for "". For a shard without a leader, it has the newest count within reach.
func (t *Teams) Holdings(team string) Holdings {
	if team == "" {
		return nil
	}
	t.meters.mu.Lock()
	m := t.meters.byTeam[team]
	if m == nil {
		m = &meter{latest: make([]count, len(t.cluster.Shards()))}
		t.meters.byTeam[team] = m
	}
	if m.next == nil {
		m.next = &reading{done: make(chan struct{})}
	}
	mine := m.next
	if !m.running {
		m.running = true
		go t.takeReadings(team, m)
	}
	t.meters.mu.Unlock()
	<-mine.done
	return mine.holdings
}

func (t *Teams) takeReadings(team string, m *meter) {
	for {
		t.meters.mu.Lock()
		r := m.next
		m.next, m.running = nil, r != nil
		t.meters.mu.Unlock()
		if r == nil {
			return
		}
		t.refresh(team, m.latest)
		r.holdings = make(Holdings, len(m.latest))
		for group, latest := range m.latest {
			r.holdings[group] = latest.Holding
		}
		close(r.done)
	}
}

func (t *Teams) refresh(team string, latest []count) {
	var calls sync.WaitGroup
	for _, group := range t.cluster.Shards() {
		if replica := t.cluster.Replica(group); replica != nil && replica.Leading() {
			latest[group] = countOn(replica, team)
		} else {
			calls.Go(func() { latest[group] = t.askCount(team, group, latest[group]) })
		}
	}
	calls.Wait()
}

// askCount returns the count of a shard's leader. A shard without one grants nothing, so
// then it returns that of the replica which has applied most, unless known is newer still.
func (t *Teams) askCount(team string, group cluster.Group, known count) count {
	ctx, cancel := context.WithTimeout(context.Background(), t.meters.timeoutFor(group))
	defer cancel()
	atLeader, err := t.leaderCount.Run(ctx, group, team)
	if t.meters.noteAnswer(group, err == nil); err == nil {
		return atLeader
	}
	ctx, cancel = context.WithTimeout(context.Background(), replicasTimeout)
	defer cancel()
	counts := append(t.replicaCount.RunEverywhere(ctx, group, team), known)
	return slices.MaxFunc(counts, func(a, b count) int { return cmp.Compare(a.Applied, b.Applied) })
}

// readLeaderCount spares the round of heartbeats that would confirm the lead: a leader that has just been deposed is barely behind.
func readLeaderCount(_ context.Context, replica *shard.Shard, team string) (count, error) {
	if !replica.Leading() {
		return count{}, shard.ErrNotLeader
	}
	return countOn(replica, team), nil
}

func readReplicaCount(_ context.Context, replica *shard.Shard, team string) (count, error) {
	return countOn(replica, team), nil
}

func countOn(replica *shard.Shard, team string) count {
	applied := replica.Progress().Applied
	return count{Holding: replica.Advisor().TeamHolding(team), Applied: applied}
}
