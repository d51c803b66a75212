package backup

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/portd/portd/internal/durable"
)

const (
	// timeLayout sorts by time, and has no colon, which scp and tar take for the end of a host's name.
	timeLayout = "20060102T150405Z"
	suffix     = ".backup"
)

// folder is the backups of one member of one cluster, in a directory that may hold other files
// too. It knows them by their names, which have the time when they were saved.
type folder struct {
	dir, prefix string
}

func newFolder(dir, clusterID, member string) folder {
	return folder{dir: dir, prefix: "portd-" + clusterID + "-" + member + "-"}
}

func (f folder) path(saved time.Time) string {
	return filepath.Join(f.dir, f.prefix+saved.UTC().Format(timeLayout)+suffix)
}

// partial is where a backup is until it has passed its check. The name is always the same, so
// that crashes leave one such file at most, which the next save removes.
func (f folder) partial() string { return filepath.Join(f.dir, "."+f.prefix+"partial") }

// list returns the times of the backups, oldest first.
func (f folder) list() (times []time.Time, _ error) {
	entries, err := os.ReadDir(f.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries { // which are sorted by name
		stamp := strings.TrimSuffix(strings.TrimPrefix(entry.Name(), f.prefix), suffix)
		saved, err := time.Parse(timeLayout, stamp)
		if err == nil && entry.Type().IsRegular() && entry.Name() == filepath.Base(f.path(saved)) {
			times = append(times, saved)
		}
	}
	return times, err
}

// newest returns the time of the last backup, or the zero time. It passes over backups from the
// future: after a clock was wrong, they would hold up all others.
func (f folder) newest(now time.Time) (newest time.Time, _ error) {
	times, err := f.list()
	for _, saved := range times {
		if !saved.After(now) {
			newest = saved
		}
	}
	return newest, err
}

// prepare creates the directory, and removes what a crash has left of a backup.
func (f folder) prepare() error {
	if err := os.MkdirAll(f.dir, 0o700); err != nil {
		return err
	}
	if err := os.Remove(f.partial()); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// add writes a backup, reads it back to check it, and only then gives it its name. If it fails,
// it leaves nothing.
func (f folder) add(saved time.Time, write func(io.Writer) error) error {
	file, err := os.OpenFile(f.partial(), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	err = errors.Join(writeChecked(file, write), file.Close())
	if err == nil {
		err = os.Rename(f.partial(), f.path(saved))
	}
	if err != nil {
		return errors.Join(err, os.Remove(f.partial()))
	}
	return durable.Sync(f.dir)
}

func writeChecked(file *os.File, write func(io.Writer) error) error {
	if err := write(file); err != nil {
		return err
	}
	if err := file.Sync(); err != nil {
		return err
	}
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return err
	}
	if _, err := Inspect(file); err != nil {
		return fmt.Errorf("the backup is no good: %w", err)
	}
	return nil
}

// prune removes the oldest backups until keep are left, counting the one that was just added.
// Later ones are from a clock that was wrong, and neither count nor go until their time.
func (f folder) prune(added time.Time, keep int) error {
	times, err := f.list()
	if err != nil {
		return err
	}
	others := slices.DeleteFunc(times, func(saved time.Time) bool { return !saved.Before(added) })
	for _, saved := range others[:max(0, len(others)-(keep-1))] {
		err = errors.Join(err, os.Remove(f.path(saved)))
	}
	return err
}
