// Package backup saves the state of a cluster to one file, and creates a new cluster from such
// a file. [Live] runs in a member. Reading, restoring and salvaging run in the snapshot
// commands, on files and stopped data directories.
//
// Nothing here holds a whole file in memory. Saving and checking take constant memory, and
// restoring and salvaging hold the state of one shard at a time.
package backup

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"io"
	"time"

	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/version"
	"github.com/portd/portd/raftfsm"
)

// A file is magic, its format (1 byte), its parts, and the SHA-256 of all that.
// A part is its length (8 bytes) and its bytes. The first is the manifest as
// JSON, the second a snapshot of the meta group, and the rest those of the shards.
const (
	magic  = "portd backup\n"
	format = 1
	// lengthSize is the size of a part's length.
	lengthSize = 8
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

// snapshot is that of one group, on its way into a file.
type snapshot struct {
	size int64
	// save writes exactly size bytes, or fails.
	save func(io.Writer) error
}

// snapshotOf saves the view once only to measure it, as a part's length comes before its bytes.
// A view never changes, so it gives the same bytes again.
func snapshotOf(view *raftfsm.View) snapshot {
	var size byteCounter
	_ = view.Save(&size) // counting does not fail
	return snapshot{size: int64(size), save: view.Save}
}

type byteCounter int64

func (c *byteCounter) Write(p []byte) (int, error) {
	*c += byteCounter(len(p))
	return len(p), nil
}

// head returns what a file has before its first snapshot.
func (m Manifest) head() []byte {
	described, _ := json.Marshal(m) // a present time cannot fail
	head := binary.BigEndian.AppendUint64(append([]byte(magic), format), uint64(len(described)))
	return append(head, described...)
}

// writeFile writes the file of the given groups. It asks for each snapshot when its turn has
// come. A file that fails half way lacks its checksum, so that it never passes for a whole one.
func writeFile(w io.Writer, manifest Manifest, groups []cluster.Group, open func(cluster.Group) (snapshot, error)) error {
	sum := sha256.New()
	summed := io.MultiWriter(w, sum)
	if _, err := summed.Write(manifest.head()); err != nil {
		return err
	}
	for _, group := range groups {
		part, err := open(group)
		if err != nil {
			return err
		}
		if err := binary.Write(summed, binary.BigEndian, part.size); err != nil {
			return err
		}
		if err := part.save(summed); err != nil {
			return err
		}
	}
	_, err := w.Write(sum.Sum(nil))
	return err
}
