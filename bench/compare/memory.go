package main

import (
	"context"
	"fmt"
	"log"
	"time"
)

// A population is a way to fill a member, whose heap is then weighed.
type population struct {
	name string
	// share divides -leases.
	share, perNode int
	ttl            time.Duration
}

var (
	plainLeases    = &population{name: "leases", share: 10, perNode: leasesPerNode}
	leasesWithTTLs = &population{name: "leases with TTLs", share: 10, perNode: leasesPerNode, ttl: residentTTL}
	loneLeases     = &population{name: "nodes with one lease", share: 100, perNode: 1}
)

// measureMemory charges the leases with all that a new member's live heap grows by.
func measureMemory(ctx context.Context, l *lab, opts options, rep *report) error {
	rep.note("Memory: the growth of a new member's live heap, with %s leases, or %s nodes with one each.",
		wholeNumber(float64(opts.leases/plainLeases.share)), wholeNumber(float64(opts.leases/loneLeases.share)))
	rep.heap = map[*population]series{}
	for round := range opts.rounds {
		for _, p := range []*population{plainLeases, leasesWithTTLs, loneLeases} {
			bytes, err := weigh(ctx, l, residents{opts.leases / p.share, p.perNode, p.ttl})
			if err != nil {
				return fmt.Errorf("%s: %w", p.name, err)
			}
			log.Printf("round %d/%d  %-20s %.0f B each", round+1, opts.rounds, p.name, bytes)
			rep.heap[p] = append(rep.heap[p], bytes)
		}
	}
	return nil
}

func weigh(ctx context.Context, l *lab, r residents) (bytesPerLease float64, _ error) {
	m, err := startPortd(ctx, l)
	if err != nil {
		return 0, err
	}
	empty, err := m.footprint(ctx)
	if err != nil {
		return 0, err
	}
	if err := r.grantOn(ctx, m); err != nil {
		return 0, err
	}
	full, err := m.footprint(ctx)
	if err != nil {
		return 0, err
	}
	return (full.heap - empty.heap) / float64(r.leases), l.kill(m.process)
}

func heapOf(p *population) func(findings) series {
	return func(f findings) series { return f.heap[p] }
}
