// Package shard runs one replica of one Raft group: a [raftfsm.FSM] over a log
// in a bolt file of its own.
//
// A write that [Shard.Propose] answers is on disk on a quorum, and a
// [Shard.Read] sees every write answered before it began. Both work at the
// leader only; finding it is the caller's job. All methods are safe for
// concurrent use.
package shard

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/hashicorp/raft"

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
	ErrOutcomeUnknown = errors.New("the write may or may not have been applied")
)

// Of returns which of the given number of shards a key belongs to.
func Of(key string, shards int) int {
	return int(xxhash.Sum64String(key) % uint64(shards))
}

// Config is what a replica needs to run.
type Config struct {
	// Dir was made by [Create].
	Dir string
	// Transport reaches the other replicas. A replica's address is its id, so
	// that it can move without a change to the group: resolving it is the
	// transport's job. The shard closes it.
	Transport raft.Transport

	// The rest is optional.

	Logger *slog.Logger
	// Pacer is shared by the shards of one process.
	Pacer *Pacer
	// OnCommit is told of each entry that this replica proposed and applied.
	OnCommit func(commands int, took time.Duration)
	// SnapshotBytes is the least growth of the log between two snapshots. The
	// default is 4 MiB.
	SnapshotBytes int64
}

const (
	// electionTimeout is how long a silent leader is trusted. Much less, and a
	// slow disk or a busy processor deposes healthy ones.
	electionTimeout = 500 * time.Millisecond
	// commitNotice is how soon an idle leader tells followers what is
	// committed. It sets the age of stale reads against the cost of idling.
	commitNotice = 100 * time.Millisecond
	// cachedEntries spares replication from reading back what it just wrote.
	cachedEntries = 128
	// drainTimeout bounds how long Close lets queued writes finish.
	drainTimeout = 2 * time.Second
)

// Shard is a running replica.
type Shard struct {
	config  Config
	id      raft.ServerID
	raft    *raft.Raft
	store   *store
	machine *machine
	queue   *queue
	quorum  quorumChecks

	// settledTerm is the last term in which this replica, as leader, has
	// applied all that earlier leaders committed.
	settledTerm atomic.Uint64

	drained chan struct{}
	closing chan struct{}
	workers sync.WaitGroup
}

// Open checks a replica's files and starts it. It fails on any damage to them.
func Open(config Config) (*Shard, error) {
	if config.Logger == nil {
		config.Logger = slog.New(slog.DiscardHandler)
	}
	logger := newRaftLogger(config.Logger)
	store, err := openStore(config.Dir, logger)
	if err != nil {
		return nil, err
	}
	s := &Shard{
		config:  config,
		id:      raft.ServerID(config.Transport.LocalAddr()),
		store:   store,
		machine: newMachine(config.SnapshotBytes),
		queue:   newQueue(),
		drained: make(chan struct{}),
		closing: make(chan struct{}),
	}
	settings := raftSettings(s.id)
	settings.Logger = logger
	if err := s.startRaft(settings); err != nil {
		return nil, errors.Join(err, store.Close())
	}

	go s.commitLoop()
	s.workers.Go(s.snapshotLoop)
	s.workers.Go(s.leadershipLoop)
	return s, nil
}

func raftSettings(id raft.ServerID) *raft.Config {
	settings := raft.DefaultConfig()
	settings.LocalID = id
	settings.HeartbeatTimeout = electionTimeout
	settings.ElectionTimeout = electionTimeout
	settings.LeaderLeaseTimeout = electionTimeout
	settings.CommitTimeout = commitNotice
	settings.NoLegacyTelemetry = true
	settings.ShutdownOnRemove = false
	// Raft counts entries, whose sizes differ a thousandfold; snapshotLoop counts bytes.
	settings.SnapshotThreshold = math.MaxUint64
	return settings
}

func (s *Shard) startRaft(settings *raft.Config) error {
	log, err := raft.NewLogCache(cachedEntries, s.store)
	if err != nil {
		return err
	}
	// The extra millisecond is for standAtOnce to take away.
	settings.HeartbeatTimeout += time.Millisecond
	settings.ElectionTimeout += time.Millisecond
	s.raft, err = raft.NewRaft(settings, s.machine, log, s.store, s.store.snapshots, s.config.Transport)
	if err != nil {
		// Raft only logs why a snapshot was no good.
		if cause := s.store.checkSnapshot(); cause != nil {
			return cause
		}
		return fmt.Errorf("start Raft in %s: %w", s.config.Dir, err)
	}
	if voters := s.voters(); len(voters) == 1 && voters[0] == s.id {
		return s.standAtOnce()
	}
	return nil
}

// standAtOnce starts an election without the wait for a leader, which a group
// of one cannot have. Raft does so when its heartbeat timeout is lowered.
func (s *Shard) standAtOnce() error {
	settings := s.raft.ReloadableConfig()
	settings.HeartbeatTimeout = electionTimeout
	return s.raft.ReloadConfig(settings)
}

func (s *Shard) voters() []raft.ServerID {
	var voters []raft.ServerID
	for _, server := range s.raft.GetConfiguration().Configuration().Servers {
		if server.Suffrage == raft.Voter {
			voters = append(voters, server.ID)
		}
	}
	return voters
}

// Local returns what this replica has applied. It may be behind the leader,
// and after a restart even behind what this replica showed before.
func (s *Shard) Local() *raftfsm.View { return s.machine.View() }

// Audit returns an error if this replica's bitsets differ from its leases.
func (s *Shard) Audit() error { return s.machine.Audit() }

// Close finishes the queued writes and stops the replica. Call it once.
func (s *Shard) Close() error {
	s.queue.close()
	select {
	case <-s.drained:
	case <-time.After(drainTimeout):
	}
	close(s.closing)
	err := s.raft.Shutdown().Error()
	s.workers.Wait()
	return errors.Join(err, s.store.Close())
}

// await waits for a Raft future. Around a shutdown Raft may never resolve one.
func (s *Shard) await(future raft.Future) error {
	done := make(chan error, 1)
	go func() { done <- future.Error() }()
	select {
	case err := <-done:
		return err
	case <-s.closing:
		return raft.ErrRaftShutdown
	}
}
