package shard

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/hashicorp/raft"
)

const (
	snapshotsDir = "snapshots"
	// Raft writes a snapshot to a directory with this suffix, and then renames that.
	unfinishedSuffix = ".tmp"
)

// snapshotStore is Raft's, except that a snapshot which fails leaves no files.
// Raft would leave them on a full disk, where they do most harm.
type snapshotStore struct {
	*raft.FileSnapshotStore
	dir string
}

func (s snapshotStore) Create(version raft.SnapshotVersion, index, term uint64, group raft.Configuration, groupIndex uint64, transport raft.Transport) (raft.SnapshotSink, error) {
	sink, err := s.FileSnapshotStore.Create(version, index, term, group, groupIndex, transport)
	if err != nil {
		return nil, errors.Join(err, s.removeUnfinished(namePrefix(term, index)))
	}
	return snapshotSink{sink, s}, nil
}

func namePrefix(term, index uint64) string { return fmt.Sprintf("%d-%d-", term, index) }

// removeUnfinished removes the unfinished snapshots whose names start with prefix.
func (s snapshotStore) removeUnfinished(prefix string) error {
	entries, err := os.ReadDir(s.dir)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), prefix) && strings.HasSuffix(entry.Name(), unfinishedSuffix) {
			err = errors.Join(err, os.RemoveAll(filepath.Join(s.dir, entry.Name())))
		}
	}
	return err
}

type snapshotSink struct {
	raft.SnapshotSink
	store snapshotStore
}

func (s snapshotSink) Close() error  { return s.cleanUpAfter(s.SnapshotSink.Close()) }
func (s snapshotSink) Cancel() error { return s.cleanUpAfter(s.SnapshotSink.Cancel()) }

func (s snapshotSink) cleanUpAfter(err error) error {
	if err != nil {
		return errors.Join(err, s.store.removeUnfinished(s.ID()))
	}
	return nil
}

func (s snapshotStore) path(snapshot *raft.SnapshotMeta) string {
	return filepath.Join(s.dir, snapshot.ID)
}

// latest returns a zero description if there is none.
func (s snapshotStore) latest() (*raft.SnapshotMeta, error) {
	snapshots, err := s.List()
	if err != nil || len(snapshots) == 0 {
		return &raft.SnapshotMeta{}, err
	}
	return snapshots[0], nil
}

// latestSize returns the bytes of the latest snapshot, or 0 if it cannot tell.
func (s snapshotStore) latestSize() int64 {
	latest, _ := s.latest()
	return latest.Size
}

// check looks for damage to a snapshot's meta.json. That has no checksum, but
// says nearly everything twice: the term and index are in the name, the size is
// that of the state, the voters are also in Peers, and an address is an id.
func (s snapshotStore) check(snapshot *raft.SnapshotMeta) error {
	state, err := os.Stat(filepath.Join(s.path(snapshot), "state.bin"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	switch {
	case err != nil || state.Size() != snapshot.Size:
		return errors.New("its meta.json does not match its state.bin")
	case !strings.HasPrefix(snapshot.ID, namePrefix(snapshot.Term, snapshot.Index)):
		return errors.New("its meta.json does not match its name")
	case !hasSoundConfiguration(snapshot):
		return errors.New("the replicas in its meta.json have changed")
	}
	return s.checkKeys(snapshot)
}

// checkKeys finds a key of meta.json that has changed. Decoding skips such a key, and leaves its field zero.
func (s snapshotStore) checkKeys(snapshot *raft.SnapshotMeta) error {
	stored, readErr := os.ReadFile(filepath.Join(s.path(snapshot), "meta.json"))
	decoded, encodeErr := json.Marshal(snapshot)
	if err := errors.Join(readErr, encodeErr); err != nil {
		return err
	}
	// The file goes on with the checksum of state.bin.
	var compact bytes.Buffer
	if json.Compact(&compact, stored) != nil || !bytes.HasPrefix(compact.Bytes(), bytes.TrimSuffix(decoded, []byte("}"))) {
		return errors.New("its meta.json is not as it was written")
	}
	return nil
}

func hasSoundConfiguration(snapshot *raft.SnapshotMeta) bool {
	// With an index of zero, Raft takes the group to have no voters, and never calls an election.
	if snapshot.ConfigurationIndex == 0 || snapshot.ConfigurationIndex > snapshot.Index {
		return false
	}
	for _, server := range snapshot.Configuration.Servers {
		if server.ID == "" || string(server.ID) != string(server.Address) || server.Suffrage != raft.Voter && server.Suffrage != raft.Nonvoter {
			return false
		}
	}
	// Raft derives Peers only for a new snapshot, which also checks the version.
	derived := raft.NewInmemSnapshotStore()
	_, transport := raft.NewInmemTransport("") // only spells addresses
	if _, err := derived.Create(snapshot.Version, 0, 0, snapshot.Configuration, 0, transport); err != nil {
		return false
	}
	list, err := derived.List()
	return err == nil && bytes.Equal(list[0].Peers, snapshot.Peers)
}
