package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/core/datadir"
	"github.com/portd/portd/internal/core/member"
	"github.com/portd/portd/raftfsm"
	"github.com/portd/portd/shard"
)

// Salvage writes a backup file made from the data directories of stopped
// members, taking each group from the one that has most of its log. A shard
// that none has is an error, or with allowLost is saved as empty.
func Salvage(ctx context.Context, w io.Writer, paths []string, allowLost bool) (err error) {
	var dirs []*datadir.Dir
	for _, path := range paths {
		dir, openErr := openSurvivor(path)
		if openErr != nil {
			return openErr
		}
		defer func() { err = errors.Join(err, dir.Close()) }()
		dirs = append(dirs, dir)
		if dir.Identity().Cluster != dirs[0].Identity().Cluster {
			return fmt.Errorf("%s and %s belong to different clusters", paths[0], path)
		}
		if err := member.CheckUnlabelled(dir); err != nil {
			return err
		}
	}

	// The manifest comes first and names the lost shards. So each replica is read once to choose,
	// and the chosen one again to save it, which keeps only one state in memory.
	manifest := newManifest()
	manifest.Salvaged = true
	groups := cluster.Groups(dirs[0].Identity().Shards)
	chosen := map[cluster.Group]string{}
	for _, group := range groups {
		best, err := bestReplica(ctx, dirs, group)
		switch {
		case err != nil:
			return err
		case best != "":
			chosen[group] = best
		case group == cluster.Meta:
			return errors.New("none of the directories has the meta group; add that of another member")
		case !allowLost:
			return fmt.Errorf("none of the directories has %s; add that of a member which held it, or give up its leases with --allow-lost-shards", group)
		default:
			manifest.LostShards = append(manifest.LostShards, int(group))
		}
	}
	return writeFile(w, manifest, groups, func(group cluster.Group) (snapshot, error) {
		if chosen[group] == "" {
			return snapshotOf(new(raftfsm.View)), nil
		}
		found, err := readReplica(ctx, chosen[group])
		if err != nil {
			return snapshot{}, err
		}
		return snapshotOf(found.State), nil
	})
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

// bestReplica returns the directory of the replica that has most of a group's log, or "".
func bestReplica(ctx context.Context, dirs []*datadir.Dir, group cluster.Group) (best string, _ error) {
	var term, index uint64
	for _, dir := range dirs {
		if _, held := dir.Identity().Replicas[group.String()]; !held {
			continue
		}
		path := group.Dir(dir.State())
		found, err := readReplica(ctx, path)
		if err != nil {
			return "", err
		}
		if cmp.Or(cmp.Compare(found.Term, term), cmp.Compare(found.Index, index)) > 0 {
			best, term, index = path, found.Term, found.Index
		}
	}
	return best, nil
}

func readReplica(ctx context.Context, path string) (shard.Salvaged, error) {
	if err := betweenShards(ctx); err != nil {
		return shard.Salvaged{}, err
	}
	return shard.Salvage(path)
}
