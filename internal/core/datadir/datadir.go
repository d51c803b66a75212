// Package datadir locks, reads and writes a member's data directory. It runs in a member, and
// in the commands that restore and salvage. The layout is:
//
//	lock                 held by the process that uses the directory
//	candidate            the id of a member that has no cluster yet
//	state/member.json    who this member is, and the directory's format
//	state/meta/          a replica of the meta group
//	state/shard-N/       a replica of shard N
//	state/*/owner        which replica that directory holds
//
// The state directory is created by one rename, so a crash leaves it absent or complete.
package datadir

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/gofrs/flock"

	"github.com/portd/portd/internal/durable"
)

// Dir is a data directory that this process has locked. It is safe for concurrent use.
type Dir struct {
	path string
	lock *flock.Flock
	// absent has those of this package's paths that did not exist before Open.
	absent []string

	mu       sync.Mutex
	identity *Identity // nil while the directory is empty
	// unlabelled has the groups whose directories had no owner file.
	unlabelled []string
}

// Open locks a directory, which it creates if need be. It fails at once if the
// directory is in use.
func Open(path string) (*Dir, error) {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, fmt.Errorf("create the data directory: %w", err)
	}
	d := &Dir{path: path, lock: flock.New(filepath.Join(path, "lock"))}
	for _, own := range []string{d.State(), d.staging(), d.candidate(), d.lock.Path()} {
		if _, err := os.Lstat(own); errors.Is(err, fs.ErrNotExist) {
			d.absent = append(d.absent, own)
		}
	}
	locked, err := d.lock.TryLock()
	if err != nil {
		return nil, fmt.Errorf("lock the data directory: %w", err)
	}
	if !locked {
		return nil, fmt.Errorf("the data directory %s is in use by another process; stop that one, or choose another --data-dir", path)
	}
	if _, err := os.Stat(d.State()); errors.Is(err, fs.ErrNotExist) {
		return d, nil
	}
	if err = d.readIdentity(); err == nil {
		err = errors.Join(d.checkOwners(), d.dropCandidate()) // a crash may have left the candidate
	}
	if err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

// Close lets another process use the directory.
func (d *Dir) Close() error { return d.lock.Unlock() }

// Erase removes what Open and later calls have added to the directory, and nothing else. Only Close may follow.
func (d *Dir) Erase() (err error) {
	for _, own := range d.absent {
		err = errors.Join(err, os.RemoveAll(own))
	}
	return err
}

// Path returns the directory's path, as it was given.
func (d *Dir) Path() string { return d.path }

// State returns the directory that holds one directory for each replica.
func (d *Dir) State() string { return filepath.Join(d.path, "state") }

// Empty reports whether the directory has no member in it yet.
func (d *Dir) Empty() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.identity == nil
}

func (d *Dir) staging() string { return d.State() + ".new" }

func (d *Dir) candidate() string { return filepath.Join(d.path, "candidate") }

func (d *Dir) dropCandidate() error { return os.RemoveAll(d.candidate()) }

// MemberID returns the id of the directory's member. In an empty directory it makes an id and
// keeps it across restarts, because other members may already have counted that id among a
// cluster's initial members.
func (d *Dir) MemberID() (string, error) {
	if !d.Empty() {
		return d.Identity().ID, nil
	}
	if id, err := os.ReadFile(d.candidate()); !errors.Is(err, fs.ErrNotExist) {
		return string(id), err
	}
	id := rand.Text()[:16]
	return id, durable.WriteFile(d.candidate(), []byte(id))
}

// Create puts a member in an empty directory. fill makes its replicas in the
// directory that it is given.
func (d *Dir) Create(identity Identity, fill func(state string) error) error {
	staging := d.staging()
	if err := os.RemoveAll(staging); err != nil {
		return err
	}
	if err := os.Mkdir(staging, 0o700); err != nil {
		return err
	}
	err := fill(staging)
	if err == nil {
		err = errors.Join(identity.writeOwners(staging, Identity{}), writeIdentity(staging, identity))
	}
	if err != nil {
		return errors.Join(err, os.RemoveAll(staging))
	}
	if err := durable.RenameDir(staging, d.State()); err != nil {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.identity = &identity
	return errors.Join(d.dropCandidate(), durable.Sync(d.path), durable.Sync(filepath.Join(d.path, "..")))
}
