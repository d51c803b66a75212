// Package durable changes files so that a crash leaves the old state or the new, and a change
// that has returned survives a power cut. It runs in members, commands and balancers.
package durable

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
)

// WriteFile replaces the file at path.
func WriteFile(path string, data []byte) error {
	file, err := Replace(path)
	if err != nil {
		return err
	}
	defer file.Discard()
	if _, err := file.Write(data); err != nil {
		return err
	}
	return file.Commit()
}

// Replacement is the next content of a file. Until Commit it is a temporary file beside that one.
type Replacement struct {
	pending *renameio.PendingFile
	dir     string
}

// Replace starts to replace the file at path, which keeps its permissions. A new file is
// private. The caller must call Discard in the end.
func Replace(path string) (*Replacement, error) {
	dir := filepath.Dir(path)
	pending, err := renameio.NewPendingFile(path, renameio.WithTempDir(dir), renameio.WithPermissions(0o600), renameio.WithExistingPermissions())
	if err != nil {
		return nil, err
	}
	return &Replacement{pending: pending, dir: dir}, nil
}

func (r *Replacement) Write(data []byte) (int, error) { return r.pending.Write(data) }

// Commit puts what was written in the file's place.
func (r *Replacement) Commit() error {
	if err := r.pending.CloseAtomicallyReplace(); err != nil {
		return err
	}
	return Sync(r.dir)
}

// Discard removes the temporary file. After a successful Commit it does nothing.
func (r *Replacement) Discard() {
	_ = r.pending.Cleanup() // the failure that led here is the one to report
}

// RenameDir moves a directory, whose files have been synced, into place.
func RenameDir(from, to string) error {
	if err := Sync(from); err != nil {
		return err
	}
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return Sync(filepath.Dir(to))
}

// Sync makes a file's data durable, or the names in a directory.
func Sync(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
