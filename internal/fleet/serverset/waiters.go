package serverset

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"sync"
	"time"

	"github.com/tidwall/btree"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/retry"
	"github.com/portd/portd/shard"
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
		mayGoOn := err == nil || api.AsError(err).Code == api.ErrUnavailable
		if claimed != nil || !mayGoOn || waiting.Err() != nil {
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

// waiter is a waiting claim at a controller.
type waiter struct {
	waitingClaim
	// served is closed once a server is on offer for it.
	served chan struct{}
	// gone is done once nobody waits for that any more.
	gone context.Context
}

// line has the waiters of one set, which need not exist.
type line struct {
	oldestFirst *btree.BTreeG[*waiter]
	byID        map[string]*waiter
}

// offer keeps a server for a waiter.
type offer struct {
	waiter string
	expiry *time.Timer
}

// awaitServer returns once a server is on offer for a claim.
func (all *controllers) awaitServer(ctx context.Context, replica *shard.Shard, claim waitingClaim) (none struct{}, _ error) {
	gone, leave := context.WithCancel(ctx)
	defer leave()
	w := &waiter{waitingClaim: claim, served: make(chan struct{}), gone: gone}
	c, err := ask(ctx, all, replica, func(c *controller) (*controller, error) { c.joinLine(w); return c, nil })
	if err != nil {
		return none, shard.ErrNotLeader // nothing was taken, so it may be asked again
	}
	all.waiting.Add(1)
	defer all.waiting.Add(-1)
	select {
	case <-w.served:
		return none, nil
	case <-c.lifetime.Done():
	case <-ctx.Done():
	}
	return none, shard.ErrNotLeader
}

func (c *controller) joinLine(w *waiter) {
	if c.lines[w.Set] == nil {
		c.lines[w.Set] = &line{byID: map[string]*waiter{}, oldestFirst: newTree(func(a, b *waiter) int {
			return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.Waiter, b.Waiter))
		})}
	}
	c.lines[w.Set].oldestFirst.Set(w)
	if w.Claim.ID != "" {
		c.lines[w.Set].byID[w.Claim.ID] = w
	}
	if set := c.sets[w.Set]; set != nil {
		c.offerAny(set, w)
	}
	context.AfterFunc(w.gone, func() {
		if !w.isServed() {
			c.later(func(c *controller) { c.leaveLine(w) })
		}
	})
}

func (w *waiter) isServed() bool {
	select {
	case <-w.served:
		return true
	default:
		return false
	}
}

func (c *controller) leaveLine(w *waiter) {
	l := c.lines[w.Set]
	if l == nil {
		return
	}
	if inLine, _ := l.oldestFirst.Get(w); inLine == w { // else it has joined again
		l.oldestFirst.Delete(w)
	}
	if l.byID[w.Claim.ID] == w {
		delete(l.byID, w.Claim.ID)
	}
	if l.oldestFirst.Len() == 0 {
		delete(c.lines, w.Set)
	}
}

func (c *controller) serve(w *waiter) {
	c.leaveLine(w)
	close(w.served)
}

// offerAny offers a waiter the best server that it matches, if there is one.
func (c *controller) offerAny(set *setState, w *waiter) {
	if set.heldBy(w.Claim.ID) != nil {
		c.serve(w)
	} else if s := set.choose(w.Claim, w.Waiter); s != nil && !set.Deleting {
		c.makeOffer(set, s, w)
	}
}

// offerAll follows a change that may have made any of a set's servers claimable.
func (c *controller) offerAll(set *setState) {
	if l := c.lines[set.Name]; l != nil {
		for _, w := range l.oldestFirst.Items() {
			if w.gone.Err() == nil {
				c.offerAny(set, w)
			}
		}
	}
}

// offerServer offers a server that has changed to the oldest waiter that it matches.
func (c *controller) offerServer(set *setState, s *server) {
	l := c.lines[set.Name]
	if l == nil || set.Deleting || !s.isClaimable() || set.offers[s.Name] != nil {
		return
	}
	var first *waiter
	for w := range l.oldestFirst.Scan {
		matches := slices.ContainsFunc(selectorsOf(w.Claim), func(selector api.Selector) bool { return selector.Matches(&s.Server) })
		if matches && hasRoomFor(s, w.Claim) && w.gone.Err() == nil {
			first = w
			break
		}
	}
	if first != nil {
		c.makeOffer(set, s, first)
	}
}

func (c *controller) makeOffer(set *setState, s *server, w *waiter) {
	c.serve(w)
	if set.offers[s.Name] != nil {
		return // it has had this offer since before it joined again
	}
	c.withdrawOffer(set, w.Waiter)
	made := &offer{waiter: w.Waiter}
	set.offers[s.Name], set.offered[w.Waiter] = made, s.Name
	made.expiry = time.AfterFunc(offerLifetime, func() {
		c.later(func(c *controller) {
			if set.offers[s.Name] == made {
				c.withdrawOffer(set, w.Waiter)
			}
		})
	})
}

// withdrawOffer passes the server that was kept for a waiter, if any, to the next. The set may be nil.
func (c *controller) withdrawOffer(set *setState, waiter string) {
	if set == nil || set.offered[waiter] == "" {
		return
	}
	name := set.offered[waiter]
	set.offers[name].expiry.Stop()
	delete(set.offers, name)
	delete(set.offered, waiter)
	if s := set.servers[name]; s != nil {
		c.offerServer(set, s)
	}
}

// wakeCopy ends the wait of a claim whose id has just been given a server.
func (c *controller) wakeCopy(set *setState, id string) {
	if l := c.lines[set.Name]; l != nil && l.byID[id] != nil {
		c.serve(l.byID[id])
	}
}
