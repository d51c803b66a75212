package backup

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// logGrowth is the step in which a replica's log file grows.
const logGrowth = 16 << 20

// checkRoom refuses a backup that would fill the file system of the data directory, since a
// member that cannot write there exits. It leaves room for each group to take a snapshot and to
// grow its log. On another file system a backup that does not fit only fails.
func checkRoom(backupDir, dataDir string, size int64, groups int) error {
	var backups, data unix.Stat_t
	var disk unix.Statfs_t
	if err := unix.Stat(dataDir, &data); err != nil {
		return fmt.Errorf("%s: %w", dataDir, err)
	}
	if err := unix.Stat(backupDir, &backups); err != nil {
		return fmt.Errorf("%s: %w", backupDir, err)
	}
	if backups.Dev != data.Dev {
		return nil
	}
	if err := unix.Statfs(backupDir, &disk); err != nil {
		return fmt.Errorf("%s: %w", backupDir, err)
	}
	free := disk.Bavail * uint64(disk.Bsize)
	if needed := uint64(2*size + int64(groups)*logGrowth); free < needed {
		return fmt.Errorf("%s shares its disk with the data directory, and has %d MiB free; a backup needs %d MiB, to leave room for the member",
			backupDir, free>>20, needed>>20)
	}
	return nil
}
