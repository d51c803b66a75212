package placement

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/core/object"
	"github.com/portd/portd/raftfsm"
	"github.com/portd/portd/shard"
)

// inventory is the placements' records and leases on one shard, or on all.
type inventory struct {
	Records []object.Stored[record] `json:"records"`
	Leases  []raftfsm.Owned         `json:"leases"`
}

func takeInventory(ctx context.Context, replica *shard.Shard, _ struct{}) (inventory, error) {
	view, err := replica.Read(ctx)
	if err != nil {
		return inventory{}, err
	}
	return inventory{slices.Collect(kind.All(view)), slices.Collect(view.AllOwned(api.PlacementPrefix))}, nil
}

// sweep makes records and leases match one to one. After the fence nobody else
// adds either, so a lease without a record will never get one.
func (s *session) sweep(ctx context.Context) error {
	fetching, cancel := context.WithTimeout(ctx, SweepTimeout)
	defer cancel()
	parts, err := cluster.Gather(fetching, s.cluster.Shards(), s.inventory.Run, struct{}{})
	if err != nil {
		return err
	}
	var all inventory
	for _, part := range parts {
		all.Records, all.Leases = append(all.Records, part.Records...), append(all.Leases, part.Leases...)
	}

	m := reconcile(all)
	var steps []Step
	for _, f := range m.rewrite {
		steps = append(steps, s.put(f.Stored))
	}
	for _, stored := range m.remove {
		steps = append(steps, removal(stored))
	}
	for _, lease := range m.free {
		steps = append(steps, lease.Freeing())
	}
	if _, err := s.Commit(ctx, steps); err != nil {
		return err
	}
	if len(m.rewrite) > 0 {
		return s.sweep(ctx) // for the versions of what it wrote
	}
	for _, f := range m.pending {
		s.pending[f.Name] = f
	}
	return nil
}

// mending is what a sweep has to do, and what it has found.
type mending struct {
	rewrite []found
	remove  []object.Stored[record]
	free    []LeaseRef
	pending []found
}

// reconcile decides a sweep. A lease that no record points to was never
// answered, or has been moved from, and is freed. But the shards of a backup
// are saved at different instants, so a restored one may be in use: it wins.
func reconcile(all inventory) (m mending) {
	placements := map[string]*found{}
	for _, stored := range all.Records {
		placements[stored.Name] = &found{Stored: stored}
	}
	var strays []raftfsm.Owned
	for _, owned := range all.Leases {
		if f := placements[nameOf(owned.Lease.ID)]; f != nil && f.Value.Lease == RefOf(owned.Lease) {
			f.lease = &owned
		} else {
			strays = append(strays, owned)
		}
	}

	// Real before virtual, and the newest first.
	slices.SortStableFunc(strays, func(a, b raftfsm.Owned) int { return b.Lease.CreatedAt.Compare(a.Lease.CreatedAt) })
	for _, owned := range slices.Concat(whereVirtual(strays, false), whereVirtual(strays, true)) {
		name := nameOf(owned.Lease.ID)
		f := cmp.Or(placements[name], &found{Stored: object.Stored[record]{Name: name}})
		switch {
		case owned.Restored && (f.lease == nil || f.lease.Virtual && !owned.Virtual):
			if f.lease != nil {
				m.free = append(m.free, f.Value.Lease)
			}
			f.Value, f.lease, placements[name] = mend(name, owned), &owned, f
			m.rewrite = append(m.rewrite, *f)
		case !owned.Restored || owned.Virtual:
			m.free = append(m.free, RefOf(owned.Lease))
		}
	}

	for _, stored := range all.Records {
		if f := placements[stored.Name]; f.lease == nil {
			m.remove = append(m.remove, stored)
		} else if f.lease.Virtual {
			m.pending = append(m.pending, *f)
		}
	}
	return m
}

func whereVirtual(leases []raftfsm.Owned, virtual bool) []raftfsm.Owned {
	return slices.DeleteFunc(slices.Clone(leases), func(owned raftfsm.Owned) bool { return owned.Virtual != virtual })
}

func nameOf(leaseID string) string { return strings.TrimPrefix(leaseID, api.PlacementPrefix) }

// mend returns the record of a restored lease.
func mend(name string, owned raftfsm.Owned) record {
	lease := owned.Lease
	return record{
		Request: api.Placement{
			Name: name, Ports: api.Unresolve(lease.Ports), Labels: lease.Labels, TTL: lease.TTL,
			NodeSelector: owned.Selector, Scheduling: api.Packed, Overflow: owned.Virtual,
		},
		Lease: RefOf(lease), Created: lease.CreatedAt, Mended: true,
	}
}

// dropEnded removes the records of leases that have ended.
func (s *session) dropEnded(ctx context.Context, ended []LeaseRef) error {
	names := make([]string, len(ended))
	for i, lease := range ended {
		names[i] = nameOf(lease.ID)
	}
	records, err := s.records(ctx, names)
	if err != nil {
		return err
	}
	var removals []Step
	for i, lease := range ended {
		if records[i].Value.Lease == lease {
			removals = append(removals, removal(records[i]))
		}
		if s.pending[names[i]].Value.Lease == lease {
			delete(s.pending, names[i])
		}
	}
	_, err = s.Commit(ctx, removals)
	return err
}
