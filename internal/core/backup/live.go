package backup

import (
	"context"
	"slices"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/raftfsm"
	"github.com/portd/portd/shard"
)

// quorumTimeout is how long a save waits for every group to have a leader.
const quorumTimeout = 4500 * time.Millisecond

// Live saves a running cluster, and resumes one that was restored.
type Live struct {
	cluster  *cluster.Cluster
	ping     cluster.Query[struct{}, bool]
	snapshot cluster.Task[struct{}, []byte]
}

// NewLive returns the backups of a cluster.
func NewLive(c *cluster.Cluster) *Live {
	return &Live{
		cluster: c,
		ping:    cluster.NewQuery(c, "backup.ping", func(*raftfsm.View, struct{}) bool { return true }),
		snapshot: cluster.NewTask(c, "backup.snapshot", func(ctx context.Context, replica *shard.Shard, _ struct{}) ([]byte, error) {
			view, err := replica.Read(ctx)
			if err != nil {
				return nil, err
			}
			return snapshotOf(view), nil
		}).Bulk(),
	}
}

// Save returns a backup file with every write that was answered before the
// call. Each group is read at an instant of its own, and no commit waits for it.
func (l *Live) Save(ctx context.Context) ([]byte, error) {
	// The transfer may take long, but a missing quorum should not.
	soon, cancel := context.WithTimeout(ctx, quorumTimeout)
	defer cancel()
	if _, err := l.ping.Gather(soon, l.cluster.Groups(), struct{}{}); err != nil {
		return nil, err
	}
	manifest := newManifest()
	snapshots, err := cluster.Gather(ctx, l.cluster.Groups(), l.snapshot.Run, struct{}{})
	if err != nil {
		return nil, err
	}
	return encode(manifest, snapshots), nil
}

// Resume lets every shard of a restored cluster grant again.
func (l *Live) Resume(ctx context.Context) (api.ResumeResponse, error) {
	resumed, err := cluster.Gather(ctx, l.cluster.Shards(), func(ctx context.Context, group cluster.Group, resume raftfsm.Resume) (bool, error) {
		results, err := l.cluster.Propose(ctx, group, resume)
		return err == nil && results[0].Changed, err
	}, raftfsm.Resume{})
	if err != nil {
		return api.ResumeResponse{}, api.Errorf(api.ErrOutcomeUnknown, "not every shard has resumed; repeat the request until it is answered (%v)", err)
	}
	return api.ResumeResponse{Resumed: slices.Contains(resumed, true)}, nil
}
