package agent

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/retry"
)

// After a restore, an agent's complete sync lets its node grant ports again, but the agent
// knows only the leases of servers. Other programs, such as portd run, may be using ports that
// were granted after the backup. The agent marks those ports busy, so that portd does not pick
// them and their owners can still have their leases adopted.

const (
	// busyInterval is well within the five minutes for which a port stays busy.
	busyInterval = time.Minute
	// placeholderTTL frees the placeholder lease of markBusy if the agent is killed.
	placeholderTTL = api.Duration(time.Minute)
)

// outside returns the sockets that are on no port of the leases.
func (s sockets) outside(leases []api.Lease) sockets {
	var held sockets
	for _, lease := range leases {
		held = append(held, lease.Ports...)
	}
	return slices.DeleteFunc(slices.Clone(s), held.bind)
}

// protectForeign marks as busy the ports of other programs' sockets that lie in one of the
// node's ranges.
func (a *agent) protectForeign(ctx context.Context, node api.Node, foreign sockets) error {
	spans, err := a.pickable(ctx, node)
	if err != nil {
		return err
	}
	foreign = slices.DeleteFunc(foreign, func(socket api.Port) bool { return !isAmong(spans, socket.HostPort) })
	a.foreign.Store(&foreign)
	return a.markBusy(ctx, foreign)
}

// pickable returns the ports of all the ranges, as they are on a node.
func (a *agent) pickable(ctx context.Context, node api.Node) (spans api.PortList, _ error) {
	for r, err := range a.Client.Ranges(ctx) {
		if err != nil {
			return nil, err
		}
		list, err := api.ParsePortList(cmp.Or(node.Ranges[r.Name], r.Ports))
		if err != nil {
			return nil, err
		}
		spans = append(spans, list...)
	}
	return spans, nil
}

func isAmong(spans api.PortList, port int) bool {
	return slices.ContainsFunc(spans, func(s api.Span) bool { return int(s.First) <= port && port <= int(s.Last) })
}

// keepBusy renews the busy marks of the foreign sockets for as long as they stay bound.
func (a *agent) keepBusy(ctx context.Context) {
	for retry.Sleep(ctx, busyInterval) {
		_ = a.retry(ctx, "mark ports as busy", func() error { return a.renewBusy(ctx) })
	}
}

func (a *agent) renewBusy(ctx context.Context) error {
	before := a.foreign.Load()
	if before == nil || len(*before) == 0 {
		return nil
	}
	bound, err := a.sockets.read()
	if err != nil {
		return err
	}
	still := slices.DeleteFunc(slices.Clone(*before), func(socket api.Port) bool { return !bound.bind(socket) })
	a.foreign.CompareAndSwap(before, &still)
	return a.markBusy(ctx, still)
}

// markBusy marks the bound ports that no lease holds as busy. The API has no call for that, but
// a sync marks the ports that it reports under the id of a lease with different ports, so
// markBusy creates an empty placeholder lease. Allocating the ports instead, however briefly,
// would make their real owners think they had lost them.
func (a *agent) markBusy(ctx context.Context, bound sockets) error {
	var leases []api.Lease
	for lease, err := range a.Client.Leases(ctx, api.LeaseFilter{Node: a.Node.Name}) {
		if err != nil {
			return err
		}
		leases = append(leases, lease)
	}
	unheld := bound.outside(leases)
	if len(unheld) == 0 {
		return nil
	}
	// A mark is on a number, whatever the protocol or address.
	slices.SortFunc(unheld, func(a, b api.Port) int { return cmp.Compare(a.HostPort, b.HostPort) })
	unheld = slices.CompactFunc(unheld, func(a, b api.Port) bool { return a.HostPort == b.HostPort })

	placeholder := api.Lease{ID: "agent-busy-" + strings.ToLower(rand.Text()), TTL: placeholderTTL}
	for _, ports := range append([]sockets{{}}, slices.Collect(slices.Chunk(unheld, api.MaxPorts))...) {
		placeholder.Ports = ports
		if _, err := a.Client.Sync(ctx, api.SyncRequest{Node: a.Node.Name, Leases: []api.Lease{placeholder}}); err != nil {
			return err
		}
	}
	_, err := a.Client.Free(ctx, api.FreeRequest{Node: a.Node.Name, ID: placeholder.ID, Busy: true})
	return err
}
