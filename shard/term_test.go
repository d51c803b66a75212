package shard_test

import (
	"context"
	"testing"

	"github.com/portd/portd/shard"
)

func TestTermEndsWithLeadership(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		g := startGroup(t)
		deposed, majority := g.grant(t, "before")
		term, err := deposed.AwaitTerm(t.Context())
		must(t, err)
		_, err = majority[0].Term()
		wantError(t, "a follower's Term", err, shard.ErrNotLeader)

		g.cutOff(deposed)
		eventually(t, "the term ends", func() bool { return term.Err() != nil })
		_, err = deposed.Term()
		wantError(t, "a deposed leader's Term", err, shard.ErrNotLeader)

		successor, _ := majority.grant(t, "after")
		term, err = successor.AwaitTerm(t.Context())
		must(t, err)
		successor.stop()
		wantError(t, "the term of a closed replica", term.Err(), context.Canceled)
		_, err = successor.AwaitTerm(t.Context())
		wantError(t, "AwaitTerm on it", err, shard.ErrNotLeader)
	})
}
