package cluster

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"github.com/portd/portd/internal/core/datadir"
	"github.com/portd/portd/internal/core/peer"
	"github.com/portd/portd/shard"
)

// openReplicas opens the replicas that the identity lists, and deletes the directories of the
// others. A replica is listed after its files are created and unlisted before they are deleted,
// so unlisted files are left over from a crash.

func (c *Cluster) openReplicas(identity datadir.Identity) error {
	var opening errgroup.Group
	for _, group := range c.groups {
		opening.Go(func() error {
			if id, held := identity.Replicas[group.String()]; held {
				return c.open(group, id)
			}
			return os.RemoveAll(c.dirOf(group))
		})
	}
	if err := opening.Wait(); err != nil {
		return errors.Join(err, c.Close())
	}
	return nil
}

func (c *Cluster) dirOf(group Group) string { return group.Dir(c.config.Dir.State()) }

func (c *Cluster) open(group Group, id string) error {
	replica, err := shard.Open(shard.Config{
		History:      c.openEventLog(group),
		OnLeaseEnded: c.endedLeaseCounter(group),
		Dir:          c.dirOf(group),
		Transport:    c.config.Port.RaftTransport(int(group), id),
		Logger:       c.config.Log.With("group", group.String()),
		WithNames:    c.withNames,
		Rules:        c.rules,
		Pacer:        c.pacer,
		OnLead:       c.learnLevel,
		OnCommit:     c.metrics.observeCommit,
		OnFailure: func(err error) {
			if errors.Is(err, shard.ErrStuck) {
				go c.reopen(group, id)
			} else {
				c.config.OnFailure(err)
			}
		},
	})
	c.slot(group).replica.Store(replica)
	return err
}

// openEventLog returns nil if no events are kept.
func (c *Cluster) openEventLog(group Group) shard.History {
	if c.config.Events == nil {
		return nil
	}
	log := c.config.Events.Open(group.String(), filepath.Join(c.dirOf(group), "history"))
	if log == nil {
		return nil
	}
	c.slot(group).events.Store(log)
	return log
}

func (c *Cluster) stop(group Group) error {
	log := c.slot(group).events.Swap(nil)
	if replica := c.slot(group).replica.Swap(nil); replica != nil {
		if err := replica.Close(); err != nil {
			return fmt.Errorf("stop %s: %w", group, err) // its disk may hang, so the log of events is left as a crash would leave it
		}
	}
	if log != nil {
		log.Close()
	}
	return nil
}

func (c *Cluster) reopen(group Group, id string) {
	c.config.Log.Warn("restarting a replica", "group", group.String(), "cause", shard.ErrStuck)
	err := c.manage(func() error {
		if c.Replica(group) == nil {
			return nil
		}
		if err := c.stop(group); err != nil {
			return err
		}
		return c.open(group, id)
	})
	if err != nil {
		c.config.OnFailure(err)
	}
}

// manage runs a change to the replicas, unless the cluster has closed.
func (c *Cluster) manage(change func() error) error {
	c.managing.Lock()
	defer c.managing.Unlock()
	if c.closed {
		return nil
	}
	return change()
}

// AddReplica starts an empty replica of a group, unless this member has one. The group's leader
// must then add it to the Raft configuration.
func (c *Cluster) AddReplica(group Group) error {
	return c.manage(func() error {
		if c.Replica(group) != nil {
			return nil
		}
		if err := shard.CreateEmpty(c.dirOf(group)); err != nil {
			return err
		}
		id := peer.NewReplicaID(c.config.Port.ID())
		if err := c.config.Dir.Update(func(i *datadir.Identity) { i.Replicas[group.String()] = id }); err != nil {
			return err
		}
		return c.open(group, id)
	})
}

// DropReplica deletes this member's replica of a group, which must have
// committed its removal.
func (c *Cluster) DropReplica(group Group) error {
	return c.manage(func() error {
		if err := c.stop(group); err != nil {
			return err
		}
		if err := c.config.Dir.Update(func(i *datadir.Identity) { delete(i.Replicas, group.String()) }); err != nil {
			return err
		}
		return os.RemoveAll(c.dirOf(group))
	})
}

// Close finishes the queued writes and stops the replicas.
func (c *Cluster) Close() error {
	return c.manage(func() error {
		c.closed = true
		var closing errgroup.Group
		for _, group := range c.groups {
			closing.Go(func() error { return c.stop(group) })
		}
		return closing.Wait()
	})
}
