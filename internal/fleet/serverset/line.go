package serverset

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/tidwall/btree"

	"github.com/portd/portd/api"
	"github.com/portd/portd/shard"
)

// This is the controllers' part in claims that wait. The members' part is in waiters.go.

// rejoinTime is how long a new controller makes no offers. Its predecessor's waiters return in any
// order, and the first to do so may not be the oldest.
const rejoinTime = 500 * time.Millisecond

// awaitRejoins holds back offers for rejoinTime.
func (c *controller) awaitRejoins() {
	c.rejoining = true
	time.AfterFunc(rejoinTime, func() { c.later((*controller).startOffers) })
}

func (c *controller) startOffers() {
	c.rejoining = false
	for name := range c.lines {
		if set := c.sets[name]; set != nil {
			c.offerAll(set)
		}
	}
}

// waiter is a waiting claim at a controller.
type waiter struct {
	waitingClaim
	// served is closed once a server is on offer for it, or it should try again for another reason.
	served chan struct{}
	// gone is done once nobody waits for that any more.
	gone context.Context
}

// line has the waiters of one set, which need not exist.
type line struct {
	// forAllocated has those with a selector for Allocated servers, so that the reports of matches need not look at the others.
	oldestFirst, forAllocated *btree.BTreeG[*waiter]
	// byID has the copies of each claim that has an id.
	byID map[string][]*waiter
}

func newLine() *line {
	// The wall clock alone orders them, as some times come from other members.
	byAge := func(a, b *waiter) int {
		return cmp.Or(cmp.Compare(a.Since.UnixNano(), b.Since.UnixNano()), cmp.Compare(a.Waiter, b.Waiter))
	}
	return &line{oldestFirst: newTree(byAge), forAllocated: newTree(byAge), byID: map[string][]*waiter{}}
}

// add takes the place of any earlier entry of the same claim.
func (l *line) add(w *waiter) {
	if earlier, inLine := l.oldestFirst.Get(w); inLine {
		l.remove(earlier)
		close(earlier.served) // w may be a call that was delayed, and the earlier one then has to join again
	}
	l.oldestFirst.Set(w)
	if slices.ContainsFunc(w.Claim.Selectors, func(s api.Selector) bool { return s.GameServerState == api.ServerAllocated }) {
		l.forAllocated.Set(w)
	}
	if id := w.Claim.ID; id != "" {
		l.byID[id] = append(l.byID[id], w)
	}
}

func (l *line) remove(w *waiter) {
	if inLine, _ := l.oldestFirst.Get(w); inLine != w {
		return
	}
	l.oldestFirst.Delete(w)
	l.forAllocated.Delete(w)
	id := w.Claim.ID
	l.byID[id] = slices.DeleteFunc(l.byID[id], func(other *waiter) bool { return other == w })
	if len(l.byID[id]) == 0 {
		delete(l.byID, id)
	}
}

// oldestFor returns the oldest waiter that a server matches, or nil.
func (l *line) oldestFor(s *server) *waiter {
	waiters := l.oldestFirst
	if s.State == api.ServerAllocated {
		waiters = l.forAllocated
	}
	for w := range waiters.Scan {
		matches := slices.ContainsFunc(selectorsOf(w.Claim), func(selector api.Selector) bool { return selector.Matches(&s.Server) })
		if matches && hasRoomFor(s, w.Claim) && w.gone.Err() == nil {
			return w
		}
	}
	return nil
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
		c.lines[w.Set] = newLine()
	}
	c.lines[w.Set].add(w)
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
	l.remove(w)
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
			if w.gone.Err() == nil && !w.isServed() { // an offer to an older waiter can pass on another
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
	if first := l.oldestFor(s); first != nil {
		c.makeOffer(set, s, first)
	}
}

func (c *controller) makeOffer(set *setState, s *server, w *waiter) {
	if c.rejoining {
		return
	}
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

// wakeCopies ends the waits of the claims whose id has just been given a server.
func (c *controller) wakeCopies(set *setState, id string) {
	if l := c.lines[set.Name]; l != nil {
		for _, w := range slices.Clone(l.byID[id]) {
			c.serve(w)
		}
	}
}
