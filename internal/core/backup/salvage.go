package backup

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/core/datadir"
	"github.com/portd/portd/internal/core/member"
	"github.com/portd/portd/raftfsm"
	"github.com/portd/portd/shard"
)

// Salvage returns a backup file made from the data directories of stopped
// members, taking each group from the one that has most of its log. A shard
// that none has is an error, or with allowLost is saved as empty.
func Salvage(paths []string, allowLost bool) (file []byte, err error) {
	var dirs []*datadir.Dir
	for _, path := range paths {
		dir, openErr := openSurvivor(path)
		if openErr != nil {
			return nil, openErr
		}
		defer func() { err = errors.Join(err, dir.Close()) }()
		dirs = append(dirs, dir)
		if dir.Identity().Cluster != dirs[0].Identity().Cluster {
			return nil, fmt.Errorf("%s and %s belong to different clusters", paths[0], path)
		}
		if err := member.CheckUnlabelled(dir); err != nil {
			return nil, err
		}
	}

	manifest := newManifest()
	manifest.Salvaged = true
	var snapshots [][]byte
	for _, group := range cluster.Groups(dirs[0].Identity().Shards) {
		best, err := bestReplica(dirs, group)
		switch {
		case err != nil:
			return nil, err
		case best.Index > 0:
		case group == cluster.Meta:
			return nil, errors.New("none of the directories has the meta group; add that of another member")
		case !allowLost:
			return nil, fmt.Errorf("none of the directories has %s; add that of a member which held it, or give up its leases with --allow-lost-shards", group)
		default:
			manifest.LostShards, best.State = append(manifest.LostShards, int(group)), new(raftfsm.View)
		}
		snapshots = append(snapshots, snapshotOf(best.State))
	}
	return encode(manifest, snapshots), nil
}

func openSurvivor(path string) (*datadir.Dir, error) {
	if _, err := os.Stat(path); err != nil {
		return nil, err // rather than create it
	}
	dir, err := datadir.Open(path)
	if err == nil && dir.Empty() {
		return nil, errors.Join(fmt.Errorf("%s is not the data directory of a member", path), dir.Close())
	}
	return dir, err
}

func bestReplica(dirs []*datadir.Dir, group cluster.Group) (best shard.Salvaged, _ error) {
	for _, dir := range dirs {
		if _, held := dir.Identity().Replicas[group.String()]; !held {
			continue
		}
		found, err := shard.Salvage(group.Dir(dir.State()))
		if err != nil {
			return best, err
		}
		if cmp.Or(cmp.Compare(found.Term, best.Term), cmp.Compare(found.Index, best.Index)) > 0 {
			best = found
		}
	}
	return best, nil
}
