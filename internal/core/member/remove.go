package member

import (
	"context"
	"errors"
	"slices"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/retry"
)

// Remove moves a member's replicas away and then takes it out of the cluster,
// alive or dead. Once it has begun, that goes on even if ctx ends.
func (m *Members) Remove(ctx context.Context, name string) (api.DeleteResponse, error) {
	id, err := m.markLeaving(ctx, name)
	if err != nil || id == "" {
		return api.DeleteResponse{}, err
	}
	for {
		if layout, err := m.Layout(ctx); err == nil && layout.byID(id) == nil {
			return api.DeleteResponse{Deleted: true}, nil
		}
		if !retry.Sleep(ctx, busyPause) {
			return api.DeleteResponse{}, api.Errorf(api.ErrOutcomeUnknown,
				"%s is still leaving, which goes on without this request; repeat it to wait for the end", name)
		}
	}
}

// markLeaving returns the id of the member, or "" if there is none.
func (m *Members) markLeaving(ctx context.Context, name string) (id string, err error) {
	ctx, cancel := context.WithTimeout(ctx, passTimeout-statusTimeout)
	defer cancel()
	if err := m.checkQuorums(ctx); err != nil {
		return "", err
	}
	_, err = m.update(ctx, func(l *Layout) error {
		leaver := l.byName(name)
		if leaver == nil {
			return errNoSuchMember
		}
		id = leaver.ID
		answers := m.pollStatus(ctx, l.Members)
		// A member that has only missed this poll may be one that a quorum needs.
		lacksQuorum := func(group cluster.Group) bool { return !answers.hasQuorum(group) }
		if !leaver.Leaving && !answers.isAlive(id) && slices.ContainsFunc(m.Cluster.Groups(), lacksQuorum) {
			return api.Errorf(api.ErrUnavailable, "too few members have answered; nothing was changed, so try again")
		}
		return l.markLeaving(leaver, answers.isAlive)
	})
	if errors.Is(err, errNoSuchMember) {
		return "", nil
	}
	return id, err
}

var errNoSuchMember = errors.New("no such member")

func (l *Layout) markLeaving(leaver *Member, alive func(id string) bool) error {
	if leaver.Leaving {
		return nil
	}
	if len(l.staying()) == 1 {
		return api.Errorf(api.ErrConflict, "%s is the last member of the cluster", leaver.Name)
	}
	leaver.Leaving = true
	l.plan(alive)
	if !alive(leaver.ID) {
		return nil // every group has its quorum without it
	}

	for _, group := range cluster.Groups(len(l.Holders)) {
		voters, _ := l.Wanted(group)
		dead := slices.DeleteFunc(slices.Clone(voters), alive)
		if len(voters)-len(dead) <= len(voters)/2 {
			return api.Errorf(api.ErrConflict, "without %s, %s would have no live majority; first bring back or remove the members that are down",
				leaver.Name, group)
		}
	}
	return nil
}
