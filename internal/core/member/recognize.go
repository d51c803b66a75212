package member

import (
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/raft"
	"golang.org/x/sync/errgroup"

	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/core/datadir"
	"github.com/portd/portd/internal/core/peer"
	"github.com/portd/portd/shard"
)

// CheckUnlabelled reads each replica whose directory has no label, and refuses
// one whose content is that of another group or cluster. It changes nothing.
func CheckUnlabelled(dir *datadir.Dir) error {
	identity := dir.Identity()
	var checking errgroup.Group
	for _, group := range cluster.Groups(identity.Shards) {
		if !slices.Contains(dir.Unlabelled(), group.String()) {
			continue
		}
		checking.Go(func() error {
			path := group.Dir(dir.State())
			found, err := shard.Salvage(path)
			if err != nil {
				return err
			}
			if evidence := recognize(identity, group, found); evidence != nil {
				return datadir.Misplaced(path, evidence)
			}
			return nil
		})
	}
	return checking.Wait()
}

// recognize returns why a replica is not one of this member's group, or nil.
func recognize(identity datadir.Identity, group cluster.Group, found shard.Salvaged) error {
	isOurs := func(replica raft.ServerID) bool {
		_, known := identity.Peers[peer.MemberOf(replica)]
		return known || peer.MemberOf(replica) == identity.ID
	}
	if len(found.Replicas) > 0 && !slices.ContainsFunc(found.Replicas, isOurs) {
		return errors.New("none of its replicas is on a member of this cluster")
	}
	_, isMeta := LayoutIn(found.State)
	switch {
	case isMeta && group != cluster.Meta:
		return errors.New("it holds the meta group")
	case isMeta:
		return nil
	}
	for key := range found.State.Keys() {
		if home := cluster.Group(shard.Of(key, identity.Shards)); home != group {
			return fmt.Errorf("it holds %s, which belongs in %s", key, home)
		}
	}
	return nil
}
