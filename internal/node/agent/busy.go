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

// An agent's complete sync vouches for the whole machine, but it knows only the
// leases of servers. Other programs, such as portd run, may use ports that were
// granted after the backup. The agent has those marked busy, which keeps picks
// off them, and lets their owners have them adopted.

const (
	// busyInterval is well within the five minutes for which a port stays busy.
	busyInterval = time.Minute
	// placeholderTTL ends the placeholder of an agent that is killed.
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

// protectForeign keeps picks off those of other programs' sockets that are in a range of the node.
func (a *agent) protectForeign(ctx context.Context, node api.Node, foreign sockets) error {
	var spans api.PortList
	for r, err := range a.Client.Ranges(ctx) {
		if err != nil {
			return err
		}
		list, err := api.ParsePortList(cmp.Or(node.Ranges[r.Name], r.Ports))
		if err != nil {
			return err
		}
		spans = append(spans, list...)
	}
	foreign = slices.DeleteFunc(foreign, func(socket api.Port) bool {
		return !slices.ContainsFunc(spans, func(s api.Span) bool { return int(s.First) <= socket.HostPort && socket.HostPort <= int(s.Last) })
	})
	a.foreign.Store(&foreign)
	return a.markBusy(ctx, foreign)
}

// keepBusy marks the foreign sockets again, for as long as they stay bound.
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

// markBusy marks the sockets that no lease holds. A sync does that to the ports
// that it reports under the id of a lease with other ports, here an empty
// placeholder. A lease that held them, however briefly, would pass for a new owner.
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
