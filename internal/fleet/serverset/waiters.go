package serverset

import (
	"context"
	"crypto/rand"
	"sync"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/retry"
)

// A claim that waits stands in line at the controller of each of its sets. The line takes no
// server: it offers one to the oldest waiter that it matches, and keeps it from other claims for a
// moment. The member that has the caller's connection then claims as usual. So a caller that has hung up
// takes none, nor does one on several sets take two. Nothing is stored, and after a failover a
// waiter finds its place again by the time of its arrival.

const (
	// claimTimeout bounds one round of a claim's sets.
	claimTimeout = 4500 * time.Millisecond
	// offerLifetime bounds how long a server is kept for a waiter whose member has died.
	offerLifetime = 2 * time.Second
)

// waitingClaim is a claim as it stands in the line of one set.
type waitingClaim struct {
	claimRequest
	Since time.Time `json:"since"`
}

func newWaitingClaim(request *api.ClaimRequest) waitingClaim {
	if request.Wait == 0 {
		return waitingClaim{}
	}
	return waitingClaim{claimRequest{Claim: request, Waiter: rand.Text()}, time.Now()}
}

// waitForServer returns nil if the wait ends without a server.
func (s *Sets) waitForServer(ctx context.Context, w waitingClaim) (*api.Server, error) {
	waiting, cancel := context.WithDeadline(ctx, w.Since.Add(time.Duration(w.Claim.Wait)))
	defer cancel()
	defer s.leaveLines(ctx, w)
	for {
		s.awaitOffer(waiting, w)
		if ctx.Err() != nil {
			return nil, cluster.Abandoned()
		}
		claimed, err := s.claimNow(ctx, w.claimRequest)
		if claimed != nil || err != nil && !tookNone(err) || waiting.Err() != nil {
			return claimed, err
		}
	}
}

// awaitOffer returns once one of the sets has a server for the claim, or ctx has ended.
func (s *Sets) awaitOffer(ctx context.Context, w waitingClaim) {
	ctx, offered := context.WithCancel(ctx)
	defer offered()
	var lines sync.WaitGroup
	for _, w.Set = range w.Claim.Sets {
		inSet := w
		lines.Go(func() {
			defer offered()
			for ctx.Err() == nil {
				if _, err := s.awaitServer.Run(ctx, s.cluster.ShardOf(inSet.Set), inSet); err == nil {
					return
				}
				retry.Sleep(ctx, watchPause)
			}
		})
	}
	lines.Wait()
}

// leaveLines hands back any offer that the claim has not used, so that the next waiter need not wait until it expires.
func (s *Sets) leaveLines(ctx context.Context, w waitingClaim) {
	if len(w.Claim.Sets) == 1 && ctx.Err() == nil {
		return // its last try has done that
	}
	go func() {
		ctx, cancel := context.WithTimeout(context.Background(), offerLifetime)
		defer cancel()
		for _, set := range w.Claim.Sets {
			_, _ = s.claim.Run(ctx, s.cluster.ShardOf(set), claimRequest{Set: set, Claim: &api.ClaimRequest{}, OnlyRepeat: true, Waiter: w.Waiter})
		}
	}()
}
