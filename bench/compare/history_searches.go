package main

import (
	"context"
	"fmt"
	"log"
	"slices"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/client"
	"github.com/portd/portd/internal/cli/bench/load"
)

// A question is one way to ask who held a port.
type question struct {
	title string
	// moment says which leases it is about: those before the events (0), amid them (1), or after them (2).
	moment int
	hasAt  bool
}

const moments = 3

var questions = []*question{
	{"at the oldest time", 0, true},
	{"at a time in the middle", 1, true},
	{"at the newest time", 2, true},
	{"at any time, for the oldest lease", 0, false},
	{"at any time, for the newest lease", 2, false},
}

// measureSearches writes a long history. Each round then asks about leases of its own, and must find them.
func measureSearches(ctx context.Context, l *lab, opts options, rep *report) error {
	m, err := startPortd(ctx, l)
	if err != nil {
		return err
	}
	c := m.client()
	var sought [moments][]soughtLease
	for moment := range sought {
		if moment > 0 {
			if err := writeEvents(ctx, m, opts.events/(moments-1)); err != nil {
				return err
			}
		}
		if sought[moment], err = holdBriefly(ctx, c, opts.rounds); err != nil {
			return err
		}
	}
	written, err := m.historyUse(ctx)
	if err != nil {
		return err
	}
	rep.note("Who held a port: among %s events, written by batches to %s MB of files, which the system may have cached.", wholeNumber(written.events), inMegabytes(written.bytes))

	rep.history.searches = map[*question]series{}
	for round := range opts.rounds {
		for _, q := range questions {
			took, err := q.ask(ctx, c, sought[q.moment][round])
			if err != nil {
				return fmt.Errorf("who held a port %s: %w", q.title, err)
			}
			rep.history.searches[q] = append(rep.history.searches[q], milliseconds(took))
		}
	}
	return nil
}

func writeEvents(ctx context.Context, m *portdMember, count int) error {
	result, err := load.Run(ctx, load.Config{Dial: load.DialPortd, Addrs: []string{m.addr()}, Conns: batches.conns, Batch: batches.batch, Ops: count})
	log.Printf("wrote %d events in %v", result.Ops, result.Elapsed.Round(time.Millisecond))
	return err
}

// A soughtLease has ended, and was held at a time. Its CreatedAt would not do, as that is rounded down to the second.
type soughtLease struct {
	api.Lease
	heldAt time.Time
}

// holdBriefly grants and frees a lease on each of the load's first nodes.
func holdBriefly(ctx context.Context, c *client.Client, nodes int) (ended []soughtLease, _ error) {
	for node := range load.Node(nodes) {
		lease, err := c.Allocate(ctx, api.AllocateRequest{Node: node.String(), ID: "sought", Ports: gamePort()})
		if err != nil {
			return nil, err
		}
		ended = append(ended, soughtLease{lease, time.Now()})
		if _, err := c.Batch(ctx, api.BatchOp{Free: &api.FreeRequest{Node: lease.Node, ID: lease.ID}}); err != nil {
			return nil, err
		}
	}
	return ended, nil
}

func (q *question) ask(ctx context.Context, c *client.Client, lease soughtLease) (time.Duration, error) {
	query := api.HistoryQuery{Node: lease.Node, Port: uint16(lease.Ports[0].HostPort)}
	if q.hasAt {
		query.At = lease.heldAt
	}
	began := time.Now()
	answer, err := c.History(ctx, query, api.Page{})
	took := time.Since(began)
	if err == nil && !slices.ContainsFunc(answer.Items, func(h api.Holding) bool { return h.Serial == lease.Serial && h.Reason == api.LeaseFreed }) {
		err = fmt.Errorf("the answer %+v lacks the lease %+v", answer, lease)
	}
	return took, err
}

// slowestSearch returns the figures of the question with the highest median.
func (f historyFindings) slowestSearch() (slowest series) {
	for _, figures := range f.searches {
		if slowest == nil || figures.median() > slowest.median() {
			slowest = figures
		}
	}
	return slowest
}
