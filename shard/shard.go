// Package shard runs one replica of one Raft group: a [raftfsm.FSM] over a log
// in a bolt file of its own, with a journal in front of it.
//
// A write that [Shard.Propose] answers is on disk on a quorum, and a
// [Shard.Read] sees every write answered before it began. Both work at the
// leader only; finding it is the caller's job. All methods are safe for
// concurrent use.
package shard

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/partition"
	"github.com/portd/portd/internal/retry"
	"github.com/portd/portd/raftfsm"
)

var (
	// ErrNotLeader means that the request was certainly not applied, and may
	// be sent to the leader.
	ErrNotLeader = errors.New("this replica does not lead the shard")
	// ErrOverloaded means that the queue was full, and nothing was applied.
	ErrOverloaded = errors.New("the shard's queue is full")
	// ErrOutcomeUnknown means that the commands may have been applied, or may
	// be later.
	ErrOutcomeUnknown = errors.New("the outcome is unknown")
	// ErrStuck means that Raft refuses every write, in the belief that it is
	// handing over (hashicorp/raft#696). To close and open the replica cures it.
	ErrStuck = errors.New("the replica is stuck in a transfer of leadership")
)

// Of returns which of the given number of shards a key belongs to.
func Of(key string, shards int) int {
	return partition.Of(key, shards)
}

// Config is what a replica needs to run.
type Config struct {
	// Dir was made by [Create] or [CreateEmpty].
	Dir string
	// Transport reaches the other replicas. A replica's address is its id, so
	// that it can move without a change to the group: resolving it is the
	// transport's job. The shard closes it.
	Transport Transport

	// The rest is optional.

	Logger *slog.Logger
	// WithNames rewrites a value in a message of Raft, which knows replicas only by id.
	WithNames func(text string) string
	// Rules returns the newest rules that every replica has. The default is this version's.
	Rules func() raftfsm.Rules
	// Pacer is shared by the shards of one process.
	Pacer *Pacer
	// OnLead is passed the state that earlier leaders have left, before this replica serves as the leader.
	OnLead func(*raftfsm.View)
	// OnCommit is told of each entry that this replica proposed and applied.
	OnCommit func(commands int, took time.Duration)
	// History is given the events that the replica derives from its log.
	History History
	// OnLeaseEnded is told of each lease on a real node that this replica sees end. It must not block.
	OnLeaseEnded func(api.LeaseReason)
	// OnFailure is told when the replica can no longer serve: [ErrStuck], or a
	// disk that is full, failing or hung. It must not block. The default logs.
	OnFailure func(error)
	// SnapshotBytes is the least growth of the log between two snapshots. The
	// default is 2 MiB.
	SnapshotBytes int64
}

const (
	// commitNotice is how soon an idle leader tells followers what is
	// committed. It sets the age of stale reads against the cost of idling.
	commitNotice = 100 * time.Millisecond
	// entriesPerAppend bounds a message to a follower: 4 MiB of full batches,
	// and some 70 MiB if each holds the largest request that there can be.
	entriesPerAppend = 16
	// closeTimeout bounds how long Close waits for queued writes, or for a disk.
	closeTimeout = 2 * time.Second
)

// Shard is a running replica.
type Shard struct {
	config    Config
	id        raft.ServerID
	raft      *raft.Raft
	transport *guardedTransport
	store     *store
	machine   *machine
	queue     *queue
	quorum    quorumChecks

	// settledTerm is the last term in which this replica, as leader, has
	// applied all that earlier leaders committed.
	settledTerm atomic.Uint64
	terms       terms
	lastStamp   atomic.Pointer[stamp]

	// committing is held while an entry is in flight, and changing while the
	// replicas or the leader are being changed.
	committing    sync.Mutex
	changing      sync.RWMutex
	reconfiguring sync.Mutex

	snapshotWanted chan struct{}
	started        chan struct{} // closed once raft is set
	drained        chan struct{}
	closing        context.Context
	beginClosing   context.CancelFunc
	workers        sync.WaitGroup
}

