package member

import (
	"context"
	"slices"

	"github.com/portd/portd/api"
)

// Admit adds a new member to the layout, and returns the layout. If a dead member has the same
// name, the new one replaces it. It is safe to repeat. isAddressReused reports whether a
// different process listens at a member's address.
func (m *Members) Admit(ctx context.Context, joiner Member, isAddressReused func(context.Context, Member) bool) (Layout, error) {
	return m.update(ctx, func(l *Layout) error {
		answers := m.pollStatus(ctx, l.Members)
		if sameName := l.byName(joiner.Name); sameName != nil && sameName.ID != joiner.ID && !answers.isAlive(sameName.ID) {
			if err := m.checkQuorums(ctx); err != nil {
				return api.Errorf(api.ErrUnavailable, "%s cannot be replaced while a shard has no quorum, since that may need its data: %s",
					joiner.Name, api.AsError(err).Message)
			}
			answers = m.pollStatus(ctx, l.Members) // its return may be what gave the shards their quorums
			if !answers.isAlive(sameName.ID) && !answers.hasLost(sameName.ID) && !isAddressReused(ctx, *sameName) {
				return api.Errorf(api.ErrUnavailable, "the member named %s, at %s, does not answer; it is replaced once no member has reached it for %d s",
					joiner.Name, sameName.PeerAddress, lostProbes)
			}
		}
		return l.admit(joiner, func(id string) bool { return id == joiner.ID || answers.isAlive(id) })
	})
}

func (l *Layout) admit(joiner Member, alive func(id string) bool) error {
	sameName := l.byName(joiner.Name)
	switch {
	case joiner.SupportedLevel < l.FeatureLevel:
		return api.Errorf(api.ErrConflict, "the cluster is at feature level %d, and this version of portd has only %d; upgrade it",
			l.FeatureLevel, joiner.SupportedLevel)
	case sameName != nil && sameName.ID != joiner.ID && alive(sameName.ID):
		return api.Errorf(api.ErrConflict, "the cluster has a live member named %s, at %s; choose another --name",
			joiner.Name, sameName.PeerAddress)
	case sameName != nil:
		for _, holders := range l.Holders {
			if place := slices.Index(holders, sameName.ID); place >= 0 && !slices.Contains(holders, joiner.ID) {
				holders[place] = joiner.ID
			}
		}
		l.Members = slices.DeleteFunc(l.Members, func(m Member) bool { return m.ID == joiner.ID && m.Name != joiner.Name })
		*l.byName(joiner.Name) = joiner
	case l.byID(joiner.ID) != nil: // it was admitted, and restarted under another name
		*l.byID(joiner.ID) = joiner
	default:
		l.Members = append(l.Members, joiner)
	}
	l.plan(alive)
	return nil
}
