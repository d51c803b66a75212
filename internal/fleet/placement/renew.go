package placement

import (
	"context"

	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/fleet/scheduler"
	"github.com/portd/portd/raftfsm"
	"github.com/portd/portd/shard"
)

// A pending placement that moves has two leases for a moment, and a caller renews the old one.
// So that no such renewal is lost, the move renews the new lease last of all, and a caller's
// renewal counts only if it was over before that: see [binder.settledVersion].

// renew is Put for a placement that exists.
func (p *Placements) renew(ctx context.Context, present found) (outcome, error) {
	if lease := &present.lease.Lease; lease.TTL != 0 {
		if held, err := p.renewLease(ctx, present.Value.Lease); !held {
			return outcome{Overtaken: true}, err
		}
		if present.lease.Virtual && p.cluster.Supports(cluster.Level2) {
			version, err := p.settledVersion.Run(ctx, p.store.GroupOf(present.Name), present.Name)
			if err != nil || version != present.Version {
				return outcome{Overtaken: true}, err
			}
		}
		lease.ExpiresIn = lease.TTL
	}
	return outcome{Placement: show(present.Stored, *present.lease)}, nil
}

func (p *Placements) renewLease(ctx context.Context, lease scheduler.LeaseRef) (held bool, _ error) {
	results, err := p.cluster.Propose(ctx, p.cluster.ShardOf(lease.Node), &raftfsm.Renew{Node: lease.Node, IDs: []string{lease.ID}})
	return err == nil && results[0].Renewal().Renewed > 0, err
}

// settledVersion returns the version of a placement's record once no move is half done.
func (b *binder) settledVersion(ctx context.Context, replica *shard.Shard, name string) (uint64, error) {
	s := &b.shards[b.placements.store.GroupOf(name)]
	s.handling.Lock()
	s.handling.Unlock() //nolint:staticcheck // it is taken only to wait
	view, err := replica.Read(ctx)
	if err != nil {
		return 0, err
	}
	return kind.Get(view, name).Version, nil
}

// lookUp gives an update its present lease, if that and the leases on offer could be renewed.
// A placement whose lease ends must not come back to life on a new one.
func (b *binder) lookUp(ctx context.Context, u *update) error {
	p := b.placements
	present, err := p.resolve(ctx, u.Stored)
	if err != nil || present.lease == nil {
		return err
	}
	if present.lease.Lease.TTL != 0 {
		leases := []scheduler.LeaseRef{present.Value.Lease}
		for _, e := range u.events {
			if u.isMove(e) {
				leases = append(leases, e.Lease)
			}
		}
		for _, lease := range leases {
			if held, err := p.renewLease(ctx, lease); !held {
				return err
			}
		}
	}
	u.found = present
	return nil
}
