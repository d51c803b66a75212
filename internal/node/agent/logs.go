package agent

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/portd/portd/internal/node/serverlog"
)

// keptLogs is how many logs stay of servers that have failed, and how many of the others.
const keptLogs = 20

func (s state) logPath(name string) string { return s.dir("logs", name) }

// keepLog notes that a log's server has ended. A log without a mark counts as that of a failure.
func (s state) keepLog(name string, failed bool) {
	// A log's time now says when its server ended. It may have none.
	if os.Chtimes(s.logPath(name), time.Time{}, time.Now()) == nil && !failed {
		_ = os.MkdirAll(s.dir("clean"), 0o700)
		_ = os.WriteFile(s.dir("clean", name), nil, 0o600)
	}
}

// pruneLogs removes the oldest logs of ended servers. It ignores errors, as when two servers end
// at once: the next call tries again.
func (s state) pruneLogs() {
	files, _ := os.ReadDir(s.dir("logs"))
	var failures, clean []os.FileInfo
	for _, file := range files {
		info, err := file.Info()
		switch name := file.Name(); {
		case err != nil || s.has(serverlog.Of(name)):
		case name != serverlog.Of(name) && exists(s.logPath(serverlog.Of(name))):
			// An older part goes with its log.
		case exists(s.dir("clean", name)):
			clean = append(clean, info)
		case exists(s.logPath(name)): // another call may just have removed both the log and its mark
			failures = append(failures, info)
		}
	}
	for _, logs := range [][]os.FileInfo{failures, clean} {
		slices.SortFunc(logs, func(a, b os.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
		for _, log := range logs[min(keptLogs, len(logs)):] {
			serverlog.Remove(s.logPath(log.Name()))
		}
	}
	marks, _ := os.ReadDir(s.dir("clean"))
	for _, mark := range marks {
		if !exists(s.logPath(mark.Name())) {
			_ = os.Remove(s.dir("clean", mark.Name()))
		}
	}
}

// Log is the log of a server on this machine.
type Log struct {
	state state
	name  string
}

// FindLog looks for a server's log in a state directory. The names must be normalized, and an
// empty set stands for any. If there is none, an error says where it could not look.
func FindLog(stateDir, set, name string) (_ Log, found bool, unreadable error) {
	nodes, unreadable := namesIn(stateDir)
	for _, node := range nodes {
		ofNode := state{nodeDir: filepath.Join(stateDir, node)}
		sets, err := ofNode.sets()
		if err != nil {
			unreadable = err
		}
		for _, other := range sets {
			if (set == "" || set == other) && serverlog.Exists(ofNode.of(other).logPath(name)) {
				return Log{ofNode.of(other), name}, true, nil
			}
		}
	}
	return Log{}, false, unreadable
}

// Copy writes the log to w. With follow, it goes on until the server's processes or ctx have ended.
func (l Log) Copy(ctx context.Context, w io.Writer, follow bool) error {
	return serverlog.Copy(ctx, w, l.state.logPath(l.name), func() bool {
		return follow && l.state.has(l.name) && l.state.supervisorDir(l.name).Running()
	})
}
