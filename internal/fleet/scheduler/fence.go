package scheduler

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/retry"
	"github.com/portd/portd/raftfsm"
	"github.com/portd/portd/shard"
)

// fenceKind is the kind of the records that are fences. Their values are terms of the meta group.
const fenceKind = "fence"

// ErrFenced is the failure of a controller whose fence has been replaced.
var ErrFenced = errors.New("a later controller has fenced the shard")

// Fence is a controller's right to write to one shard. It is a record, on whose
// version each of the controller's writes depends. Versions never repeat, so once
// the record is rewritten nothing that was sent before can land, however late.
// A controller that does not know the outcome of a write fences again, and then reads.
type Fence struct {
	cluster *cluster.Cluster
	fenceRef
}

// fenceRef is a [Fence] as it travels between members.
type fenceRef struct {
	Group  cluster.Group  `json:"group"`
	Record raftfsm.Record `json:"record"`
}

func readFence(view *raftfsm.View, name string) raftfsm.Record { return view.Record(fenceKind, name) }

// Term returns the Raft term in which this member leads the meta group. It first
// waits until all members have been upgraded, since earlier ones lack the scheduler's calls.
func (s *Scheduler) Term(ctx context.Context) (uint64, error) {
	if !s.cluster.AwaitLevel(ctx, cluster.Level2) {
		return 0, ctx.Err()
	}
	if meta := s.cluster.Replica(cluster.Meta); meta != nil {
		// In this order, so that the term cannot be that of a successor.
		if term := meta.Progress().Term; meta.Leading() {
			return term, nil
		}
	}
	return 0, shard.ErrNotLeader
}

// Fence rewrites the named fence on a shard, unless a leader of a later term has done so.
func (s *Scheduler) Fence(ctx context.Context, group cluster.Group, name string, term uint64) (Fence, error) {
	ctx, cancel := context.WithTimeout(ctx, CallTimeout)
	defer cancel()
	record, err := s.readFence.Ask(ctx, group, name)
	if err != nil {
		return Fence{}, err
	}
	if present, _ := strconv.ParseUint(record.Value, 10, 64); present > term {
		return Fence{}, ErrFenced
	}
	record.Value = strconv.FormatUint(term, 10)
	fence := Fence{s.cluster, fenceRef{group, record}}
	results, err := fence.Commit(ctx, raftfsm.Txn{{Record: record}})
	if err != nil {
		return Fence{}, err
	}
	fence.Record.Version = results[0].Version
	return fence, nil
}

// Guard returns the condition that the fence still stands.
func (f Fence) Guard() raftfsm.Write { return raftfsm.Write{Record: f.Record, OnlyCheck: true} }

// Commit proposes commands, each of which must have the fence as its guard, and
// fails with [ErrFenced] if that no longer stands.
func (f Fence) Commit(ctx context.Context, commands ...raftfsm.Command) ([]raftfsm.Result, error) {
	return f.commit(ctx, f.cluster.Propose, commands)
}

type proposeFunc func(context.Context, cluster.Group, ...raftfsm.Command) ([]raftfsm.Result, error)

func (f Fence) commit(ctx context.Context, propose proposeFunc, commands []raftfsm.Command) ([]raftfsm.Result, error) {
	if len(commands) == 0 {
		return nil, nil
	}
	// The first result tells a lost fence from a condition of a command's own.
	commands = append([]raftfsm.Command{raftfsm.Txn{f.Guard()}}, commands...)
	results, err := whileOverloaded(ctx, CallTimeout, func(ctx context.Context) ([]raftfsm.Result, error) {
		return propose(ctx, f.Group, commands...)
	})
	switch {
	case err != nil:
		return nil, err
	case !results[0].Changed:
		return nil, ErrFenced
	}
	return results[1:], nil
}

// whileOverloaded repeats a call that a full queue has refused. Such a call
// changed nothing, so there is no need to fence and list again.
func whileOverloaded[A any](ctx context.Context, timeout time.Duration, call func(context.Context) (A, error)) (A, error) {
	for pauses := retry.NewBackoff(time.Millisecond, 50*time.Millisecond); ; {
		try, cancel := context.WithTimeout(ctx, timeout)
		answer, err := call(try)
		cancel()
		if !errors.Is(err, api.ErrOverloaded) || !pauses.Wait(ctx) {
			return answer, err
		}
	}
}
