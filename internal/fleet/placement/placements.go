// Package placement grants leases whose node portd chooses.
//
// A placement is a record on the shard of its name, which points to a lease on
// the shard of its node. It exists while both do. Any member reads, renews and
// deletes one. The leader of the record's shard creates and moves it, with the
// leases that the scheduler grants: see binder.go.
package placement

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"github.com/google/uuid"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/core/object"
	"github.com/portd/portd/internal/core/team"
	"github.com/portd/portd/internal/fleet/scheduler"
	"github.com/portd/portd/raftfsm"
	"github.com/portd/portd/raftfsm/event"
)

const kind object.Kind[record] = "placement"

// record is what is stored of a placement.
type record struct {
	// Request is normalized.
	Request api.Placement      `json:"request"`
	Lease   scheduler.LeaseRef `json:"lease"`
	// Granted has the lease's ports, and Pending says that its node is virtual. They are for the event of its removal.
	Granted []api.Port `json:"granted,omitempty"`
	Pending bool       `json:"pending,omitzero"`
	// Created orders the pending, and tells a placement from a later one of its name.
	Created time.Time `json:"created"`
	// Recovered says that Request was pieced together from a restored lease, which
	// does not tell how its node was chosen.
	Recovered bool `json:"mended,omitzero"`
}

// uid is derived, so that a record of any version has one.
func (r record) uid() string {
	return uuid.NewSHA1(uuid.Nil, fmt.Appendf(nil, "%s %d", r.Request.Name, r.Created.UnixNano())).String()
}

// answers reports whether a normalized request is the one that made the placement.
func (r record) answers(request api.Placement) bool {
	stored := r.Request
	if r.Recovered {
		stored.NodeSelector, stored.Scheduling, stored.Overflow = request.NodeSelector, request.Scheduling, request.Overflow
	}
	// An answer that is put back has dns-tcp and dns-udp joined, even if they were asked for singly.
	stored.Ports, request.Ports = api.Unresolve(stored.Ports), api.Unresolve(request.Ports)
	return canonical(stored) == canonical(request)
}

// canonical returns a string that is the same for equal values, empty maps and nil alike.
func canonical(value api.Placement) string {
	encoded, _ := json.Marshal(value) // strings and numbers cannot fail
	return string(encoded)
}

func show(stored object.Stored[record], owned raftfsm.Owned) api.Placement {
	p := stored.Value.Request
	p.Ports, p.Serial, p.ExpiresIn = owned.Lease.Ports, owned.Lease.Serial, owned.Lease.ExpiresIn
	p.UID, p.State, p.Version = stored.Value.uid(), api.Pending, strconv.FormatUint(stored.Version, 10)
	if !owned.Virtual {
		p.State, p.Node, p.Address = api.Bound, owned.Lease.Node, owned.Address
	}
	return p
}

// announceRemoval shows the placement as it was, although its lease has ended.
func (r record) announceRemoval(by string) event.Announcement {
	last := raftfsm.Owned{Lease: api.Lease{Node: r.Lease.Node, Serial: r.Lease.Serial, Ports: r.Granted}, Virtual: r.Pending}
	if r.Granted == nil {
		last.Lease.Ports = r.Request.Ports
	}
	return event.Announce(api.ActionRemoved, by, new(show(object.Stored[record]{Value: r}, last)))
}

// Placements reads and changes placements. Names passed to its methods must be normalized.
type Placements struct {
	cluster *cluster.Cluster
	teams   *team.Teams
	store   *object.Store[record]
	leases  cluster.Query[[]scheduler.LeaseRef, []*raftfsm.Owned]
	create  cluster.Task[createRequest, outcome]
	// settledVersion takes a placement's name.
	settledVersion cluster.Task[string, uint64]
}

