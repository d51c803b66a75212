package eventlog

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
	"github.com/portd/portd/raftfsm/event"
)

func TestFollowersGetEachMatchOnceAtAnyPace(t *testing.T) {
	forSeeds(t, 2, func(t *testing.T, s *source) {
		store := newStore(t, roomy)
		store.followers.Store(generationBytes / 500) // so that subscriptions are small, and slow followers fall behind them
		r := s.open(t, store, "a", 0)
		defer r.Close()
		type follower struct {
			filter      api.EventFilter
			pace, limit int
			after       uint64
			got         []uint64
		}
		poll := func(f *follower) {
			before := len(f.got)
			reached, _, err := r.Follow(t.Context(), f.filter, f.after, func(number uint64, raw event.Raw) bool {
				f.got = append(f.got, number)
				return raw == s.events[number-1] && len(f.got)-before < f.limit
			})
			portdtest.NoError(t, err)
			f.after = reached
		}
		followers := make([]*follower, 30)
		for i := range followers {
			followers[i] = &follower{filter: s.filter(), pace: 1 + s.IntN(60), limit: 1 + s.IntN(100)}
		}
		for batch := range s.batches {
			r.apply(batch, batch+1)
			for _, f := range followers {
				if s.IntN(f.pace) == 0 {
					poll(f)
				}
			}
		}
		for _, f := range followers {
			for f.after < uint64(len(s.events)) {
				poll(f)
			}
			portdtest.Equal(t, fmt.Sprintf("%+v", f.filter), f.got, s.matches(Search{Filter: f.filter, Through: f.after}))
		}
	})
}

func TestAWaiterIsWokenOnlyByAMatch(t *testing.T) {
	t.Parallel()
	s := newSource(t, 1, 200)
	r := s.open(t, newStore(t, roomy), "a", 0).apply(0, 10)
	defer r.Close()
	after, never := r.Head().Count, api.EventFilter{Node: "n1", Claim: "none"}
	ctx, cancel := context.WithCancel(t.Context())
	woken := make(chan string)
	for name, filter := range map[string]api.EventFilter{"matched": {Node: "n1"}, "unmatched": never} {
		go func() { woken <- fmt.Sprint(name, " ", r.Await(ctx, filter, after)) }()
	}
	portdtest.Eventually(t, func() error {
		if waiting := r.store.followers.Load(); waiting != 2 {
			return fmt.Errorf("%d wait", waiting)
		}
		return nil
	})
	r.apply(10, len(s.batches))
	portdtest.Equal(t, "the first to return", <-woken, "matched true")
	r.followers.dropIdle(time.Now().Add(subscriptionLife))
	portdtest.Equal(t, "the subscriptions that outlast their life", r.store.followers.Load(), 1)
	cancel()
	portdtest.Equal(t, "the second", <-woken, "unmatched false")
}
