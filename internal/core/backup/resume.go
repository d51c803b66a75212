package backup

import (
	"context"
	"slices"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/retry"
	"github.com/portd/portd/raftfsm"
)

// remindEvery is how often a member logs that its cluster has not been resumed.
const remindEvery = 10 * time.Minute

// Resume lets a restored cluster grant again, on the node of the request or on all.
func (l *Live) Resume(ctx context.Context, request api.ResumeRequest) (api.ResumeResponse, error) {
	if request.Node != nil {
		return l.resumeNode(ctx, *request.Node)
	}
	resumed, err := cluster.Gather(ctx, l.cluster.Shards(), func(ctx context.Context, group cluster.Group, resume raftfsm.Resume) (bool, error) {
		results, err := l.cluster.Propose(ctx, group, resume)
		return err == nil && results[0].Changed, err
	}, raftfsm.Resume{})
	if err != nil {
		return api.ResumeResponse{}, api.Errorf(api.ErrOutcomeUnknown, "not every shard has resumed; repeat the request until it is answered (%v)", err)
	}
	return api.ResumeResponse{Resumed: slices.Contains(resumed, true)}, nil
}

// resumeNode sends a complete sync that reports nothing. Without a serial, that frees nothing.
func (l *Live) resumeNode(ctx context.Context, node string) (api.ResumeResponse, error) {
	sync := api.SyncRequest{Node: node, Leases: []api.Lease{}, Complete: true}
	if err := sync.Normalize(); err != nil {
		return api.ResumeResponse{}, err
	}
	results, err := l.cluster.Propose(ctx, l.cluster.ShardOf(sync.Node), (*raftfsm.Sync)(&sync))
	if err != nil {
		return api.ResumeResponse{}, err
	}
	return api.ResumeResponse{Resumed: results[0].Changed}, results[0].Err()
}

// heldBack says how far a shard holds back grants after a restore.
type heldBack struct {
	NeedsSync bool `json:"needsSync"`
	Nodes     int  `json:"nodes"`
}

func heldBackIn(view *raftfsm.View, _ struct{}) heldBack {
	return heldBack{NeedsSync: view.NeedsSync(), Nodes: view.CountNeedingSync()}
}

// RemindOfRestore logs, at once and then from time to time, that nodes need a sync. It returns
// nil when ctx ends.
func (l *Live) RemindOfRestore(ctx context.Context) error {
	for {
		pause := remindEvery
		if l.holdsRestoredShard() && l.remind(ctx) != nil {
			pause = time.Second
		}
		if !retry.Sleep(ctx, pause) {
			return nil
		}
	}
}

func (l *Live) holdsRestoredShard() bool {
	for _, replica := range l.cluster.Replicas() {
		if replica.Local().NeedsSync() {
			return true
		}
	}
	return false
}

// remind asks the leaders, since this member's replicas may be from before a resume.
func (l *Live) remind(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, quorumTimeout)
	defer cancel()
	shards, err := l.heldBack.Gather(ctx, l.cluster.Shards(), struct{}{})
	if err != nil {
		return err
	}
	var all heldBack
	for _, shard := range shards {
		all.NeedsSync = all.NeedsSync || shard.NeedsSync
		all.Nodes += shard.Nodes
	}
	if all.NeedsSync {
		l.log.Warn("the cluster was restored from a backup, so nodes need a sync: each, also a new one, grants nothing until a complete sync, or: portd cluster resume",
			"nodes-needing-sync", all.Nodes)
	}
	return nil
}
