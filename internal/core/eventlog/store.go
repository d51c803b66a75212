package eventlog

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sys/unix"

	"github.com/portd/portd/internal/retry"
)

const (
	// maxBlockBytes is the events that make a block full. A search decompresses a block at a time.
	maxBlockBytes   = 128 << 10
	maxSegmentBytes = 4 << 20
	// A segment has at most a segmentsPerLimit part of the size and of the age, so little more than is due goes with it.
	segmentsPerLimit = 32
	// The age is checked once for each segment's span, within these bounds.
	shortestSweep, longestSweep = 50 * time.Millisecond, 5 * time.Second
)

var errStuck = errors.New("the disk does not keep up")

// Config says how much a member keeps of all its replicas' events together.
type Config struct {
	// Age is 0 to keep none.
	Age  time.Duration
	Size int64
	// Dir is any directory on the logs' disk.
	Dir string
	Log *slog.Logger
}

// Store is the logs of a member. It drops their oldest events, whichever log has them.
type Store struct {
	config       Config
	blockBytes   int
	segmentBytes int64
	segmentSpan  time.Duration
	writerWait   time.Duration

	// gapped is signalled when a log begins to seek its gaps.
	gapped    chan struct{}
	damage    prometheus.Counter
	followers atomic.Int64

	// mu guards the files of all logs too. It is taken before the lock of a log.
	mu   sync.Mutex
	logs []*Log
	used int64
	// cramped says that the disk has set the limit, and not the configuration.
	cramped bool
}

// NewStore returns a store without logs.
func NewStore(config Config) *Store {
	segmentBytes := min(config.Size/segmentsPerLimit, maxSegmentBytes)
	return &Store{
		config: config, blockBytes: int(min(2*segmentBytes+1, maxBlockBytes)), segmentBytes: segmentBytes, segmentSpan: config.Age / segmentsPerLimit,
		writerWait: maxWriterWait, gapped: make(chan struct{}, 1),
		damage: prometheus.NewCounter(prometheus.CounterOpts{Name: "portd_history_damage_total", Help: "Damaged parts of its history that this member has found."}),
	}
}

// Age returns for how long events are kept.
func (s *Store) Age() time.Duration { return s.config.Age }

// Open returns the log in a directory, under a name for messages. If the store keeps nothing, it deletes the directory and returns nil.
func (s *Store) Open(name, dir string) *Log {
	if s.config.Age == 0 {
		if err := os.RemoveAll(dir); err != nil {
			s.config.Log.Warn("cannot delete a history that is no longer kept", "error", err)
		}
		return nil
	}
	l := &Log{
		store: s, name: name, dir: dir, tail: new(strings.Builder),
		sealed: make(chan struct{}, 1), written: make(chan struct{}, 1), closing: make(chan struct{}),
	}
	l.files.log, l.followers.log, l.followers.appended = l, l, make(chan struct{}, 1)
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := l.files.load(); err != nil {
		s.noteDamage(dir, err)
	}
	s.logs = append(s.logs, l)
	l.workers.Go(l.writeLoop)
	l.workers.Go(l.followers.run)
	return l
}

func (s *Store) forget(l *Log) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.logs = slices.DeleteFunc(s.logs, func(other *Log) bool { return other == l })
	for _, segment := range l.files.segments {
		s.used -= segment.size
	}
	l.files.segments, l.files.active = nil, nil
}

// Run drops events as they grow old, until ctx ends.
func (s *Store) Run(ctx context.Context) {
	for running := s.config.Age != 0; running; running = retry.Sleep(ctx, min(max(s.segmentSpan, shortestSweep), longestSweep)) {
		s.sweep(time.Now())
	}
}

func (s *Store) sweep(now time.Time) {
	s.mu.Lock()
	logs := slices.Clone(s.logs)
	s.mu.Unlock()
	for _, l := range logs {
		if since, waits := l.tailSince(); waits && now.Sub(since) > s.segmentSpan {
			l.writeAll()
		}
		if l.failing.Load() {
			l.retryWriting()
		}
		l.followers.dropIdle(now)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	for oldest := s.oldest(); oldest != nil && oldest.segments[0].latest < now.Add(-s.config.Age).UnixMilli(); oldest = s.oldest() {
		s.drop(oldest)
	}
	_ = s.makeRoom(0) // the next write says if there is none
}

// oldest returns the files whose first segment is the oldest of all, or nil.
func (s *Store) oldest() (oldest *files) {
	for _, l := range s.logs {
		if f := &l.files; len(f.segments) > 0 && (oldest == nil || f.segments[0].latest < oldest.segments[0].latest) {
			oldest = f
		}
	}
	return oldest
}

func (s *Store) drop(f *files) {
	if err := f.dropOldest(); err != nil {
		s.config.Log.Warn("cannot drop the oldest events cleanly", "group", f.log.name, "error", err)
	}
}

// makeRoom drops the oldest events until more bytes fit. The history shares its disk with Raft's logs, which must never
// find it full. So it takes at most half of the room that the two have between them. The caller holds s.mu.
func (s *Store) makeRoom(bytes int64) error {
	var disk unix.Statfs_t
	if err := unix.Statfs(s.config.Dir, &disk); err != nil {
		return fmt.Errorf("find the free space of %s: %w", s.config.Dir, err)
	}
	share := (int64(disk.Bavail*uint64(disk.Bsize)) + s.used) / 2
	limit := min(s.config.Size, share)
	if cramped := share < s.config.Size && s.used+bytes > limit; cramped && !s.cramped {
		s.cramped = true
		s.config.Log.Warn("the disk is nearly full, so the history keeps less than --history-size; free some space", "bytes", limit)
	}
	s.cramped = s.cramped && share < s.config.Size
	if bytes > limit {
		return fmt.Errorf("there is room for only %d bytes of history", limit)
	}
	for oldest := s.oldest(); oldest != nil && s.used+bytes > limit; oldest = s.oldest() {
		s.drop(oldest)
	}
	return nil
}

func (s *Store) noteDamage(path string, err error) {
	s.damage.Inc()
	s.config.Log.Warn("a part of the history is damaged; it is copied again if another replica has it", "file", path, "error", err)
}

var (
	okDesc    = prometheus.NewDesc("portd_history_ok", "0 while this member cannot write its history, else 1.", nil, nil)
	bytesDesc = prometheus.NewDesc("portd_history_bytes", "Size of this member's history on disk.", nil, nil)
)

// Describe implements [prometheus.Collector].
func (s *Store) Describe(descs chan<- *prometheus.Desc) { prometheus.DescribeByCollect(s, descs) }

// Collect implements [prometheus.Collector].
func (s *Store) Collect(out chan<- prometheus.Metric) {
	s.mu.Lock()
	used, failing := s.used, slices.ContainsFunc(s.logs, func(l *Log) bool { return l.failing.Load() })
	s.mu.Unlock()
	ok := 1.0
	if failing {
		ok = 0
	}
	out <- prometheus.MustNewConstMetric(okDesc, prometheus.GaugeValue, ok)
	out <- prometheus.MustNewConstMetric(bytesDesc, prometheus.GaugeValue, float64(used))
	s.damage.Collect(out)
}