// Open checks a replica's files and starts it. It fails on any damage to them.
func Open(config Config) (*Shard, error) {
	if config.Logger == nil {
		config.Logger = slog.New(slog.DiscardHandler)
	}
	if config.OnFailure == nil {
		config.OnFailure = func(err error) { config.Logger.Error("the replica has stopped serving", "error", err) }
	}
	if config.Rules == nil {
		config.Rules = func() raftfsm.Rules { return raftfsm.LatestRules }
	}
	if config.WithNames == nil {
		config.WithNames = func(text string) string { return text }
	}
	logger := newRaftLogger(config.Logger, config.WithNames)
	store, err := openStore(config.Dir, logger)
	if err != nil {
		return nil, errors.Join(err, config.Transport.Close())
	}
	store.disk.onFailure = config.OnFailure
	s := &Shard{
		config:         config,
		id:             raft.ServerID(config.Transport.LocalAddr()),
		store:          store,
		machine:        &machine{store: store, history: config.History, growth: growth{due: make(chan struct{}, 1)}},
		queue:          newQueue(),
		quorum:         quorumChecks{slots: map[raft.ServerID]chan struct{}{}},
		terms:          terms{begun: make(chan struct{})},
		snapshotWanted: make(chan struct{}, 1),
		started:        make(chan struct{}),
		drained:        make(chan struct{}),
	}
	observer := raftfsm.Observer{LeaseEnded: config.OnLeaseEnded}
	if config.History != nil {
		observer.Events = config.History.Append
	}
	s.machine.Observe(observer)
	s.closing, s.beginClosing = context.WithCancel(context.Background())
	if err := s.startRaft(logger); err != nil {
		s.beginClosing()
		return nil, errors.Join(err, config.Transport.Close(), store.Close())
	}

	go s.commitLoop()
	for _, loop := range []func(){s.transport.receiveLoop, s.snapshotLoop, s.leadershipLoop, s.silenceLoop, s.markLoop, s.watchdogLoop} {
		s.workers.Go(loop)
	}
	return s, nil
}

func raftSettings(id raft.ServerID) *raft.Config {
	settings := raft.DefaultConfig()
	settings.LocalID = id
	settings.HeartbeatTimeout = electionTimeout
	settings.ElectionTimeout = electionTimeout + time.Millisecond // for checkSilence
	settings.LeaderLeaseTimeout = electionTimeout
	settings.CommitTimeout = commitNotice
	settings.MaxAppendEntries = entriesPerAppend
	settings.NoLegacyTelemetry = true
	settings.ShutdownOnRemove = false
	// Raft counts entries, whose sizes differ a thousandfold; snapshotLoop counts bytes.
	settings.SnapshotThreshold = math.MaxUint64
	return settings
}

func (s *Shard) startRaft(logger hclog.Logger) (err error) {
	if err := s.machine.load(s.store.mark()); err != nil {
		return err
	}
	settings := raftSettings(s.id)
	settings.Logger = logger
	settings.NoSnapshotRestoreOnStart = true
	s.transport = &guardedTransport{Transport: s.config.Transport, shard: s, received: make(chan raft.RPC), followers: map[raft.ServerID]follower{}}
	if s.raft, err = raft.NewRaft(settings, s.machine, s.store, s.store, s.store.snapshots, s.transport); err != nil {
		return fmt.Errorf("start Raft in %s: %w", s.config.Dir, err)
	}
	close(s.started)
	if voters := s.voters(); len(voters) == 1 && voters[0] == s.id {
		s.checkSilence() // a group of one need not wait for a leader
	}
	return nil
}

// Local returns what this replica has applied. It may be behind the leader,
// and after a crash up to a second behind what this replica showed before.
func (s *Shard) Local() *raftfsm.View { return s.machine.View() }

// Advisor answers from what this replica has applied, and tells of changes to it.
func (s *Shard) Advisor() raftfsm.Advisor { return s.machine.Advisor() }

// Audit returns an error if this replica's bitsets differ from its leases.
func (s *Shard) Audit() error { return s.machine.Audit() }

// Close finishes the queued writes and stops the replica. Call it once.
func (s *Shard) Close() error {
	s.queue.close()
	if s.store.disk.trouble() == nil {
		select {
		case <-s.drained:
		case <-time.After(closeTimeout):
		}
	}
	s.beginClosing()
	shutdown := s.raft.Shutdown()
	// Raft waits for its messages in flight, so cut them off.
	err := s.config.Transport.Close()

	stopped := make(chan error, 1)
	go func() {
		err := shutdown.Error()
		s.workers.Wait()
		stopped <- errors.Join(err, s.store.Close())
	}()
	for {
		select {
		case stopErr := <-stopped:
			return errors.Join(err, stopErr)
		case <-time.After(closeTimeout):
			if s.store.disk.busyFor() > stallLimit {
				return errStalled
			}
		}
	}
}

// pause waits for a while, and returns false if the replica closes first.
func (s *Shard) pause(d time.Duration) bool {
	return retry.Sleep(s.closing, d)
}

// await waits for a Raft future. Around a shutdown Raft may never resolve one.
func (s *Shard) await(future raft.Future) error {
	done := make(chan error, 1)
	go func() { done <- future.Error() }()
	select {
	case err := <-done:
		return err
	case <-s.closing.Done():
		return raft.ErrRaftShutdown
	}
}
