package client

import (
	"context"
	"errors"
	"hash/maphash"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/retry"
)

// ErrLeaseLost says that portd no longer has a lease, so that its ports may go to someone else.
var ErrLeaseLost = errors.New("the lease has ended")

// longestRenewal bounds how late the loss of a lease with a long TTL, or none, is noticed.
const longestRenewal = 10 * time.Second

// KeepAlive renews a lease three times a TTL, and at least every 10 s. It
// returns [ErrLeaseLost] once portd says that the lease is gone, the context's
// error when that ends, or a refusal of the renewal itself. It does not free the
// lease. A later lease under the same id is another one, unless Serial is 0.
// Concurrent calls for one node share their requests.
//
// An outage is not a loss, because a shard's time stops while it cannot commit,
// so KeepAlive keeps trying through one. A caller that is cut off from a healthy
// cluster learns of the loss only when it is back.
func (c *Client) KeepAlive(ctx context.Context, lease api.Lease) error {
	interval := longestRenewal
	if lease.TTL > 0 {
		// Whole seconds leave few distinct intervals, so that more leases are renewed together.
		interval = min(interval, max(time.Duration(lease.TTL).Truncate(time.Second), time.Duration(api.MinTTL))/3)
	}
	renew := api.RenewRequest{Node: lease.Node, IDs: []string{lease.ID}}
	if lease.Serial != 0 {
		renew.Serials = []uint64{lease.Serial}
	}
	// A connection that hangs must leave time to try another.
	limits := request{timeout: min(interval, answerTimeout), singleRound: true}

	for ctx.Err() == nil {
		start := time.Now()
		answer, err := c.renew(ctx, renew, limits)
		_, refused := errors.AsType[*api.Error](err)
		switch {
		case err == nil && len(answer.Missing) > 0:
			return ErrLeaseLost
		case err == nil:
			retry.Sleep(ctx, time.Until(c.nextRenewal(lease.Node, start, interval)))
		case refused && !api.IsTransient(err) && !errors.Is(err, api.ErrInternal):
			return err
		default:
			retry.Sleep(ctx, min(interval/4, longestPause))
		}
	}
	return ctx.Err()
}

var phaseSeed = maphash.MakeSeed()

// nextRenewal is at most an interval after the last. A node's loops with one interval wake at the same
// instants, and so share requests. Those of other nodes cannot share them, so they wake at other instants.
func (c *Client) nextRenewal(node string, last time.Time, interval time.Duration) time.Time {
	phase := time.Duration(maphash.String(phaseSeed, node) % uint64(interval))
	return last.Add(interval - (last.Sub(c.created)+phase)%interval)
}
