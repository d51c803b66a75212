package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"

	"github.com/portd/portd/internal/core/bootstrap"
	"github.com/portd/portd/internal/core/datadir"
)

// Backup is a backup file that has passed all checks, and can be read again.
type Backup struct {
	contents
	file io.ReaderAt
	// spool is the copy of a file that could be read only once, or nil.
	spool *os.File
}

// Open checks a backup file that is to be restored to dataDir. The file must stay open until the
// Backup is closed. If it is a pipe, Open keeps a copy on the file system of dataDir: that one
// must have room for the state anyway, whereas the temporary directory is often in memory.
func Open(file *os.File, dataDir string) (*Backup, error) {
	var b Backup
	var input io.Reader = file
	start, err := file.Seek(0, io.SeekCurrent)
	if err == nil {
		b.file = io.NewSectionReader(file, start, math.MaxInt64)
	} else {
		if b.spool, err = namelessFile(nearestExisting(dataDir)); err != nil {
			return nil, fmt.Errorf("keep a copy of the backup: %w", err)
		}
		b.file, input = b.spool, io.TeeReader(file, b.spool)
	}
	if b.contents, err = check(input); err != nil {
		b.Close()
		return nil, err
	}
	return &b, nil
}

// namelessFile returns a file that goes away when it is closed, however the process ends.
func namelessFile(dir string) (*os.File, error) {
	file, err := os.CreateTemp(dir, ".portd-backup")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// Close drops the copy that Open may have made.
func (b *Backup) Close() {
	if b.spool != nil {
		_ = b.spool.Close() // its content is no longer wanted
	}
}

// Summary counts what the backup holds.
func (b *Backup) Summary() Summary { return b.summary }

// Restore creates a new cluster of one in an empty data directory, and can do so once. If shards
// is 0, the saved number is kept. If it fails, or ctx ends first, it leaves nothing behind.
func (b *Backup) Restore(ctx context.Context, path string, shards int) error {
	shards = cmp.Or(shards, len(b.shards))
	existing := nearestExisting(path)
	dir, err := datadir.Open(path)
	if err != nil {
		return err
	}
	if !dir.Empty() {
		return errors.Join(fmt.Errorf("%s has a member in it; restore to an empty directory", path), dir.Close())
	}
	rebuilder, err := b.newRebuilder(ctx, shards)
	if err == nil {
		err = bootstrap.Alone(dir, bootstrap.States{Meta: b.meta, Shard: rebuilder.shard}, shards, b.layout.Replicas)
	}
	if err != nil {
		err = errors.Join(err, dir.Erase(), removeUpTo(path, existing))
	}
	return errors.Join(err, dir.Close())
}

// nearestExisting returns path, or the closest directory above it that exists.
func nearestExisting(path string) string {
	for path = filepath.Clean(path); path != filepath.Dir(path); path = filepath.Dir(path) {
		if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	return path
}

// removeUpTo removes the empty directory path, and those above it that are below existing.
func removeUpTo(path, existing string) (err error) {
	for path = filepath.Clean(path); err == nil && path != existing; path = filepath.Dir(path) {
		err = os.Remove(path)
	}
	return err
}