// New returns the placements of a cluster, and registers them with its scheduler.
func New(c *cluster.Cluster, teams *team.Teams, s *scheduler.Scheduler) *Placements {
	p := &Placements{cluster: c, teams: teams, store: object.NewShardedStore(c, kind), leases: cluster.NewQuery(c, "placement.leases", findLeases)}
	b := &binder{placements: p, shards: make([]shardBinder, len(c.Shards()))}
	for i := range b.shards {
		b.shards[i].waiting = map[string]*request{}
	}
	p.create = cluster.NewTask(c, "placement.create", b.create)
	p.settledVersion = cluster.NewTask(c, "placement.settledVersion", b.settledVersion)
	s.Register(api.PlacementPrefix, b)
	return p
}

// Subject returns what to watch for a placement, or with "" for the list.
func (p *Placements) Subject(name string) cluster.Subject { return p.store.Subject(name) }

// Put creates a placement, or renews and returns the one that the same request made.
func (p *Placements) Put(ctx context.Context, request api.Placement) (api.Placement, error) {
	if err := request.Normalize(); err != nil {
		return api.Placement{}, err
	}
	for {
		present, err := p.find(ctx, request.Name)
		if err != nil {
			return api.Placement{}, err
		}
		var r outcome
		switch {
		case present.lease == nil:
			r, err = p.createOver(ctx, request, present.Version)
		case present.Value.answers(request):
			r, err = p.renew(ctx, present)
		default:
			err = &api.Error{Code: api.ErrIDConflict, Field: "name",
				Message: "the placement " + request.Name + " exists with a different request; delete it first, or use another name"}
		}
		if err != nil || !r.Overtaken {
			return r.Placement, err
		}
	}
}

// createOver takes the version of a record whose lease has ended, or 0 if there is none.
func (p *Placements) createOver(ctx context.Context, request api.Placement, replaces uint64) (outcome, error) {
	if err := p.cluster.RequireLevel(ctx, cluster.Level2, creating); err != nil {
		return outcome{}, err
	}
	if _, err := p.teams.MayTake(ctx, request.Name, request.Ports); err != nil {
		return outcome{}, err
	}
	return p.create.RunOnce(ctx, p.store.GroupOf(request.Name), func() createRequest { return createRequest{request, replaces} })
}

// Patch is Put of what merge makes of a placement. Since a placement cannot
// change, that renews it or is refused.
func (p *Placements) Patch(ctx context.Context, name string, merge func(api.Placement) (api.Placement, error)) (api.Placement, error) {
	present, err := p.Get(ctx, name)
	if err == nil {
		present, err = merge(present)
	}
	if err != nil {
		return api.Placement{}, err
	}
	return p.Put(ctx, present)
}

// Delete frees a placement's lease, and then removes its record.
func (p *Placements) Delete(ctx context.Context, name string, options api.DeleteOptions) (answer api.DeleteResponse, _ error) {
	stored, err := p.store.Get(ctx, name)
	if err == nil && !options.Selects(stored.Value.uid()) {
		return answer, nil
	}
	for first := stored; err == nil && stored.Exists() && stored.Value.Created.Equal(first.Value.Created); {
		// A record that cannot be removed has moved, and has a new lease to free.
		var freed, removed bool
		freed, removed, err = p.end(ctx, stored)
		if answer.Deleted = answer.Deleted || freed; err != nil || removed {
			break
		}
		stored, err = p.store.Get(ctx, name)
	}
	if err != nil && answer.Deleted {
		err = api.Errorf(api.ErrOutcomeUnknown, "the placement's lease was freed, but its record may remain; repeat the request until it is answered (%v)", err)
	}
	return answer, err
}

func (p *Placements) end(ctx context.Context, stored object.Stored[record]) (freed, removed bool, _ error) {
	lease := stored.Value.Lease
	results, err := p.cluster.Propose(ctx, p.cluster.ShardOf(lease.Node), lease.Stop(0))
	if err != nil {
		return false, false, err
	}
	freed = results[0].Changed
	removal := kind.Remove(stored)
	removal.Announce = stored.Value.announceRemoval(cluster.ActorOf(ctx).Name)
	result, err := p.cluster.ProposeAnnounced(ctx, p.store.GroupOf(stored.Name), removal)
	return freed, result.Changed, err
}
