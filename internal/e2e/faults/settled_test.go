package faults

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

// census is what a cluster holds. It is no snapshot, so it may be at odds with
// itself until the cluster has settled.
type census struct {
	placements []api.Placement
	leases     []api.Lease
	nodes      []api.Node
}

func takeCensus(ctx context.Context, via *portdtest.Client) (census, error) {
	placements, placementsErr := listAll[api.Placement](ctx, via, "/v1/placements")
	leases, leasesErr := listAll[api.Lease](ctx, via, "/v1/leases")
	nodes, nodesErr := listAll[api.Node](ctx, via, "/v1/nodes")
	return census{placements, leases, nodes}, errors.Join(placementsErr, leasesErr, nodesErr)
}

func listAll[T any](ctx context.Context, via *portdtest.Client, path string) (items []T, _ error) {
	for query := ""; ; {
		page, err := call[api.List[T]](ctx, via, http.MethodGet, path+query, nil)
		if items = append(items, page.Items...); err != nil || page.Next == "" {
			return items, err
		}
		query = "?cursor=" + url.QueryEscape(page.Next)
	}
}

// leftovers returns what portd has yet to clear away, now that nobody renews anything.
func (c census) leftovers() error {
	var problems []error
	virtual := map[string]bool{}
	for _, n := range c.nodes {
		virtual[n.Name] = n.Status.Virtual
		if n.Status.Virtual && !slices.ContainsFunc(c.leases, func(l api.Lease) bool { return l.Node == n.Name }) {
			problems = append(problems, fmt.Errorf("the virtual node %s is empty", n.Name))
		}
	}

	held := map[string][]holding{}
	for _, l := range c.leases {
		if l.TTL != 0 {
			problems = append(problems, fmt.Errorf("the lease %s on %s has not ended; it shows %v left", l.ID, l.Node, l.ExpiresIn))
		}
		if name, owned := strings.CutPrefix(l.ID, api.PlacementPrefix); owned {
			held[name] = append(held[name], holdingOfLease(l))
		}
	}
	for _, p := range c.placements {
		backs := func(h holding) bool {
			return slices.Equal(h.ports, portsOf(p.Ports)) && (h.node == p.Node || p.State == api.Pending && virtual[h.node])
		}
		if leases := held[p.Name]; len(leases) != 1 || !backs(leases[0]) {
			problems = append(problems, fmt.Errorf("the placement %s is %s with %v, but has the leases %v", p.Name, p.State, holding{p.Node, portsOf(p.Ports)}, leases))
		}
		delete(held, p.Name)
	}
	for name, leases := range held {
		problems = append(problems, fmt.Errorf("the leases %v have no placement %s", leases, name))
	}
	return errors.Join(problems...)
}

// awaitSettled waits for a census without leftovers, and ends each placement's
// biography with it. That shows any that was lost, or came back, after its client had moved on.
func awaitSettled(t *testing.T, via *portdtest.Client, h *history) {
	t.Helper()
	var final census
	var when span
	portdtest.Eventually(t, func() (err error) {
		when.from = h.now()
		if final, err = takeCensus(t.Context(), via); err != nil {
			return err
		}
		when.to = h.now()
		return final.leftovers()
	})
	if len(final.placements) == 0 {
		t.Error("the round proves too little: no placement is left at its end")
	}

	for who := range biographies(h.visits) {
		if !who.placement {
			continue
		}
		last := visit{span: when, tenant: who, verb: look, finding: absent}
		if at := slices.IndexFunc(final.placements, func(p api.Placement) bool { return p.Name == who.name }); at >= 0 {
			last.finding, last.holding = present, portdtest.Must(holdingOfPlacement(final.placements[at]))(t)
		}
		h.addVisit(last)
	}
}
