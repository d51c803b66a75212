package backup

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/core/peer"
	"github.com/portd/portd/raftfsm"
	"github.com/portd/portd/shard"
)

// quorumTimeout is how long a save waits for every group to have a leader.
const quorumTimeout = 4500 * time.Millisecond

// Live saves a running cluster, and resumes one that was restored.
type Live struct {
	cluster  *cluster.Cluster
	streams  *peer.Streams
	log      *slog.Logger
	ping     cluster.Query[struct{}, bool]
	heldBack cluster.Query[struct{}, heldBack]
	offer    cluster.Task[struct{}, offeredSnapshot]
	// whole returns a snapshot in one piece. It is all that members below [cluster.Level2] know.
	whole cluster.Task[struct{}, []byte]
}

// offeredSnapshot stands for a view that a group's leader keeps until its stream ends.
type offeredSnapshot struct {
	Stream peer.Offer `json:"stream"`
	Size   int64      `json:"size"`
}

// NewLive returns the backups of a cluster.
func NewLive(c *cluster.Cluster, port *peer.Port, log *slog.Logger) *Live {
	l := &Live{cluster: c, streams: peer.NewStreams(port), log: log}
	l.ping = cluster.NewQuery(c, "backup.ping", func(*raftfsm.View, struct{}) bool { return true })
	l.heldBack = cluster.NewQuery(c, "backup.heldback", heldBackIn)
	l.offer = cluster.NewTask(c, "backup.offer", l.answerOffer)
	l.whole = cluster.NewTask(c, "backup.snapshot", answerWhole).Bulk()
	return l
}

func (l *Live) answerOffer(ctx context.Context, replica *shard.Shard, _ struct{}) (offeredSnapshot, error) {
	view, err := replica.Read(ctx)
	if err != nil {
		return offeredSnapshot{}, err
	}
	measured := snapshotOf(view)
	return offeredSnapshot{Stream: l.streams.Offer(measured.save), Size: measured.size}, nil
}

func answerWhole(ctx context.Context, replica *shard.Shard, _ struct{}) ([]byte, error) {
	view, err := replica.Read(ctx)
	if err != nil {
		return nil, err
	}
	var whole bytes.Buffer
	err = view.Save(&whole)
	return whole.Bytes(), err
}

// Open returns a backup with every write that was answered before the call. Each group is read
// at an instant of its own, and no commit waits for it. ctx bounds only the opening.
//
// All groups are opened now, not when their turn comes. So their instants are close together
// however slow the reader is, and the size and any missing leader are known before the first byte.
func (l *Live) Open(ctx context.Context) (*Download, error) {
	// To measure the snapshots may take long, but a missing quorum should not.
	soon, cancel := context.WithTimeout(ctx, quorumTimeout)
	defer cancel()
	if _, err := l.ping.Gather(soon, l.cluster.Groups(), struct{}{}); err != nil {
		return nil, err
	}
	open := l.openStream
	if !l.cluster.Supports(cluster.Level2) {
		open = l.openWhole
	}
	d := &Download{manifest: newManifest(), log: l.log}
	var err error
	if d.sources, err = cluster.Gather(ctx, l.cluster.Groups(), open, struct{}{}); err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

func (l *Live) openStream(ctx context.Context, group cluster.Group, _ struct{}) (source, error) {
	offered, err := l.offer.Run(ctx, group, struct{}{})
	if err != nil {
		return source{}, err
	}
	stream, err := l.streams.Open(ctx, offered.Stream)
	if err != nil {
		return source{}, api.Errorf(api.ErrUnavailable, "cannot read %s from its leader, so try again: %v", group, err)
	}
	return source{size: offered.Size, stream: stream}, nil
}

func (l *Live) openWhole(ctx context.Context, group cluster.Group, _ struct{}) (source, error) {
	whole, err := l.whole.Run(ctx, group, struct{}{})
	return source{size: int64(len(whole)), stream: io.NopCloser(bytes.NewReader(whole))}, err
}
