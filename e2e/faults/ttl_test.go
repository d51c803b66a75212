package faults

import (
	"context"
	"net/http"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

const (
	renewalPause = shortTTL / 5
	mostRenewals = 10
)

// startLeaseHolders starts clients that compete with each other, and on each shard one that competes with the services.
func (g *group) startLeaseHolders() {
	for shard := range shards {
		for _, from := range []string{"default", "default", api.ServicesRange} {
			g.start(g.uniqueName("holder"), func(v *visitor, ctx context.Context) { v.holdLease(ctx, nodeOn(shard, "ttl"), from) })
		}
	}
}

// holdLease takes a lease, renews it for a while, and then watches it end.
func (v *visitor) holdLease(ctx context.Context, node, from string) {
	l := timedLease{tenant{name: v.freshName(), kind: leaseKind, ttl: shortTTL}, node, from}
	granted := v.once(errand{l.tenant, claim, l.allocate})
	if granted.finding != present {
		time.Sleep(renewalPause)
		return
	}
	renew := errand{l.tenant, claim, func(ctx context.Context, via *portdtest.Client) (holding, error) {
		return granted.holding, l.renew(ctx, via)
	}}
	for range v.random.IntN(mostRenewals + 1) {
		time.Sleep(renewalPause)
		if v.insist(ctx, renew).finding == absent || ctx.Err() != nil {
			break
		}
	}
	v.watch(ctx, errand{l.tenant, look, l.get})
}

type timedLease struct {
	tenant
	node string
	// from is the range.
	from string
}

// allocate may have to wait for the end of leases whose grants were never answered.
func (l timedLease) allocate(ctx context.Context, via *portdtest.Client) (holding, error) {
	granted, err := call[api.Lease](ctx, via, http.MethodPost, "/v1/allocate", api.AllocateRequest{
		Node: l.node, ID: l.name, Ports: []api.Port{{Range: l.from}}, TTL: api.Duration(l.ttl), Wait: api.Duration(l.ttl),
	})
	return holdingOfLease(granted), goneIf(err, api.ErrRangeExhausted)
}

func (l timedLease) renew(ctx context.Context, via *portdtest.Client) error {
	response, err := call[api.RenewResponse](ctx, via, http.MethodPost, "/v1/renew", api.RenewRequest{Node: l.node, IDs: []string{l.name}})
	if err == nil && response.Renewed == 0 {
		return errGone
	}
	return err
}

func (l timedLease) get(ctx context.Context, via *portdtest.Client) (holding, error) {
	page, err := call[api.List[api.Lease]](ctx, via, http.MethodGet, "/v1/leases?node="+l.node+"&id="+l.name, nil)
	switch {
	case err != nil:
		return holding{}, err
	case len(page.Items) == 0:
		return holding{}, errGone
	}
	return holdingOfLease(page.Items[0]), nil
}

func holdingOfLease(l api.Lease) holding { return holding{l.Node, portsOf(l.Ports)} }
