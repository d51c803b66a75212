package placement

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/core/object"
	"github.com/portd/portd/raftfsm"
)

// Assignment is where the leases of a demand should go.
type Assignment struct {
	// Nodes has one entry for each lease. If they are too few, ask again after granting these.
	Nodes   []raftfsm.Candidate
	Virtual bool
	// Refusal says why there is no node, if the demand asked to explain.
	Refusal error
}

// Assign chooses nodes for each demand. Only one that asks to explain can overflow.
func (b *Broker) Assign(ctx context.Context, demands []raftfsm.Demand) ([]Assignment, error) {
	offers, err := b.offersFor(ctx, demands)
	if err != nil {
		return nil, err
	}
	assignments, given, founded := make([]Assignment, len(demands)), tally{}, false
	for i, demand := range demands {
		a, offer := &assignments[i], offers[i]
		if len(offer.Real) > 0 || !demand.Explain {
			a.Nodes = given.choose(demand.Count, demand.Scheduling, offer.Real)
			continue
		}
		if a.Refusal = refusal(demand, offer); a.Refusal != nil {
			continue
		}
		// One demand a round founds virtual nodes, so that the others fill them first.
		if len(offer.Virtual) == 0 && !founded {
			offer.Virtual, founded = newVirtualNodes(demand.Count, offer.EmptyRoom), true
		}
		a.Nodes, a.Virtual = given.choose(demand.Count, api.Packed, offer.Virtual), true
	}
	return assignments, nil
}

// offersFor asks a second time, in depth, for the demands that no real node fits.
func (b *Broker) offersFor(ctx context.Context, demands []raftfsm.Demand) ([]raftfsm.Offer, error) {
	brief := slices.Clone(demands)
	for i := range brief {
		brief[i].Explain = false
	}
	var unmet []raftfsm.Demand
	var places []int
	offers, err := b.ask(ctx, brief)
	for i, offer := range offers {
		if demands[i].Explain && len(offer.Real) == 0 {
			unmet, places = append(unmet, demands[i]), append(places, i)
		}
	}
	explained, explainErr := b.ask(ctx, unmet)
	for i, offer := range explained {
		offers[places[i]] = offer
	}
	return offers, errors.Join(err, explainErr)
}

// ask returns the cluster's offer for each demand.
func (b *Broker) ask(ctx context.Context, demands []raftfsm.Demand) ([]raftfsm.Offer, error) {
	if len(demands) == 0 {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, StepTimeout)
	defer cancel()
	byShard, err := cluster.Gather(ctx, b.cluster.Shards(), b.offers.Run, demands)
	if err != nil {
		return nil, err
	}
	merged, offers := make([]raftfsm.Offer, len(demands)), make([]raftfsm.Offer, len(byShard))
	for i := range demands {
		for group := range byShard {
			offers[group] = byShard[group][i]
		}
		merged[i] = merge(offers)
	}
	return merged, nil
}

// roomPause spaces out the searches for room, as every free may prompt one.
const roomPause = 50 * time.Millisecond

// FollowRoom returns the signal that what fitted on no real node may fit now.
func (b *Broker) FollowRoom(ctx context.Context, controller *object.Controller) *object.Signal {
	return controller.FollowSlowly(ctx, cluster.Subject{Groups: b.cluster.Shards(), Topic: raftfsm.RoomTopic("")}, roomPause)
}
