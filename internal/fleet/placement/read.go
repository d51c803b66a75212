package placement

import (
	"context"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/core/object"
	"github.com/portd/portd/internal/fleet/scheduler"
	"github.com/portd/portd/raftfsm"
)

// found is a record with its lease. Without one, the placement has ended.
type found struct {
	object.Stored[record]
	lease *raftfsm.Owned
}

func findLeases(view *raftfsm.View, refs []scheduler.LeaseRef) []*raftfsm.Owned {
	leases := make([]*raftfsm.Owned, len(refs))
	for i, ref := range refs {
		if owned, held := view.Owned(ref.Node, ref.ID); held && owned.Lease.Serial == ref.Serial {
			leases[i] = &owned
		}
	}
	return leases
}

// withLeases looks up the lease of each record, which must exist.
func (p *Placements) withLeases(ctx context.Context, records []object.Stored[record]) ([]found, error) {
	refs := make([]scheduler.LeaseRef, len(records))
	for i, stored := range records {
		refs[i] = stored.Value.Lease
	}
	leases, err := cluster.Scatter(ctx, refs, func(ref scheduler.LeaseRef) cluster.Group { return p.cluster.ShardOf(ref.Node) }, p.leases.Ask)
	if err != nil {
		return nil, err
	}
	all := make([]found, len(records))
	var missing []int
	var names []string
	for i, stored := range records {
		if all[i] = (found{stored, leases[i]}); leases[i] == nil {
			missing, names = append(missing, i), append(names, stored.Name)
		}
	}

	// A lease is also gone when its placement has moved since the record was read.
	again, err := p.store.GetMany(ctx, names)
	for i := 0; err == nil && i < len(missing); i++ {
		if f := &all[missing[i]]; again[i].Version != f.Version {
			*f, err = p.resolve(ctx, again[i])
		}
	}
	return all, err
}

func (p *Placements) resolve(ctx context.Context, stored object.Stored[record]) (found, error) {
	if !stored.Exists() {
		return found{Stored: stored}, nil
	}
	all, err := p.withLeases(ctx, []object.Stored[record]{stored})
	if err != nil {
		return found{}, err
	}
	return all[0], nil
}

func (p *Placements) find(ctx context.Context, name string) (found, error) {
	stored, err := p.store.Get(ctx, name)
	if err != nil {
		return found{}, err
	}
	return p.resolve(ctx, stored)
}

// Get returns a placement.
func (p *Placements) Get(ctx context.Context, name string) (api.Placement, error) {
	f, err := p.find(ctx, name)
	switch {
	case err != nil:
		return api.Placement{}, err
	case f.lease == nil:
		return api.Placement{}, api.Errorf(api.ErrNotFound, "there is no placement %q; if there was, its lease has ended", name)
	}
	return show(f.Stored, *f.lease), nil
}

// List returns a page of the placements.
func (p *Placements) List(ctx context.Context, page api.Page) (api.List[api.Placement], error) {
	stored, err := p.store.List(ctx, page)
	if err != nil {
		return api.List[api.Placement]{}, err
	}
	all, err := p.withLeases(ctx, stored.Items)
	list := api.List[api.Placement]{Version: stored.Version, Next: stored.Next}
	for _, f := range all {
		if f.lease != nil {
			list.Items = append(list.Items, show(f.Stored, *f.lease))
		}
	}
	return list, err
}
