package bootstrap

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/member"
	"github.com/portd/portd/internal/retry"
)

// retryPause is how often a member without a cluster tries its join addresses.
const retryPause = 100 * time.Millisecond

// retryable wraps an error after which Form tries again.
type retryable struct{ error }

func retryablef(format string, args ...any) error { return retryable{fmt.Errorf(format, args...)} }

// Form fills an empty data directory. It goes on trying until ctx ends, unless
// the cluster refuses this member for good.
func (b *Bootstrapper) Form(ctx context.Context) error {
	c := &b.config
	if len(c.Join) == 0 {
		return newGenesis([]member.Member{c.Self}, c.Settings).initialize(c.Dir, c.Self)
	}
	for logged := ""; ; {
		err := b.try(ctx)
		if _, later := errors.AsType[retryable](err); !later {
			return err
		}
		b.waitReason.Store(new(err.Error()))
		if logged != err.Error() && ctx.Err() == nil {
			logged = err.Error()
			c.Log.Info("waiting for a cluster", "cause", err)
		}
		if !retry.Sleep(ctx, retryPause) {
			return ctx.Err()
		}
	}
}

// WaitReason returns an error that says why this member has no cluster yet.
func (b *Bootstrapper) WaitReason() error {
	return api.Errorf(api.ErrUnavailable, "this member has no cluster yet, so no shard can serve: %s", *b.waitReason.Load())
}

func (b *Bootstrapper) try(ctx context.Context) error {
	contacts := b.greetAll(ctx)
	var refusal error
	for _, c := range contacts {
		if c.Cluster == "" {
			continue
		}
		// The others may have bootstrapped with this member in the list. It then uses their
		// genesis instead of joining: a join needs a quorum, which may need this member.
		var agreed genesis
		if json.Unmarshal(c.Genesis, &agreed) == nil && agreed.Layout.Peers()[b.config.Self.ID] != "" {
			return agreed.initialize(b.config.Dir, b.config.Self)
		}
		refusal = b.joinThrough(ctx, c.address)
		if _, later := errors.AsType[retryable](refusal); !later {
			return refusal
		}
		b.waitReason.Store(new(refusal.Error())) // each try may take seconds
	}
	switch {
	case refusal != nil:
		return refusal
	case b.config.Bootstrap:
		return b.bootstrapWith(contacts)
	default:
		return retryablef("no --join address has a cluster; to form a new one, give --bootstrap-expect%s", describeFailures(contacts))
	}
}

// describeFailures lists the errors of the addresses that did not answer.
func describeFailures(contacts []contact) (causes string) {
	for _, c := range contacts {
		if c.err != nil {
			causes += fmt.Sprintf(" (%v)", c.err)
		}
	}
	return causes
}

func (b *Bootstrapper) joinThrough(ctx context.Context, address string) error {
	ctx, cancel := context.WithTimeout(ctx, admitTimeout+greetTimeout)
	defer cancel()
	layout, err := b.join.CallAddress(ctx, address, b.config.Self)
	switch {
	case errors.Is(err, api.ErrConflict):
		return fmt.Errorf("cannot join through %s: %s", address, api.AsError(err).Message)
	case err != nil:
		return retryablef("cannot join through %s yet: %w", address, err)
	}
	return initializeJoined(b.config.Dir, layout, b.config.Self)
}

// bootstrapWith creates a cluster in two rounds. Each member first proposes the id of the
// cluster that it would create, and creates it only when all propose the same id. So members
// whose --join lists overlap without being equal create nothing, rather than two clusters.
func (b *Bootstrapper) bootstrapWith(contacts []contact) error {
	members, err := b.initialMembers(contacts)
	if err != nil {
		return err
	}
	c := newGenesis(members, b.config.Settings)
	b.proposal.Store(&c.Layout.ID)
	for _, other := range contacts {
		if other.Self.ID != b.config.Self.ID && other.Proposal != c.Layout.ID {
			return retryablef("%s has yet to find the same founders; all need the same --join addresses", other.address)
		}
	}
	return c.initialize(b.config.Dir, b.config.Self)
}

// initialMembers returns the members at the join addresses, in name order, if they can all
// bootstrap one cluster.
func (b *Bootstrapper) initialMembers(contacts []contact) ([]member.Member, error) {
	var members []member.Member
	for _, c := range contacts {
		switch {
		case c.err != nil:
			return nil, retryablef("not all founders are in contact%s", describeFailures(contacts))
		case !c.Bootstrap:
			return nil, retryablef("%s was started without --bootstrap-expect", c.address)
		case !reflect.DeepEqual(c.Settings, b.config.Settings):
			return nil, retryablef("%s differs in --shards, --replicas or --range: it has %v, and this member %v", c.address, c.Settings, b.config.Settings)
		case slices.ContainsFunc(members, func(m member.Member) bool { return m.ID == c.Self.ID }):
			return nil, retryablef("two --join addresses lead to the member %s", c.Self.Name)
		case slices.ContainsFunc(members, func(m member.Member) bool { return m.Name == c.Self.Name }):
			return nil, retryablef("two founders are named %s; give each its own --name", c.Self.Name)
		}
		members = append(members, c.Self)
	}
	if !slices.Contains(members, b.config.Self) {
		return nil, retryablef("this member is not among the founders, and will join once they have formed the cluster")
	}
	slices.SortFunc(members, func(a, b member.Member) int { return cmp.Compare(a.Name, b.Name) })
	return members, nil
}
