package shard

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/portd/portd/internal/portdtest"
	"github.com/portd/portd/raftfsm"
)

func newStore(t *testing.T) *store {
	dir := filepath.Join(t.TempDir(), "shard")
	portdtest.NoError(t, Create(dir, new(raftfsm.FSM), "a", "b/2"))
	s := portdtest.Must(openStore(dir, hclog.NewNullLogger()))(t)
	t.Cleanup(func() { _ = s.Close() }) // a test may have closed it
	return s
}

func TestAFlippedBitOfMetaJSONIsDamage(t *testing.T) {
	s := newStore(t)
	want := portdtest.Must(s.snapshots.latest())(t)
	path := filepath.Join(s.snapshots.path(want), "meta.json")
	intact := portdtest.Must(os.ReadFile(path))(t)
	portdtest.NoError(t, s.check())
	checksumAt := bytes.Index(intact, []byte(`"CRC"`)) // which is checked when the state is read
	for bit := range 8 * checksumAt {
		flipped := bytes.Clone(intact)
		flipped[bit/8] ^= 1 << (bit % 8)
		portdtest.NoError(t, os.WriteFile(path, flipped, 0o600))
		if s.check() == nil {
			t.Errorf("this passed for intact: %s", flipped)
		}
	}
}

func TestUnfinishedSnapshotsAreRemoved(t *testing.T) {
	s := newStore(t)
	_, transport := raft.NewInmemTransport("")
	begin := func(index uint64) raft.SnapshotSink {
		return portdtest.Must(s.snapshots.Create(raft.SnapshotVersionMax, index, 1, raft.Configuration{}, 1, transport))(t)
	}
	unfinished := func() int { return len(portdtest.Must(filepath.Glob(filepath.Join(s.snapshots.dir, "*.tmp")))(t)) }

	begin(7) // as if the process died during it
	failing := begin(8)
	portdtest.NoError(t, os.WriteFile(filepath.Join(s.snapshots.dir, failing.ID()), nil, 0o600)) // in the way of its rename
	portdtest.Fails(t, failing.Close(), nil)
	portdtest.Equal(t, "the unfinished snapshots after a failure", unfinished(), 1)

	portdtest.NoError(t, s.Close())
	portdtest.NoError(t, portdtest.Must(openStore(s.dir, hclog.NewNullLogger()))(t).Close())
	portdtest.Equal(t, "the unfinished snapshots after a start", unfinished(), 0)
}

func TestRaftsMessagesAreFormattedAndNamed(t *testing.T) {
	var log strings.Builder
	logger := newRaftLogger(slog.New(slog.NewTextHandler(&log, nil)), strings.NewReplacer("ID7", "b").Replace)
	logger.Error("failed", "received", hclog.Fmt("%d / %d", 3, 4), "peer", raft.Server{ID: "ID7", Address: "ID7"}, "to", raft.ServerID("ID7"))
	portdtest.Contains(t, log.String(), `received="3 / 4" peer=b to=b`)
}
