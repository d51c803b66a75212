package backup

import (
	"bytes"
	"crypto/sha256"
	"io"
	"log/slog"
	"slices"
	"testing"
	"testing/iotest"
	"time"

	"github.com/portd/portd/internal/core/member"
	"github.com/portd/portd/internal/portdtest"
	"github.com/portd/portd/raftfsm"
)

// snapshotsAt returns the groups of an empty cluster of two shards, at a feature level.
func snapshotsAt(level int) [][]byte {
	var meta raftfsm.FSM
	meta.Execute(time.Time{}, member.NewLayout([]member.Member{{ID: "a", SupportedLevel: level}}, 2, 3).Overwrite(meta.View()))
	empty := bytesOf(new(raftfsm.View))
	return [][]byte{bytesOf(meta.View()), empty, empty}
}

func bytesOf(view *raftfsm.View) []byte {
	var saved bytes.Buffer
	_ = view.Save(&saved) // memory does not fail
	return saved.Bytes()
}

func downloadOf(snapshots [][]byte) *Download {
	d := &Download{manifest: newManifest(), log: slog.New(slog.DiscardHandler)}
	for _, saved := range snapshots {
		d.sources = append(d.sources, source{size: int64(len(saved)), stream: io.NopCloser(bytes.NewReader(saved))})
	}
	return d
}

func encode(snapshots [][]byte) []byte {
	var file bytes.Buffer
	_ = downloadOf(snapshots).Save(&file) // memory does not fail
	return file.Bytes()
}

func read(file []byte) error { return portdtest.ErrorOf(Inspect(bytes.NewReader(file))) }

func TestEveryTruncationAndAlteredByteIsRefused(t *testing.T) {
	whole := encode(snapshotsAt(member.SupportedLevel))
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
		file := encode(groups)
		file = file[:len(file)-sha256.Size]
		file[at] = value
		sum := sha256.Sum256(file)
		return append(file, sum[:]...)
	}
	for reason, file := range map[string][]byte{
		"written by a newer portd":   withByte(len(magic), format+1),
		"its parts are malformed":    withByte(len(magic)+1, 0xff),
		"1 shards of a cluster of 2": encode(groups[:2]),
		"shard-1: ":                  encode([][]byte{groups[0], groups[1], []byte("no snapshot")}),
		"feature level":              encode(snapshotsAt(member.SupportedLevel + 1)),
	} {
		portdtest.Fails(t, read(file), nil, reason)
	}
}

func TestADownloadHasItsSizeUnlessALeaderStopsSending(t *testing.T) {
	groups := snapshotsAt(member.SupportedLevel)
	var file bytes.Buffer
	whole := downloadOf(groups)
	portdtest.NoError(t, whole.Save(&file))
	portdtest.Equal(t, "the size", int64(file.Len()), whole.Size())
	portdtest.NoError(t, portdtest.ErrorOf(Inspect(iotest.OneByteReader(&file))))

	broken := downloadOf(groups)
	broken.sources[2].stream = io.NopCloser(bytes.NewReader(groups[2][:len(groups[2])-1]))
	portdtest.Fails(t, broken.Save(&file), nil, "shard-1")
	portdtest.Fails(t, read(file.Bytes()), nil, "truncated or altered")
}

func TestAFailureToReadIsNotTakenForDamage(t *testing.T) {
	whole := encode(snapshotsAt(member.SupportedLevel))
	for i := range whole {
		failing := io.MultiReader(bytes.NewReader(whole[:i]), iotest.ErrReader(iotest.ErrTimeout))
		portdtest.Fails(t, portdtest.ErrorOf(Inspect(failing)), iotest.ErrTimeout)
	}
}
