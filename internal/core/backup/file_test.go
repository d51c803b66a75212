package backup

import (
	"bytes"
	"crypto/sha256"
	"slices"
	"testing"
	"time"

	"github.com/portd/portd/internal/core/member"
	"github.com/portd/portd/internal/portdtest"
	"github.com/portd/portd/raftfsm"
)

// snapshotsAt returns the groups of an empty cluster of two shards, at a feature level.
func snapshotsAt(level int) [][]byte {
	var meta raftfsm.FSM
	meta.Execute(time.Time{}, member.NewLayout([]member.Member{{ID: "a", SupportedLevel: level}}, 2, 3).Overwrite(meta.View()))
	empty := snapshotOf(new(raftfsm.View))
	return [][]byte{snapshotOf(meta.View()), empty, empty}
}

func read(file []byte) error { return portdtest.ErrorOf(Read(bytes.NewReader(file))) }

func TestEveryTruncationAndAlteredByteIsRefused(t *testing.T) {
	whole := encode(newManifest(), snapshotsAt(member.SupportedLevel))
	portdtest.NoError(t, read(whole))
	for i := range whole {
		altered := slices.Clone(whole)
		altered[i] ^= 1
		if read(whole[:i]) == nil || read(altered) == nil {
			t.Errorf("damage at byte %d is accepted", i)
		}
	}
	portdtest.Fails(t, read(append(whole, 0)), nil, "truncated or altered")
}

func TestGoodChecksumDoesNotVouchForTheContent(t *testing.T) {
	groups := snapshotsAt(member.SupportedLevel)
	withByte := func(at int, value byte) []byte {
		file := encode(newManifest(), groups)
		file = file[:len(file)-sha256.Size]
		file[at] = value
		sum := sha256.Sum256(file)
		return append(file, sum[:]...)
	}
	for reason, file := range map[string][]byte{
		"written by a newer portd":   withByte(len(magic), format+1),
		"its parts are malformed":    withByte(len(magic)+1, 0xff),
		"1 shards of a cluster of 2": encode(newManifest(), groups[:2]),
		"shard-1: ":                  encode(newManifest(), [][]byte{groups[0], groups[1], []byte("no snapshot")}),
		"feature level":              encode(newManifest(), snapshotsAt(member.SupportedLevel+1)),
	} {
		portdtest.Fails(t, read(file), nil, reason)
	}
}
