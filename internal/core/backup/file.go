// Package backup saves the state of a cluster to one file, and creates a new cluster from such
// a file. [Live] runs in a member. Reading, restoring and salvaging run in the snapshot
// commands, on files and stopped data directories.
package backup

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/core/member"
	"github.com/portd/portd/internal/version"
	"github.com/portd/portd/raftfsm"
)

// A file is magic, its format (1 byte), its parts, and the SHA-256 of all that.
// A part is its length (8 bytes) and its bytes. The first is the manifest as
// JSON, the second a snapshot of the meta group, and the rest those of the shards.
const (
	magic  = "portd backup\n"
	format = 1
)

// Manifest says where a backup comes from.
type Manifest struct {
	SavedAt time.Time `json:"savedAt"`
	// Version is that of the portd that saved it.
	Version string `json:"version"`
	// Salvaged is true if it was read from stopped members, and so may hold
	// writes that were never answered.
	Salvaged bool `json:"salvaged"`
	// LostShards are saved as empty, as no survivor had them.
	LostShards []int `json:"lostShards,omitempty"`
}

func newManifest() Manifest {
	return Manifest{SavedAt: time.Now().UTC().Truncate(time.Second), Version: version.String()}
}

// encode returns the file of the given snapshots: the meta group's, then the shards'.
func encode(manifest Manifest, snapshots [][]byte) []byte {
	described, _ := json.Marshal(manifest) // a present time cannot fail
	file := append([]byte(magic), format)
	for _, part := range append([][]byte{described}, snapshots...) {
		file = append(binary.BigEndian.AppendUint64(file, uint64(len(part))), part...)
	}
	sum := sha256.Sum256(file)
	return append(file, sum[:]...)
}

func snapshotOf(view *raftfsm.View) []byte {
	var snapshot bytes.Buffer
	_ = view.Save(&snapshot) // memory does not fail
	return snapshot.Bytes()
}

// Backup is the content of a backup file that has passed all checks.
type Backup struct {
	manifest Manifest
	layout   member.Layout
	meta     *raftfsm.FSM
	shards   []*raftfsm.View
}

// Read parses a backup file, and checks its checksum and every snapshot in it.
func Read(r io.Reader) (*Backup, error) {
	parts, err := readParts(r)
	if err != nil {
		return nil, err
	}
	var b Backup
	if err := json.Unmarshal(parts[0], &b.manifest); err != nil {
		return nil, fmt.Errorf("its manifest is unreadable: %w", err)
	}
	for i, group := range cluster.Groups(len(parts) - 2) {
		state := new(raftfsm.FSM)
		if err := state.Restore(io.NopCloser(bytes.NewReader(parts[1+i]))); err != nil {
			return nil, fmt.Errorf("%s: %w", group, err)
		}
		if group == cluster.Meta {
			b.meta = state
		} else {
			b.shards = append(b.shards, state.View())
		}
	}
	b.layout, _ = member.LayoutIn(b.meta.View())
	if len(b.layout.Holders) != len(b.shards) {
		return nil, fmt.Errorf("it has %d shards of a cluster of %d", len(b.shards), len(b.layout.Holders))
	}
	return &b, member.CheckLevel(b.layout.FeatureLevel)
}

// readParts returns at least a manifest, the meta group and one shard.
func readParts(r io.Reader) ([][]byte, error) {
	file := make([]byte, len(magic))
	if _, err := io.ReadFull(r, file); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || err == nil && string(file) != magic {
		return nil, errors.New("it is not a portd backup")
	} else if err != nil {
		return nil, err
	}
	file, err := io.ReadAll(io.MultiReader(bytes.NewReader(file), r))
	if err != nil {
		return nil, err
	}
	end := len(file) - sha256.Size
	if end <= len(magic) || sha256.Sum256(file[:end]) != [sha256.Size]byte(file[end:]) {
		return nil, errors.New("it does not match its checksum: it is truncated or altered")
	}
	if stored := file[len(magic)]; stored != format {
		return nil, fmt.Errorf("format %d: %w", stored, raftfsm.ErrNewerFormat)
	}

	var parts [][]byte
	rest := file[len(magic)+1 : end]
	for len(rest) >= 8 && binary.BigEndian.Uint64(rest) <= uint64(len(rest)-8) {
		next := 8 + binary.BigEndian.Uint64(rest)
		parts, rest = append(parts, rest[8:next]), rest[next:]
	}
	if len(rest) > 0 || len(parts) < 3 {
		return nil, errors.New("its parts are malformed")
	}
	return parts, nil
}
