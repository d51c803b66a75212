package agent

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/node/supervisor"
)

// state is one agent's part of a state directory, NODE/SET:
//
//	lock           held by the agent
//	cluster        the id of the cluster that knows its servers
//	servers/NAME/  a record and a supervisor's files, from before the start until the lease is freed
//	logs/NAME      a server's output
type state struct{ nodeDir, set string }

// keptLogs is how many logs stay of servers that have ended.
const keptLogs = 20

// record is what the agent stores about a server, so that it can report the server to a
// restored cluster.
type record struct {
	Lease api.Lease `json:"lease"`
	// State is Starting, or the last state in which the server was serving, or Shutdown once it is being stopped.
	State     api.ServerState `json:"state"`
	StartedAt time.Time       `json:"startedAt"`
}

func openState(root, node, set string) (s state, unlock func() error, err error) {
	if root, err = filepath.Abs(root); err != nil {
		return s, nil, err
	}
	s = state{filepath.Join(root, node), set}
	if err := cmp.Or(os.MkdirAll(s.dir("servers"), 0o700), os.MkdirAll(s.dir("logs"), 0o700)); err != nil {
		return s, nil, fmt.Errorf("--state-dir: %w", err)
	}
	// A server's processes are marked by its directory, which must have one name for every agent.
	if s.nodeDir, err = filepath.EvalSymlinks(s.nodeDir); err != nil {
		return s, nil, fmt.Errorf("--state-dir: %w", err)
	}
	lock := flock.New(s.dir("lock"))
	if locked, err := lock.TryLock(); err != nil {
		return s, nil, err
	} else if !locked {
		return s, nil, fmt.Errorf("another agent runs the set %s on the node %s, from %s", set, node, root)
	}
	return s, lock.Unlock, nil
}

func (s state) dir(below ...string) string {
	return filepath.Join(append([]string{s.nodeDir, s.set}, below...)...)
}

// of returns the state of another set's agent on the node, to be read.
func (s state) of(set string) state { return state{s.nodeDir, set} }

func (s state) supervisorDir(name string) supervisor.Dir {
	return supervisor.Dir(s.dir("servers", name))
}
func (s state) recordPath(name string) string { return s.dir("servers", name, "record.json") }
func (s state) logPath(name string) string    { return s.dir("logs", name) }

// has reports whether a process was started for a server, or was about to be.
func (s state) has(name string) bool { return exists(s.dir("servers", name)) }

func (s state) sets() ([]string, error)    { return namesIn(s.nodeDir) }
func (s state) servers() ([]string, error) { return namesIn(s.dir("servers")) }

// create makes a server's directory, and returns its log.
func (s state) create(name string, r record) (*os.File, error) {
	if err := cmp.Or(s.store(name, r), os.MkdirAll(s.dir("logs"), 0o700)); err != nil {
		return nil, err
	}
	// Appending lets a rotation truncate it.
	return os.OpenFile(s.logPath(name), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
}

func (s state) store(name string, r record) error {
	text, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return replaceFile(s.recordPath(name), text)
}

func (s state) record(name string) (r record, _ error) {
	text, err := os.ReadFile(s.recordPath(name))
	if err == nil {
		err = json.Unmarshal(text, &r)
	}
	return r, err
}

// running returns the records of the servers whose processes run, where they can be read.
func (s state) running() (map[string]record, error) {
	names, err := s.servers()
	records := map[string]record{}
	for _, name := range names {
		if r, err := s.record(name); err == nil && r.Lease.ID != "" && s.supervisorDir(name).Running() {
			records[name] = r
		}
	}
	return records, err
}

// forget removes a server's directory, and the oldest logs.
func (s state) forget(name string) error {
	// A log's time now says when its server ended. It may have none.
	_ = os.Chtimes(s.logPath(name), time.Time{}, time.Now())
	if err := os.RemoveAll(s.dir("servers", name)); err != nil {
		return err
	}
	// Errors from here on, as when two servers end at once, are ignored: the next call prunes the logs.
	logs, _ := os.ReadDir(s.dir("logs"))
	var ended []os.FileInfo
	for _, log := range logs {
		if info, err := log.Info(); err == nil && !s.has(log.Name()) {
			ended = append(ended, info)
		}
	}
	slices.SortFunc(ended, func(a, b os.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for _, log := range ended[min(keptLogs, len(ended)):] {
		_ = os.Remove(s.logPath(log.Name()))
	}
	return nil
}

// cluster returns the stored id of the cluster, or "" if there is none yet.
func (s state) cluster() (string, error) {
	id, err := os.ReadFile(s.dir("cluster"))
	if errors.Is(err, os.ErrNotExist) {
		err = nil
	}
	return string(id), err
}

func (s state) storeCluster(id string) error { return replaceFile(s.dir("cluster"), []byte(id)) }

// replaceFile makes the file's directory too, which may have been removed under the agent.
func replaceFile(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return renameio.WriteFile(path, data, 0o600, renameio.WithTempDir(filepath.Dir(path)))
}

// namesIn returns the directories in dir that could be a set's or a server's.
func namesIn(dir string) (names []string, _ error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, os.ErrNotExist) {
		err = nil
	}
	for _, entry := range entries {
		if entry.IsDir() && isName(entry.Name()) {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
