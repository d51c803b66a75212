// Package datadir owns the layout of a member's data directory:
//
//	lock                 held by the process that uses the directory
//	state/member.json    who this member is, and the directory's format
//	state/meta/          a replica of the meta group
//	state/shard-N/       a replica of shard N
//
// state appears in one rename, so a directory is empty or whole.
package datadir

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"github.com/portd/portd/internal/durable"
)

// format is the version of the layout and of member.json.
const format = 1

const identityFile = "member.json"

// Identity is what a member must know before its Raft groups can start.
type Identity struct {
	// ID is the member's id in every Raft group. It is random and lives with
	// the data, because a member that lost its data must not vote as before.
	ID     string `json:"id"`
	Shards int    `json:"shards"`
}

type storedIdentity struct {
	Format int `json:"format"`
	Identity
	// Checksum is the CRC-32 of the file's compact JSON without it. With a wrong
	// number of shards, say, nodes would hash away from their leases.
	Checksum uint32 `json:"checksum,omitzero"`
}

func (s storedIdentity) sum() uint32 {
	s.Checksum = 0
	data, _ := json.Marshal(s) // strings and numbers cannot fail
	return crc32.ChecksumIEEE(data)
}

// Dir is a data directory that this process has locked.
type Dir struct {
	path string
	lock *flock.Flock
}

// Lock creates the directory if need be, and fails at once if it is in use.
func Lock(path string) (*Dir, error) {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, fmt.Errorf("create the data directory: %w", err)
	}
	lock := flock.New(filepath.Join(path, "lock"))
	locked, err := lock.TryLock()
	if err != nil {
		return nil, fmt.Errorf("lock the data directory: %w", err)
	}
	if !locked {
		return nil, fmt.Errorf("the data directory %s is in use by another process; stop that one, or choose another --data-dir", path)
	}
	return &Dir{path: path, lock: lock}, nil
}

// Unlock lets another process use the directory.
func (d *Dir) Unlock() error { return d.lock.Unlock() }

// State returns the directory that holds one directory for each replica.
func (d *Dir) State() string { return filepath.Join(d.path, "state") }

// Empty reports whether the directory has no member in it yet.
func (d *Dir) Empty() bool {
	_, err := os.Stat(d.State())
	return errors.Is(err, fs.ErrNotExist)
}

// Create puts a member in an empty directory. fill makes its replicas in the
// directory that it is given.
func (d *Dir) Create(identity Identity, fill func(state string) error) error {
	staging := d.State() + ".new"
	if err := os.RemoveAll(staging); err != nil {
		return err
	}
	if err := os.Mkdir(staging, 0o700); err != nil {
		return err
	}
	if err := errors.Join(fill(staging), writeIdentity(staging, identity)); err != nil {
		return errors.Join(err, os.RemoveAll(staging))
	}
	if err := durable.RenameDir(staging, d.State()); err != nil {
		return err
	}
	return durable.SyncDir(filepath.Join(d.path, ".."))
}

func writeIdentity(state string, identity Identity) error {
	stored := storedIdentity{Format: format, Identity: identity}
	stored.Checksum = stored.sum()
	data, err := json.MarshalIndent(stored, "", "  ")
	if err != nil {
		return err
	}
	return durable.WriteFile(filepath.Join(state, identityFile), append(data, '\n'))
}

// Identity reads who the directory's member is.
func (d *Dir) Identity() (Identity, error) {
	path := filepath.Join(d.State(), identityFile)
	data, err := os.ReadFile(path)
	if err != nil {
		return Identity{}, err
	}
	var stored storedIdentity
	err = json.Unmarshal(data, &stored)
	switch {
	case stored.Format > format:
		return Identity{}, fmt.Errorf("%s has format %d, which a newer portd wrote; this one reads up to %d, so upgrade it", d.path, stored.Format, format)
	case err != nil:
		return Identity{}, fmt.Errorf("%s is damaged: %w", path, err)
	case stored.Checksum != stored.sum():
		return Identity{}, fmt.Errorf("%s is damaged: it does not match its checksum, and must not be edited", path)
	}
	return stored.Identity, nil
}
