package clustering

import (
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/portd/portd/internal/portdtest"
)

// smallDisk returns a directory that is a file system of the given size, such as 1m.
func smallDisk(t *testing.T, size string) string {
	t.Helper()
	dir := t.TempDir()
	if err := unix.Mount("tmpfs", dir, "tmpfs", 0, "size="+size); err != nil {
		portdtest.Lacks(t, "the right to mount a tmpfs: %v", err)
	}
	t.Cleanup(func() { portdtest.NoError(t, unix.Unmount(dir, unix.MNT_DETACH)) })
	return dir
}

func TestFullBackupDiskCostsNoGrantAndNoOlderBackup(t *testing.T) {
	t.Parallel()
	dir := smallDisk(t, "1m")
	m := portdtest.Serve(t, "--name", "a", "--shards", "1", "--backup-dir", dir, "--backup-keep", "1")
	older := awaitNewBackups(t, m, dir, 1, nil)
	m.Stop()
	filler := filepath.Join(dir, "filler")
	portdtest.Fails(t, os.WriteFile(filler, make([]byte, 1<<20), 0o600), unix.ENOSPC)

	m.Flags = append(m.Flags, "--backup-every", "1s")
	m.Restart()
	setbacks := newLedger(t).during(portdtest.Cluster{m}, func() { awaitBackupFailure(t, m, "no space left on device") })
	portdtest.Equal(t, "the requests that had to be repeated", len(setbacks), 0)
	portdtest.Equal(t, "the backups", backupsOf(t, m, dir), older)
	succeeds(t, "snapshot", "inspect", older[0])

	portdtest.NoError(t, os.Remove(filler))
	awaitNewBackups(t, m, dir, 1, older)
}

func TestBackupLeavesRoomOnTheDiskOfTheData(t *testing.T) {
	t.Parallel()
	disk := smallDisk(t, "16m")
	m := portdtest.NewMember(t, "--name", "a", "--shards", "1", "--backup-dir", filepath.Join(disk, "backups"))
	m.DataDir = filepath.Join(disk, "data")
	m.Restart()
	awaitBackupFailure(t, m, "shares its disk with the data directory")
	awaitMetric(t, portdtest.Cluster{m}, "portd_backup_last_success_timestamp_seconds", 0)
	must(allocate(t, m, "n1", "granted"))(t)
}
