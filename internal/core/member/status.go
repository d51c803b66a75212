package member

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/core/peer"
	"github.com/portd/portd/shard"
)

// statusTimeout is how long a member has to answer a status poll.
const statusTimeout = time.Second

// statusRequest is the question of a poll.
type statusRequest struct {
	// CountNodes asks for NodesNeedingSync, which costs a scan of a restored shard's nodes.
	CountNodes bool `json:"countNodes,omitzero"`
}

// status is what a member reports about itself when it is polled.
type status struct {
	Stopping bool                            `json:"stopping,omitzero"`
	Groups   map[cluster.Group]replicaStatus `json:"groups"`
	// Reach has the results of this member's probes, by member id. A member at feature level 1
	// sends none.
	Reach map[string]peer.Reach `json:"reach,omitempty"`
}

type replicaStatus struct {
	ID       raft.ServerID   `json:"id"`
	Leading  bool            `json:"leading,omitzero"`
	Progress shard.Progress  `json:"progress"`
	Replicas []shard.Replica `json:"replicas"`
	// Copying says that it is still copying older events from the other replicas.
	Copying          bool `json:"copying,omitzero"`
	NeedsSync        bool `json:"needsSync,omitzero"`
	NodesNeedingSync int  `json:"nodesNeedingSync,omitzero"`
}

func (m *Members) answerStatus(_ context.Context, request statusRequest) (status, error) {
	s := status{Stopping: m.stopping.Load(), Groups: map[cluster.Group]replicaStatus{}, Reach: m.Port.Reach()}
	for group, replica := range m.Cluster.Replicas() {
		r := replicaStatus{
			ID: replica.ID(), Leading: replica.Leading(), Progress: replica.Progress(),
			Replicas: replica.Replicas(), Copying: m.Cluster.EventLog(group).Mending(), NeedsSync: replica.Local().NeedsSync(),
		}
		if request.CountNodes {
			r.NodesNeedingSync = replica.Local().CountNeedingSync()
		}
		s.Groups[group] = r
	}
	return s, nil
}

// statuses has the status of each member that answered a poll, by member id.
type statuses map[string]status

func (s statuses) isAlive(id string) bool {
	_, answered := s[id]
	return answered
}

// pollStatus asks all the given members for their status at once.
func (m *Members) pollStatus(ctx context.Context, members []Member) statuses {
	return m.poll(ctx, members, statusRequest{})
}

func (m *Members) poll(ctx context.Context, members []Member, request statusRequest) statuses {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	answers := statuses{}
	var mu sync.Mutex
	var asking sync.WaitGroup
	for _, member := range members {
		asking.Go(func() {
			if status, err := m.status.Call(ctx, member.ID, request); err == nil {
				mu.Lock()
				defer mu.Unlock()
				answers[member.ID] = status
			}
		})
	}
	asking.Wait()
	return answers
}

// bestInformed returns the replica whose view of a group is most likely current: the one with
// the highest term, then the leader, then the one with the longest log.
func (s statuses) bestInformed(group cluster.Group) (best replicaStatus) {
	for _, status := range s {
		r, held := status.Groups[group]
		newer := cmp.Compare(r.Progress.Term, best.Progress.Term)
		if held && (newer > 0 || newer == 0 && !best.Leading && (r.Leading || r.Progress.Stored > best.Progress.Stored)) {
			best = r
		}
	}
	return best
}

// Describe reports what the reachable members say. It works without a quorum, because that is
// when an operator needs it most.
func (m *Members) Describe(ctx context.Context) (api.Cluster, error) {
	fresh, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	layout, verified, err := m.readMeta(fresh)
	if err != nil {
		if layout, verified, err = m.readMeta(cluster.AllowStale(ctx)); err != nil {
			return api.Cluster{}, err
		}
	}
	described := describe(layout, m.poll(ctx, layout.Members, statusRequest{CountNodes: true}))
	described.Verify = verified.shown()
	if m.MaxListCapacity > api.DefaultCapacity {
		described.MaxListCapacity = m.MaxListCapacity
	}
	return described, nil
}

// readMeta returns the layout and the result of the last verify.
func (m *Members) readMeta(ctx context.Context) (Layout, verifyResult, error) {
	layout, err := m.Layout(ctx)
	if err != nil || layout.FeatureLevel < cluster.Level2 {
		return layout, verifyResult{}, err
	}
	verified, err := m.verifyResults.Get(ctx, verifyName)
	return layout, verified.Value.of(layout), err
}

func describe(layout Layout, answers statuses) api.Cluster {
	c := api.Cluster{ID: layout.ID, Replicas: layout.Replicas, FeatureLevel: layout.FeatureLevel}
	for _, m := range layout.Members {
		c.Members = append(c.Members, api.Member{
			Name: m.Name, Address: m.Address, PeerAddress: m.PeerAddress,
			Alive: answers.isAlive(m.ID), Version: m.Version, Leaving: m.Leaving,
		})
	}
	slices.SortFunc(c.Members, func(a, b api.Member) int { return cmp.Compare(a.Name, b.Name) })

	for id := range layout.Holders {
		best, s := answers.bestInformed(cluster.Group(id)), api.Shard{ID: id, Replicas: []string{}}
		for _, r := range best.Replicas {
			if holder := layout.byID(peer.MemberOf(r.ID)); holder != nil && r.Voter {
				s.Replicas = append(s.Replicas, holder.Name)
				if best.Leading && r.ID == best.ID {
					s.Leader = holder.Name
				}
			}
		}
		slices.Sort(s.Replicas)
		c.Shards, c.NeedsSync = append(c.Shards, s), c.NeedsSync || best.NeedsSync
		c.NodesNeedingSync += best.NodesNeedingSync
	}
	return c
}
