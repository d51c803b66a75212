package clustering

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/backup"
	"github.com/portd/portd/internal/portdtest"
)

func TestLastVerifyAndHealthOutlastTheLeader(t *testing.T) {
	t.Parallel()
	// Only a verifies. It is alone at first, and so leads.
	founder := portdtest.Serve(t, "--name", "a", "--shards", "2", "--verify-every", "1s")
	awaitMetric(t, portdtest.Cluster{founder}, "portd_verify_ok", 1)
	awaitMetric(t, portdtest.Cluster{founder}, "portd_shard_replicas_short", 0)
	c := grow(t, portdtest.Cluster{founder}, 3)
	before := awaitShape(t, c[1], spreadOver("a", "b", "c")).Verify
	awaitMetric(t, c, "portd_peers_reachable", 6)

	founder.Kill()
	rest := c[1:]
	awaitMetric(t, rest, `portd_members{state="alive"}`, 2)
	awaitMetric(t, rest, `portd_members{state="down"}`, 1)
	awaitMetric(t, rest, "portd_shard_replicas_short", 2)
	awaitMetric(t, rest, "portd_peers_reachable", 2)
	awaitMetric(t, rest, "portd_peers", 4)
	awaitMetric(t, rest, "portd_verify_ok", 1)
	for _, m := range rest {
		last := describe(t, m).Verify
		if last == nil || last.At.Before(before.At) {
			t.Fatalf("the last verify was %+v, and now is %+v", before, last)
		}
		awaitMetric(t, rest, "portd_verify_last_run_timestamp_seconds", float64(last.At.Unix()))
	}
	portdtest.Contains(t, succeeds(t, "get", "cluster", "--addr", c[1].Addr), "Last verify, at ")
	wantNoMetric(t, without(rest, metaLeader(t, rest))[0], "portd_members")

	// A restored cluster has not been verified, whatever its backup says.
	restored := restore(t, save(t, c[1]))
	portdtest.Equal(t, "the restored cluster's last verify", describe(t, restored).Verify, nil)
	wantNoMetric(t, restored, "portd_verify")
	wantNoMetric(t, restored, "portd_backup")
}

// backupsOf returns the paths of a member's scheduled backups, oldest first.
func backupsOf(t *testing.T, m *portdtest.Member, dir string) []string {
	t.Helper()
	return must(filepath.Glob(filepath.Join(dir, "portd-"+describe(t, m).ID+"-a-2*Z.backup")))(t)
}

// awaitNewBackups waits until a member has just count backups, none of them among the old.
func awaitNewBackups(t *testing.T, m *portdtest.Member, dir string, count int, old []string) (files []string) {
	t.Helper()
	portdtest.Eventually(t, func() error {
		files = backupsOf(t, m, dir)
		if len(files) != count || slices.ContainsFunc(files, func(file string) bool { return slices.Contains(old, file) }) {
			return fmt.Errorf("the backups are %q", files)
		}
		return nil
	})
	return files
}

func TestScheduledBackupsRotateAndRestore(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "not", "yet")
	m := portdtest.Serve(t, "--name", "a", "--shards", "1", "--backup-dir", dir, "--backup-every", "1s", "--backup-keep", "2")
	lease := must(allocate(t, m, "n1", "kept"))(t)
	awaitNewBackups(t, m, dir, 2, awaitNewBackups(t, m, dir, 2, nil))
	m.Stop()

	// The newest file sets the schedule, and the metric, of the next process.
	m.Flags = append(m.Flags, "--backup-every", "1h")
	m.Restart()
	files := backupsOf(t, m, dir)
	newest := files[len(files)-1]
	portdtest.Equal(t, "the mode", must(os.Stat(newest))(t).Mode(), fs.FileMode(0o600))
	summary := decode[backup.Summary](t, succeeds(t, "snapshot", "inspect", newest, "--json"))
	awaitMetric(t, portdtest.Cluster{m}, "portd_backup_last_success_timestamp_seconds", float64(summary.SavedAt.Unix()))
	awaitMetric(t, portdtest.Cluster{m}, "portd_backup_interval_seconds", 3600)
	portdtest.Equal(t, "the restored leases", leasesAt(t, restore(t, newest), ""), map[string]api.Lease{"kept": lease})
	portdtest.Equal(t, "the backups", backupsOf(t, m, dir), files)
	awaitMetric(t, portdtest.Cluster{m}, "portd_backup_failures_total", 0)
}

func awaitBackupFailure(t *testing.T, m *portdtest.Member, reason string) {
	t.Helper()
	m.WaitLog("the backup failed", reason)
	if must(m.Metrics())(t)["portd_backup_failures_total"] == 0 {
		t.Error("the failure is not counted")
	}
}

func TestSelfCareFlagsThatCannotWorkAreRefused(t *testing.T) {
	t.Parallel()
	for _, flag := range []string{"--heal-after=-1s", "--verify-every=-1s", "--backup-every=0", "--backup-keep=0"} {
		dir := filepath.Join(t.TempDir(), "data")
		name, _, _ := strings.Cut(flag, "=")
		exits(t, portdtest.Run(t, "serve", "--data-dir", dir, "--listen", "127.0.0.1:0", flag), 2, name)
		wantAbsent(t, dir)
	}
}
