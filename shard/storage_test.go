package shard_test

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm"
	"github.com/portd/portd/shard"
)

// reopen wants a restart to bring back exactly the state before it.
func (r *replica) reopen(config shard.Config) *replica {
	r.t.Helper()
	before := r.Local()
	r.stop()
	reopened := lead(r.t, config)
	if !sameState(r.t, reopened.Local(), before) {
		r.t.Fatal("the state differs after a restart")
	}
	must(r.t, reopened.Audit())
	return reopened
}

func TestStateSurvivesRestarts(t *testing.T) {
	for name, snapshotBytes := range map[string]int64{"from the log": 0, "from snapshots": 1} {
		t.Run(name, func(t *testing.T) {
			config := shard.Config{Dir: create(t, solo), SnapshotBytes: snapshotBytes}
			r := lead(t, config)
			for round := range 3 {
				r.commit(allocate(fmt.Sprint("kept-", round)), allocate("brief"))
				r.commit(free("brief"))
				r = r.reopen(config)
			}
			if got := r.read().LeaseCount(); got != 3 {
				t.Errorf("%d leases, want 3", got)
			}
		})
	}
}

// snapshotsOf returns the paths of the finished snapshots.
func snapshotsOf(t *testing.T, dir string) []string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(dir, "snapshots", "*[0-9]"))
	must(t, err)
	return paths
}

func sizeOf(t *testing.T, dir string) (size int64) {
	t.Helper()
	must(t, filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			size += info.Size()
		}
		return err
	}))
	return size
}

func TestDirectoryStaysBoundedUnderChurn(t *testing.T) {
	const entries, entryBytes = 150, 64 << 10
	config := shard.Config{Dir: create(t, solo), SnapshotBytes: entryBytes}
	r := lead(t, config)
	var churn []raftfsm.Command
	for range entryBytes / 4000 {
		bulky := allocate("bulky")
		bulky.Labels = api.Labels{"padding": strings.Repeat("x", 4000)}
		churn = append(churn, bulky, free("bulky"))
	}
	r.commit(allocate("kept"))
	for range entries / 3 {
		before := snapshotsOf(t, config.Dir)
		for range 3 {
			r.commit(churn...)
		}
		// Waiting keeps the bound from depending on the speed of the disk.
		eventually(t, "a new snapshot replaces the last", func() bool {
			now := snapshotsOf(t, config.Dir)
			return len(now) == 1 && now[0] != before[0]
		})
	}
	r.reopen(config).stop()
	if size, written := sizeOf(t, config.Dir), int64(entries*entryBytes); size > written/3 {
		t.Errorf("the directory holds %d bytes after %d of churn", size, written)
	}
}

// rewrite returns damage that edits the one file matching pattern.
func rewrite(pattern string, edit func([]byte) []byte) func(dir string) error {
	return func(dir string) error {
		paths, err := filepath.Glob(filepath.Join(dir, pattern))
		if err != nil || len(paths) != 1 {
			return errors.Join(err, fmt.Errorf("%s matches %v, want one file", pattern, paths))
		}
		data, err := os.ReadFile(paths[0])
		if err != nil {
			return err
		}
		return os.WriteFile(paths[0], edit(data), 0o600)
	}
}

func replace(old, with string) func([]byte) []byte {
	return func(data []byte) []byte { return bytes.ReplaceAll(data, []byte(old), []byte(with)) }
}

func cut(length int) func([]byte) []byte {
	return func(data []byte) []byte { return data[:length] }
}

func garbleFrom(offset int) func([]byte) []byte {
	return func(data []byte) []byte {
		return append(data[:offset], bytes.Repeat([]byte{0xa5}, len(data)-offset)...)
	}
}

func erase(name string) func(dir string) error {
	return func(dir string) error { return os.RemoveAll(filepath.Join(dir, name)) }
}

func wantDamaged(t *testing.T, dir, detail string) {
	t.Helper()
	_, err := open(t, solo, shard.Config{Dir: dir})
	if err == nil {
		t.Fatal("Open succeeded")
	}
	for _, want := range []string{dir, "is damaged", detail} {
		if !strings.Contains(err.Error(), want) {
			t.Errorf("%q does not say %q", err, want)
		}
	}
}

