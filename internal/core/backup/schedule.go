package backup

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/portd/portd/internal/core/datadir"
	"github.com/portd/portd/internal/retry"
)

// The defaults of [Policy].
const (
	DefaultEvery = time.Hour
	DefaultKeep  = 24
)

const (
	// longestPause is how soon a schedule tries again after a failure, and how soon it notices
	// that its files or the clock have changed.
	longestPause = time.Minute
	// openTimeout bounds the wait for the leaders to measure their snapshots.
	openTimeout = 5 * time.Minute
	// stopGrace is how long a stopping member waits for a save to remove its partial file.
	stopGrace = time.Second
)

// Policy says where and how often a member saves backups. Errors name its fields by their flags.
type Policy struct {
	// Dir is empty for no backups.
	Dir string
	// Every is rounded up to whole seconds, as the files' names have no finer time.
	Every time.Duration
	Keep  int
}

// Check refuses a policy that cannot work.
func (p Policy) Check() error {
	switch {
	case p.Every <= 0:
		return errors.New("--backup-every must be more than 0; for no backups, leave out --backup-dir")
	case p.Keep < 1:
		return errors.New("--backup-keep must be 1 or more")
	}
	return nil
}

// Schedule saves backups of the whole cluster from one member.
type Schedule struct {
	live    *Live
	policy  Policy
	folder  folder
	dataDir string
	log     *slog.Logger

	// newest is the Unix time of the newest file, or 0. Scrapes read it, and so never wait for the disk.
	newest   atomic.Int64
	failures prometheus.Counter
	// mustPrune is set from a save until the oldest backups have been removed.
	mustPrune bool
}

// NewSchedule returns the schedule of the member with the given directory and name. Nothing is
// saved until [Schedule.Run].
func NewSchedule(live *Live, policy Policy, dir *datadir.Dir, member string) *Schedule {
	policy.Every = (policy.Every - 1).Truncate(time.Second) + time.Second
	return &Schedule{
		live: live, policy: policy, dataDir: dir.Path(), log: live.log,
		folder: newFolder(policy.Dir, dir.Identity().Cluster, member),
		failures: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "portd_backup_failures_total",
			Help: "Times that this member has failed to save a backup, or to remove an old one.",
		}),
	}
}

// Metrics returns the collectors of the schedule. There are none without a directory.
func (s *Schedule) Metrics() []prometheus.Collector {
	if s.policy.Dir == "" {
		return nil
	}
	return []prometheus.Collector{
		s.failures,
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "portd_backup_last_success_timestamp_seconds",
			Help: "When this member's newest backup was saved, as Unix time, or 0 if it has none.",
		}, func() float64 { return float64(s.newest.Load()) }),
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "portd_backup_interval_seconds",
			Help: "How often this member should save a backup.",
		}, s.policy.Every.Seconds),
	}
}

// Run saves a backup whenever one is due. It returns nil when ctx ends, even if the disk hangs,
// and logs every failure: no fault of the backups may stop a member.
func (s *Schedule) Run(ctx context.Context) error {
	if s.policy.Dir == "" {
		return nil
	}
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		s.loop(ctx)
	}()
	<-ctx.Done()
	select {
	case <-stopped:
	case <-time.After(stopGrace):
	}
	return nil
}

func (s *Schedule) loop(ctx context.Context) {
	retries := retry.NewBackoff(time.Second, min(s.policy.Every, longestPause))
	for ctx.Err() == nil {
		pause, err := s.saveIfDue(ctx)
		if err == nil {
			retries.Reset()
		} else if ctx.Err() == nil {
			s.failures.Inc()
			s.log.Error("the backup failed", "backup-dir", s.policy.Dir, "error", err)
			pause = retries.Next()
		}
		retry.Sleep(ctx, pause)
	}
}

// saveIfDue returns how soon to call it again.
func (s *Schedule) saveIfDue(ctx context.Context) (time.Duration, error) {
	newest, err := s.folder.newest(time.Now())
	if err != nil {
		return 0, err
	}
	s.newest.Store(max(0, newest.Unix()))
	if left := time.Until(newest.Add(s.policy.Every)); left > 0 {
		return min(left, longestPause), s.prune(newest)
	}
	return 0, s.save(ctx)
}

func (s *Schedule) prune(newest time.Time) (err error) {
	if s.mustPrune {
		err = s.folder.prune(newest, s.policy.Keep)
		s.mustPrune = err != nil
	}
	return err
}

func (s *Schedule) save(ctx context.Context) error {
	if err := s.folder.prepare(); err != nil {
		return err
	}
	opening, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()
	download, err := s.live.Open(opening)
	if err != nil {
		return err
	}
	defer download.Close()
	if err := checkRoom(s.policy.Dir, s.dataDir, download.Size(), len(download.sources)); err != nil {
		return err
	}
	saved := download.manifest.SavedAt
	write := func(file io.Writer) error { return download.Save(cancellableWriter{ctx, file}) }
	if err := s.folder.add(saved, write); err != nil {
		return err
	}
	s.newest.Store(saved.Unix())
	s.log.Info("saved a backup", "file", s.folder.path(saved), "bytes", download.Size())
	s.mustPrune = true
	return s.prune(saved)
}

// cancellableWriter fails once its context has ended.
type cancellableWriter struct {
	ctx context.Context
	to  io.Writer
}

func (w cancellableWriter) Write(data []byte) (int, error) {
	if err := w.ctx.Err(); err != nil {
		return 0, err
	}
	return w.to.Write(data)
}
