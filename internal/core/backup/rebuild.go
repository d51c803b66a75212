package backup

import (
	"context"
	"fmt"
	"io"
	"runtime"
	"slices"
	"time"

	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/raftfsm"
	"github.com/portd/portd/shard"
)

// rebuilder makes the shards of a restored cluster, one at a time. For each it reads the saved
// shards again, but only those that have something for it, and keeps only that.
type rebuilder struct {
	ctx        context.Context
	backup     *Backup
	shards     int
	lastSerial uint64
	// outlines has each saved shard without its nodes and records. Every new shard needs the
	// counters and reservations of them all.
	outlines []*raftfsm.View
	// feeds[saved][new] says that a saved shard has a node or a record for a new one.
	feeds [][]bool
}

func (b *Backup) newRebuilder(ctx context.Context, shards int) (*rebuilder, error) {
	// Start the serials at the time in microseconds. The old cluster granted far fewer than a
	// million leases a second, so all its serials are lower, even those granted after the
	// backup.
	r := &rebuilder{ctx: ctx, backup: b, shards: shards, lastSerial: uint64(time.Now().UnixMicro())}
	for saved := range b.shards {
		feeds := make([]bool, shards)
		outline, err := r.extract(saved, func(key string) bool {
			feeds[shard.Of(key, shards)] = true
			return false
		})
		if err != nil {
			return nil, err
		}
		r.outlines, r.feeds = append(r.outlines, outline), append(r.feeds, feeds)
	}
	return r, nil
}

func (r *rebuilder) shard(index int) (_ *raftfsm.FSM, err error) {
	if err := betweenShards(r.ctx); err != nil {
		return nil, err
	}
	belongs := func(key string) bool { return shard.Of(key, r.shards) == index }
	views := slices.Clone(r.outlines)
	for saved := range views {
		if !r.feeds[saved][index] {
			continue
		}
		if views[saved], err = r.extract(saved, belongs); err != nil {
			return nil, err
		}
	}
	return raftfsm.Rebuild(views, belongs, r.lastSerial)
}

func (r *rebuilder) extract(saved int, belongs func(key string) bool) (*raftfsm.View, error) {
	if err := context.Cause(r.ctx); err != nil {
		return nil, err
	}
	at := r.backup.shards[saved]
	view, err := raftfsm.Extract(io.NewSectionReader(r.backup.file, at.offset, at.size), belongs)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", cluster.Group(saved), err)
	}
	return view, nil
}

// betweenShards is called before a shard's state is built. It fails if ctx has ended.
func betweenShards(ctx context.Context) error {
	// Left to itself, the collector would free the last state only once the next is as large.
	runtime.GC()
	return context.Cause(ctx)
}