func TestOpenRefusesDamage(t *testing.T) {
	intact := create(t, solo)
	r := lead(t, shard.Config{Dir: intact})
	for i := range 40 {
		r.commit(allocate(fmt.Sprintf("match-%02d", i)))
	}
	r.stop()

	const log, state, meta = "raft.db", "snapshots/*/state.bin", "snapshots/*/meta.json"
	boltHeader := 2 * os.Getpagesize()
	tests := map[string]struct {
		damage func(dir string) error
		detail string
	}{
		"an entry":              {rewrite(log, replace("match-20", "natch-20")), "log entry"},
		"the last entry":        {rewrite(log, replace("match-39", "natch-39")), "log entry"},
		"no log":                {erase(log), log},
		"an empty log":          {rewrite(log, cut(0)), log},
		"a log cut in its head": {rewrite(log, cut(100)), log},
		"a log cut after it":    {rewrite(log, cut(boltHeader)), log},
		"a log of garbage":      {rewrite(log, garbleFrom(0)), log},
		"pages of garbage":      {rewrite(log, garbleFrom(boltHeader)), log},
		"a snapshot":            {rewrite(state, replace("default", "defaulx")), "snapshots"},
		"a snapshot cut short":  {rewrite(state, cut(20)), "snapshots"},
		"a snapshot's metadata": {rewrite(meta, cut(20)), "snapshot"},
		"a snapshot's index":    {rewrite(meta, replace(`"Index":1,`, `"Index":9,`)), "meta.json"},
		"no snapshot":           {erase("snapshots"), "snapshot"},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			must(t, os.CopyFS(dir, os.DirFS(intact)))
			must(t, test.damage(dir))
			wantDamaged(t, dir, test.detail)
		})
	}
}

// crashed returns the files of a replica as a crash would leave them, with its last entries in the journal alone.
func crashed(t *testing.T) (dir string, state *raftfsm.View) {
	t.Helper()
	r := lead(t, shard.Config{})
	for i := range 40 {
		r.commit(allocate(fmt.Sprintf("match-%02d", i)))
	}
	// The bolt file is copied between two of its transactions, or again.
	eventually(t, "the files are copied", func() bool {
		dir = t.TempDir()
		must(t, os.CopyFS(dir, os.DirFS(r.dir)))
		copied, copyErr := os.ReadFile(filepath.Join(dir, "raft.db"))
		original, err := os.ReadFile(filepath.Join(r.dir, "raft.db"))
		must(t, errors.Join(copyErr, err))
		if bytes.Contains(copied, []byte("match-39")) {
			t.Fatal("the last entry is in the bolt file")
		}
		return bytes.Equal(copied, original)
	})
	return dir, r.Local()
}

func TestTheJournalOutlivesACrash(t *testing.T) {
	dir, state := crashed(t)
	salvaged, err := shard.Salvage(dir)
	must(t, err)
	if !sameState(t, salvaged.State, state) {
		t.Error("the salvaged state differs")
	}
	if got := lead(t, shard.Config{Dir: dir}).read().LeaseCount(); got != 40 {
		t.Errorf("%d leases, want 40", got)
	}
}

func TestOpenRefusesADamagedJournal(t *testing.T) {
	intact, _ := crashed(t)
	for name, damage := range map[string]func(dir string) error{
		"an entry":       rewrite("journal", replace("match-20", "natch-20")),
		"the last entry": rewrite("journal", replace("match-39", "natch-39")),
		"cut short":      rewrite("journal", cut(4096)),
		"missing":        erase("journal"),
		"its generation": rewrite("raft.db", replace("portd.journal\x00", "portd.journal\x01")),
		"its key":        rewrite("raft.db", replace("portd.journal", "portd.journak")),
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			must(t, os.CopyFS(dir, os.DirFS(intact)))
			must(t, damage(dir))
			wantDamaged(t, dir, "journal")
		})
	}
}

// With no entry after the snapshot, no gap in the log gives its loss away.
func TestOpenMissesTheSnapshotBehindAnEmptyLog(t *testing.T) {
	dir := create(t, solo)
	must(t, erase("snapshots")(dir))
	wantDamaged(t, dir, "snapshot")
}

func TestCreateLeavesAnExistingReplicaAlone(t *testing.T) {
	dir := create(t, solo)
	if shard.Create(dir, new(raftfsm.FSM), solo) == nil {
		t.Error("Create succeeded twice")
	}
	lead(t, shard.Config{Dir: dir}).commit(allocate("from-the-first-range"))
}
