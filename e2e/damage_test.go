package e2e

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"testing"
)

func TestLoweredShardCountStopsTheStart(t *testing.T) {
	m := serve(t)
	must(m.Allocate(nodeOn(3), "a", dynamic))(t)
	m.Stop()
	replaceInFile(t, filepath.Join(m.DataDir, "state", "member.json"), `"shards": 4`, `"shards": 2`)
	failsToStart(t, m, "is damaged")
}

// Bolt falls back to its older meta page, and so forgets the last commit.
func TestDamagedMetaPageStopsTheStart(t *testing.T) {
	m := serve(t, "--shards", "1")
	must(m.Allocate("n1", "a", dynamic))(t)
	m.Stop()

	const transactionAt, checksumAt = 64, 72
	path := filepath.Join(m.DataDir, "state", "shard-0", "raft.db")
	data := must(os.ReadFile(path))(t)
	newest := data
	if second := data[os.Getpagesize():]; binary.NativeEndian.Uint64(second[transactionAt:]) > binary.NativeEndian.Uint64(data[transactionAt:]) {
		newest = second
	}
	newest[checksumAt] ^= 1
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	failsToStart(t, m, path, "is damaged")
}
