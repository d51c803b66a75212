package shard

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

// repeatPause spaces out repeats of one message. Raft reports a dead peer
// several times a second.
const repeatPause = 30 * time.Second

// newRaftLogger passes Raft's errors to log as warnings, since Raft carries on
// after them, and the rest of its talk at the debug level.
func newRaftLogger(log *slog.Logger, withNames func(string) string) hclog.Logger {
	logger := hclog.NewInterceptLogger(&hclog.LoggerOptions{Output: io.Discard, Level: hclog.Off})
	logger.RegisterSink(&raftSink{log: log, withNames: withNames, lastWarned: map[string]time.Time{}})
	return logger
}

type raftSink struct {
	log       *slog.Logger
	withNames func(string) string

	mu         sync.Mutex
	lastWarned map[string]time.Time
}

func (s *raftSink) Accept(_ string, level hclog.Level, message string, args ...any) {
	// A leader that lacks an entry sends a snapshot, as it does to every new replica.
	routine := slices.ContainsFunc(args, isLogNotFound)
	ours := slog.LevelDebug
	if level >= hclog.Error && !routine && s.isNews(message) {
		ours = slog.LevelWarn
	}
	if !s.log.Enabled(context.Background(), ours) {
		return
	}
	readable := make([]any, len(args))
	for i, arg := range args {
		readable[i] = s.withNames(format(arg))
	}
	s.log.Log(context.Background(), ours, "raft: "+message, readable...)
}

// format returns the text of one of Raft's keys or values.
func format(arg any) string {
	switch value := arg.(type) {
	case hclog.Format:
		return fmt.Sprintf(fmt.Sprint(value[0]), value[1:]...)
	case raft.Server:
		return string(value.ID)
	default:
		return fmt.Sprint(value)
	}
}

func isLogNotFound(arg any) bool {
	err, _ := arg.(error)
	return errors.Is(err, raft.ErrLogNotFound)
}

func (s *raftSink) isNews(message string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.lastWarned[message]) < repeatPause {
		return false
	}
	s.lastWarned[message] = time.Now()
	return true
}
