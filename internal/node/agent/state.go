package agent

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/node/cgroup"
	"github.com/portd/portd/internal/node/sdk"
	"github.com/portd/portd/internal/node/supervisor"
)

// state is one agent's part of a state directory, NODE/SET:
//
//	lock           held by the agent
//	cluster        the id of the cluster that knows its servers
//	servers/NAME/  a record, the server's file and a supervisor's files, from before the start until the lease is freed
//	logs/NAME      a server's output, and in NAME.1 the part before
//	clean/NAME     marks the log of a server that ended without a failure
type state struct{ nodeDir, set string }

// record is what the agent stores about a server, so that the next agent can take it over, and
// report it to a restored cluster.
type record struct {
	Lease api.Lease `json:"lease"`
	// State is Starting, or the last state in which the server was serving, or Shutdown once it is being stopped.
	State     api.ServerState `json:"state"`
	StartedAt time.Time       `json:"startedAt"`

	Program programID   `json:"program,omitzero"`
	Health  *api.Health `json:"health,omitzero"`
	// Env has the template's variables that the process got.
	Env []string `json:"env,omitempty"`

	// SDK is zero unless its supervisor serves Agones's SDK.
	SDK sdk.Ports `json:"sdk,omitzero"`

	Cgroup            cgroup.Group `json:"cgroup,omitempty"`
	LimitsNotEnforced string       `json:"limitsNotEnforced,omitzero"`

	// Claimed says that the server has been Allocated. LastClaim is the last claim that was acted on.
	Claimed   bool            `json:"claimed,omitzero"`
	LastClaim api.ServerClaim `json:"lastClaim,omitzero"`
}

// uptime is 0 only if it is not known.
func (r record) uptime(at time.Time) api.Duration {
	// A machine's clock may jump by decades when it is first set.
	const longest = 365 * 24 * time.Hour
	if r.StartedAt.IsZero() {
		return 0
	}
	return api.Duration(min(max(at.Sub(r.StartedAt).Round(time.Millisecond), time.Millisecond), longest))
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

// serverFile has a directory of its own, which can be mounted in a container.
func (s state) serverFile(name string) string { return s.dir("servers", name, "shared", "server.json") }

// has reports whether a process was started for a server, or was about to be.
func (s state) has(name string) bool { return exists(s.dir("servers", name)) }

func (s state) sets() ([]string, error)    { return namesIn(s.nodeDir) }
func (s state) servers() ([]string, error) { return namesIn(s.dir("servers")) }

// create makes a server's directory, and that of its log.
func (s state) create(name string, r record) error {
	return cmp.Or(s.store(name, r), os.MkdirAll(s.dir("logs"), 0o700))
}

// storeServerFile replaces the file that shows a server to its process. It is not synced, as it
// is of no use after a power cut. Only the directories above keep other users from it.
func (s state) storeServerFile(view api.Server) error {
	text, err := json.Marshal(view)
	if err != nil {
		return err
	}
	path := s.serverFile(view.Name)
	if err := cmp.Or(os.MkdirAll(s.dir("servers", view.Name), 0o700), os.MkdirAll(filepath.Dir(path), 0o755)); err != nil {
		return err
	}
	next := s.dir("servers", view.Name, "server.json.next")
	if err := os.WriteFile(next, append(text, '\n'), 0o644); err != nil {
		return err
	}
	return os.Rename(next, path)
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
func (s state) forget(name string, failed bool) error {
	s.keepLog(name, failed)
	if err := os.RemoveAll(s.dir("servers", name)); err != nil {
		return err
	}
	s.pruneLogs()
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
