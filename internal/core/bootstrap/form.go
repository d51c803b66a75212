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

// obstacle is a reason to try again later.
type obstacle struct{ error }

func waitf(format string, args ...any) error { return obstacle{fmt.Errorf(format, args...)} }

// Form fills an empty data directory. It goes on trying until ctx ends, unless
// the cluster refuses this member for good.
func (d *Door) Form(ctx context.Context) error {
	c := &d.config
	if len(c.Join) == 0 {
		return newCharter([]member.Member{c.Self}, c.Settings).establish(c.Dir, c.Self)
	}
	for logged := ""; ; {
		err := d.try(ctx)
		if _, later := errors.AsType[obstacle](err); !later {
			return err
		}
		if d.obstacle.Store(new(err.Error())); logged != err.Error() && ctx.Err() == nil {
			logged = err.Error()
			c.Log.Info("waiting for a cluster", "cause", err)
		}
		if !retry.Sleep(ctx, retryPause) {
			return ctx.Err()
		}
	}
}

// Obstacle says why this member has no cluster yet.
func (d *Door) Obstacle() error {
	return api.Errorf(api.ErrUnavailable, "this member has no cluster yet, so no shard can serve: %s", *d.obstacle.Load())
}

func (d *Door) try(ctx context.Context) error {
	contacts := d.greetAll(ctx)
	var refusal error
	for _, c := range contacts {
		if c.Cluster == "" {
			continue
		}
		// A founder that is late acts on the charter: to join would take a quorum that may need it.
		var founded charter
		if json.Unmarshal(c.Charter, &founded) == nil && founded.Layout.Peers()[d.config.Self.ID] != "" {
			return founded.establish(d.config.Dir, d.config.Self)
		}
		refusal = d.joinThrough(ctx, c.address)
		if _, later := errors.AsType[obstacle](refusal); !later {
			return refusal
		}
		d.obstacle.Store(new(refusal.Error())) // each try may take seconds
	}
	switch {
	case refusal != nil:
		return refusal
	case d.config.Bootstrap:
		return d.foundWith(contacts)
	default:
		return waitf("no --join address has a cluster; to form a new one, give --bootstrap-expect%s", silenceOf(contacts))
	}
}

func silenceOf(contacts []contact) (causes string) {
	for _, c := range contacts {
		if c.err != nil {
			causes += fmt.Sprintf(" (%v)", c.err)
		}
	}
	return causes
}

func (d *Door) joinThrough(ctx context.Context, address string) error {
	ctx, cancel := context.WithTimeout(ctx, admitTimeout+greetTimeout)
	defer cancel()
	layout, err := d.join.CallAddress(ctx, address, d.config.Self)
	switch {
	case errors.Is(err, api.ErrConflict):
		return fmt.Errorf("cannot join through %s: %s", address, api.AsError(err).Message)
	case err != nil:
		return waitf("cannot join through %s yet: %w", address, err)
	}
	return enter(d.config.Dir, layout, d.config.Self)
}

// foundWith takes two rounds: each founder proposes the cluster that it would
// make, and acts once all propose the same. So founders whose lists of
// addresses overlap without being equal form nothing, rather than two clusters.
func (d *Door) foundWith(contacts []contact) error {
	founders, err := d.foundersAmong(contacts)
	if err != nil {
		return err
	}
	c := newCharter(founders, d.config.Settings)
	d.proposal.Store(&c.Layout.ID)
	for _, other := range contacts {
		if other.Self.ID != d.config.Self.ID && other.Proposal != c.Layout.ID {
			return waitf("%s has yet to find the same founders; all need the same --join addresses", other.address)
		}
	}
	return c.establish(d.config.Dir, d.config.Self)
}

func (d *Door) foundersAmong(contacts []contact) ([]member.Member, error) {
	var founders []member.Member
	for _, c := range contacts {
		switch {
		case c.err != nil:
			return nil, waitf("not all founders are in contact%s", silenceOf(contacts))
		case !c.Bootstrap:
			return nil, waitf("%s was started without --bootstrap-expect", c.address)
		case !reflect.DeepEqual(c.Settings, d.config.Settings):
			return nil, waitf("%s differs in --shards, --replicas or --range: it has %v, and this member %v", c.address, c.Settings, d.config.Settings)
		case slices.ContainsFunc(founders, func(m member.Member) bool { return m.ID == c.Self.ID }):
			return nil, waitf("two --join addresses lead to the member %s", c.Self.Name)
		case slices.ContainsFunc(founders, func(m member.Member) bool { return m.Name == c.Self.Name }):
			return nil, waitf("two founders are named %s; give each its own --name", c.Self.Name)
		}
		founders = append(founders, c.Self)
	}
	if !slices.Contains(founders, d.config.Self) {
		return nil, waitf("this member is not among the founders, and will join once they have formed the cluster")
	}
	slices.SortFunc(founders, func(a, b member.Member) int { return cmp.Compare(a.Name, b.Name) })
	return founders, nil
}
