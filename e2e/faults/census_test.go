package faults

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

// census is what a cluster holds. It is no snapshot, so it may be at odds with
// itself until the cluster has settled.
type census struct {
	span
	placements  []api.Placement
	leases      []api.Lease
	nodes       []api.Node
	sets        []api.Set
	servers     []api.Server
	autoscalers []api.Autoscaler
	services    []api.Service
	// reservations have, for a node of each shard, the service that holds each number there.
	reservations map[string]map[int]string
	// processes are the names of the servers that run under the real agents.
	processes []string
}

func takeCensus(ctx context.Context, via *portdtest.Client) (c census, _ error) {
	err := errors.Join(
		listAll(ctx, via, "/v1/placements", &c.placements),
		listAll(ctx, via, "/v1/leases", &c.leases),
		listAll(ctx, via, "/v1/nodes", &c.nodes),
		listAll(ctx, via, "/v1/sets", &c.sets),
		listAll(ctx, via, "/v1/autoscalers", &c.autoscalers),
		listAll(ctx, via, "/v1/services", &c.services),
	)
	for _, set := range c.sets {
		err = errors.Join(err, listAll(ctx, via, "/v1/sets/"+set.Name+"/servers", &c.servers))
	}
	c.reservations = map[string]map[int]string{}
	for shard := 0; shard < shards && err == nil; shard++ {
		c.reservations[machineOn(shard)], err = reservationsOn(ctx, via, machineOn(shard))
	}
	return c, err
}

// listAll appends the items of all pages.
func listAll[T any](ctx context.Context, via *portdtest.Client, path string, items *[]T) error {
	for query := ""; ; {
		page, err := call[api.List[T]](ctx, via, http.MethodGet, path+query, nil)
		if *items = append(*items, page.Items...); err != nil || page.Next == "" {
			return err
		}
		query = "?cursor=" + url.QueryEscape(page.Next)
	}
}

func reservationsOn(ctx context.Context, via *portdtest.Client, node string) (map[int]string, error) {
	reserved := map[int]string{}
	for port := firstServicePort; port <= probedPort; port++ {
		holders, err := holdersOf(ctx, via, node, port)
		if err != nil {
			return nil, err
		}
		for _, holder := range holders {
			if name, isService := strings.CutPrefix(holder, api.ServicePrefix); isService {
				reserved[port] = name
			}
		}
	}
	return reserved, nil
}

// takeCensus tries until all its requests are answered.
func (r *round) takeCensus() census {
	r.t.Helper()
	return r.awaitCensus(func(census) error { return nil })
}

func (r *round) awaitCensus(check func(census) error) (c census) {
	r.t.Helper()
	portdtest.Eventually(r.t, func() (err error) {
		time.Sleep(lookPause)
		from := r.history.now()
		if c, err = takeCensus(r.t.Context(), r.cluster[0].Client); err != nil {
			return err
		}
		c.span, c.processes = span{from, r.history.now()}, r.host.running()
		return check(c)
	})
	return c
}

// awaitSettled waits for a census without leftovers, and ends the history with it.
// That shows anything that was lost, or came back, after its client had moved on.
func (r *round) awaitSettled() census {
	r.t.Helper()
	final := r.awaitCensus(census.leftovers)
	h, when := r.history, final.span
	h.addSightings(slices.DeleteFunc(slices.Clone(final.servers), func(s api.Server) bool { return s.State != api.ServerAllocated }), when)
	h.addScores(final)
	holdings := final.holdings()
	h.update(func() {
		h.inventories = append(h.inventories, inventoriesOf(final.leases, when)...)
		for who := range biographies(h.visits) {
			last := visit{span: when, tenant: who, verb: look, finding: absent}
			if found, exists := holdings[tenant{name: who.name, kind: who.kind}]; exists {
				last.finding, last.holding = present, found
			}
			// A match that is over may have a server again, by a late copy of its claim.
			if _, over := h.claims.ends[who.name]; who.kind != leaseKind && !over {
				h.visits = append(h.visits, last)
			}
		}
	})
	return final
}

// holdings returns the placements, services and matches, as tenants without a TTL.
func (c census) holdings() map[tenant]holding {
	all := map[tenant]holding{}
	for _, p := range c.placements {
		all[tenant{name: p.Name, kind: placementKind}] = holding{p.Node, portsOf(p.Ports)}
	}
	for _, s := range c.services {
		all[tenant{name: s.Name, kind: serviceKind}] = holdingOfService(s)
	}
	for _, s := range c.servers {
		if s.State.Protected() {
			all[tenant{name: s.Labels[matchLabel], kind: matchKind}] = holding{s.Node, portsOf(s.Ports)}
		}
	}
	return all
}
