package datadir_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/portd/portd/internal/core/datadir"
	"github.com/portd/portd/internal/portdtest"
)

func open(t *testing.T, path string) *datadir.Dir {
	t.Helper()
	dir := portdtest.Must(datadir.Open(path))(t)
	t.Cleanup(func() { portdtest.NoError(t, dir.Close()) })
	return dir
}

func reopen(t *testing.T, dir *datadir.Dir) *datadir.Dir {
	t.Helper()
	portdtest.NoError(t, dir.Close())
	return open(t, dir.Path())
}

func nothing(string) error { return nil }

// The other initial members may have counted it already; but once wiped, it has forgotten its votes.
func TestMemberKeepsItsIDUntilItsStateIsLost(t *testing.T) {
	dir := open(t, t.TempDir())
	id := portdtest.Must(dir.MemberID())(t)
	dir = reopen(t, dir)
	portdtest.Equal(t, "the id of the candidate", portdtest.Must(dir.MemberID())(t), id)

	portdtest.NoError(t, dir.Create(datadir.Identity{ID: id}, nothing))
	portdtest.NoError(t, os.RemoveAll(dir.State()))
	if portdtest.Must(reopen(t, dir).MemberID())(t) == id {
		t.Error("the id has outlived the state")
	}
}

func TestFailedCreateLeavesTheDirectoryEmpty(t *testing.T) {
	dir, full := open(t, t.TempDir()), errors.New("the disk is full")
	portdtest.Fails(t, dir.Create(datadir.Identity{ID: "a"}, func(state string) error {
		return errors.Join(os.Mkdir(filepath.Join(state, "meta"), 0o700), full)
	}), full)
	portdtest.Equal(t, "empty", reopen(t, dir).Empty(), true)
	portdtest.Equal(t, "the files", portdtest.Must(filepath.Glob(dir.State()+"*"))(t), nil)
}

func TestOnlyUpdateChangesTheIdentity(t *testing.T) {
	dir := open(t, t.TempDir())
	portdtest.NoError(t, dir.Create(datadir.Identity{ID: "a", Replicas: map[string]string{}}, nothing))
	dir.Identity().Replicas["shard-0"] = "on a copy"
	portdtest.NoError(t, os.Mkdir(filepath.Join(dir.State(), "meta"), 0o700))
	portdtest.NoError(t, dir.Update(func(i *datadir.Identity) { i.Replicas["meta"] = "a/1" }))
	portdtest.Equal(t, "the replicas", reopen(t, dir).Identity().Replicas, map[string]string{"meta": "a/1"})
}
