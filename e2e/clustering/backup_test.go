package clustering

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/backup"
	"github.com/portd/portd/internal/portdtest"
)

func backupPath(t *testing.T) string { return filepath.Join(t.TempDir(), "portd.backup") }

func save(t *testing.T, m *portdtest.Member) string {
	t.Helper()
	file := backupPath(t)
	succeeds(t, "snapshot", "save", file, "--addr", m.Addr)
	return file
}

// restore returns the one member of a restored cluster, ready.
func restore(t *testing.T, file string, flags ...string) *portdtest.Member {
	t.Helper()
	m := portdtest.NewMember(t, "--name", "a")
	said := exits(t, portdtest.Run(t, append([]string{"snapshot", "restore", file, "--data-dir", m.DataDir}, flags...)...), 0)
	portdtest.Contains(t, said, "portd cluster resume")
	m.Restart()
	return m
}

func wantAbsent(t *testing.T, path string) {
	t.Helper()
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("%s was left behind (%v)", path, err)
	}
}

func TestBackupTakenUnderLoadRestoresWhole(t *testing.T) {
	t.Parallel()
	c := portdtest.ServeCluster(t, 3, "--range", "voice=100-199")
	promises := newLedger(t)
	var file string
	var before map[string]api.Lease
	promises.during(c, func() { before, file = promises.promised(), save(t, c[1]) })
	summary := decode[backup.Summary](t, succeeds(t, "snapshot", "inspect", file, "--json"))
	portdtest.Equal(t, "the saved cluster", summary.Cluster, describe(t, c[0]).ID)

	for _, shards := range []int{0, 1, 7} {
		var flags []string
		if shards > 0 {
			flags = []string{"--shards", strconv.Itoa(shards)}
		}
		m := restore(t, file, flags...)
		restored, leases := describe(t, m), leasesAt(t, m, "")
		portdtest.Equal(t, "the shards", len(restored.Shards), cmp.Or(shards, summary.Shards))
		portdtest.Equal(t, "the number of leases", len(leases), summary.Leases)
		portdtest.Equal(t, "the range", must(m.Range("voice"))(t).Ports, "100-199")
		if restored.ID == summary.Cluster {
			t.Error("the restored cluster has the old one's id")
		}
		// A repeat finds its lease only on the shard that the node hashes to.
		for id, lease := range before {
			portdtest.Equal(t, "the repeat of "+id, must(allocate(t, m, lease.Node, id))(t), lease)
		}
		verify(t, m)
		m.Stop()
	}
}

func TestRestoredClusterGrantsNothingUntilResumed(t *testing.T) {
	t.Parallel()
	old := portdtest.Serve(t)
	kept := must(allocate(t, old, "n1", "kept"))(t)
	must(allocate(t, old, "n1", "ended"))(t)
	alone := must(allocate(t, old, "n2", "alone"))(t)
	file := save(t, old)
	restoredAt := uint64(time.Now().UnixMicro())
	m := restore(t, file)

	portdtest.Equal(t, "a free", must(m.Free("n1", "ended"))(t), true)
	m.WaitLog("nodes need a sync", "nodes-needing-sync=2")
	awaitMetric(t, portdtest.Cluster{m}, "portd_nodes_needing_sync", 2)
	exits(t, portdtest.Run(t, "cluster", "resume", "--node", "", "--addr", m.Addr), 1, "node")
	portdtest.Contains(t, succeeds(t, "cluster", "resume", "--node", "N2", "--addr", m.Addr), "grants again")
	portdtest.Contains(t, succeeds(t, "cluster", "resume", "--node", "n2", "--addr", m.Addr), "granting already")
	portdtest.Equal(t, "the resumed node's leases", leasesAt(t, m, "node=n2"), map[string]api.Lease{"alone": alone})
	awaitMetric(t, portdtest.Cluster{m}, "portd_nodes_needing_sync", 1)

	for range 2 {
		must(allocate(t, m, "n2", "granted"))(t)
		for _, node := range []string{"n1", "unknown"} {
			portdtest.Fails(t, portdtest.ErrorOf(allocate(t, m, node, "new")), api.ErrNeedsSync, "portd cluster resume")
		}
		portdtest.Contains(t, succeeds(t, "get", "cluster", "--addr", m.Addr), "restored from a backup", "still need a sync: 1")
		m.Kill()
		m.Restart()
	}

	awaitMetric(t, portdtest.Cluster{m}, `portd_shard_needs_resume{shard="0"}`, 1)
	for _, first := range []bool{true, false} {
		answer := decode[api.ResumeResponse](t, succeeds(t, "cluster", "resume", "--addr", m.Addr, "--json"))
		portdtest.Equal(t, "resumed", answer.Resumed, first)
		m.Kill()
		m.Restart()
	}
	awaitMetric(t, portdtest.Cluster{m}, "portd_nodes_needing_sync", 0)
	awaitMetric(t, portdtest.Cluster{m}, "portd_shard_needs_resume", 0)
	lease := must(allocate(t, m, "n1", "new"))(t)
	if lease.Serial <= restoredAt || lease.Serial >= 1<<53 {
		t.Errorf("the serial %d is not between %d and 2^53", lease.Serial, restoredAt)
	}
	if lease.Ports[0].HostPort == kept.Ports[0].HostPort {
		t.Errorf("%+v has the port of a restored lease", lease)
	}

	c := grow(t, portdtest.Cluster{m}, 3)
	portdtest.Equal(t, "needsSync", awaitShape(t, c[2], spreadOver("a", "b", "c")).NeedsSync, false)
	verify(t, c[2])
}

func TestBadBackupIsRefusedAndLeavesNothing(t *testing.T) {
	t.Parallel()
	whole := must(os.ReadFile(save(t, portdtest.Serve(t))))(t)
	altered := slices.Clone(whole)
	altered[len(altered)/2] ^= 1
	for name, test := range map[string]struct {
		content []byte
		reason  string
	}{
		"truncated": {whole[:len(whole)-1], "truncated or altered"},
		"altered":   {altered, "truncated or altered"},
		"empty":     {nil, "not a portd backup"},
	} {
		t.Run(name, func(t *testing.T) {
			file, dir := backupPath(t), filepath.Join(t.TempDir(), "restored")
			portdtest.NoError(t, os.WriteFile(file, test.content, 0o600))
			exits(t, portdtest.Run(t, "snapshot", "inspect", file), 1, file, test.reason)
			exits(t, portdtest.Run(t, "snapshot", "restore", file, "--data-dir", dir), 1, file, test.reason)
			wantAbsent(t, dir)
		})
	}
}

func TestFailedSaveAndRefusedRestoreHarmNothing(t *testing.T) {
	t.Parallel()
	m := portdtest.Serve(t)
	file := save(t, m)
	later := must(allocate(t, m, "n1", "after-the-backup"))(t)

	overwrite := []string{"snapshot", "restore", file, "--data-dir", m.DataDir}
	exits(t, portdtest.Run(t, overwrite...), 1, "in use by another process")
	m.Stop()
	exits(t, portdtest.Run(t, overwrite...), 1, "has a member in it")
	exits(t, portdtest.Run(t, "snapshot", "save", file, "--addr", m.Addr), 1, "cannot reach portd")
	exits(t, portdtest.Run(t, "snapshot", "inspect", file), 0)

	m.Restart()
	portdtest.Equal(t, "the leases", leasesAt(t, m, ""), map[string]api.Lease{later.ID: later})
}
