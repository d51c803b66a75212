package backup

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/portd/portd/internal/core/bootstrap"
	"github.com/portd/portd/internal/core/datadir"
	"github.com/portd/portd/raftfsm"
	"github.com/portd/portd/shard"
)

// Restore creates a new cluster of one in an empty data directory. If shards is 0, the saved
// number is kept. It modifies b, which must not be used again. If it fails, it leaves nothing
// behind.
func (b *Backup) Restore(path string, shards int) error {
	// Start the serials at the time in microseconds. The old cluster granted far fewer than a
	// million leases a second, so all its serials are lower, even those granted after the
	// backup.
	lastSerial := uint64(time.Now().UnixMicro())
	states := make([]*raftfsm.FSM, cmp.Or(shards, len(b.shards)))
	for i := range states {
		var err error
		states[i], err = raftfsm.Rebuild(b.shards, func(node string) bool { return shard.Of(node, len(states)) == i }, lastSerial)
		if err != nil {
			return err
		}
	}

	_, err := os.Stat(path)
	isNew := errors.Is(err, fs.ErrNotExist)
	dir, err := datadir.Open(path)
	if err != nil {
		return err
	}
	if !dir.Empty() {
		return errors.Join(fmt.Errorf("%s has a member in it; restore to an empty directory", path), dir.Close())
	}
	err = errors.Join(bootstrap.Alone(dir, b.meta, states, b.layout.Replicas), dir.Close())
	if err != nil && isNew {
		err = errors.Join(err, os.RemoveAll(path))
	}
	return err
}
