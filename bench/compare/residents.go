package main

import (
	"context"
	"log"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/cli/bench/load"
)

// leasesPerNode is what a node has in most parts, and what one renewal names.
const leasesPerNode = 100

// residents are leases that a member holds through all of its runs.
type residents struct {
	leases, perNode int
	ttl             time.Duration
}

func (r residents) nodes() int { return r.leases / r.perNode }

// gamePort is what the load asks for.
func gamePort() []api.Port { return []api.Port{{Name: "game", Protocol: api.UDP, ContainerPort: 7777}} }

// grantOn grants each node's leases among the others', and not in the order of their ids.
func (r residents) grantOn(ctx context.Context, m *portdMember) error {
	const senders, stride = 4, 37 // the stride has no factor in common with any perNode
	began, c := time.Now(), m.client()
	sending, failed := errgroup.WithContext(ctx)
	sending.SetLimit(senders)
	for first := 0; first < r.leases && failed.Err() == nil; first += api.MaxBatchOps {
		sending.Go(func() error {
			var ops []api.BatchOp
			for i := first; i < min(first+api.MaxBatchOps, r.leases); i++ {
				id := load.AppendID(nil, load.ResidentID(i/r.nodes()*stride%r.perNode))
				ops = append(ops, api.BatchOp{Allocate: &api.AllocateRequest{
					Node: load.Node(i % r.nodes()).String(), ID: string(id), Ports: gamePort(), TTL: api.Duration(r.ttl),
				}})
			}
			_, err := c.Batch(failed, ops...)
			return err
		})
	}
	if err := sending.Wait(); err != nil {
		return err
	}
	log.Printf("granted %d leases on %d nodes in %v", r.leases, r.nodes(), time.Since(began).Round(time.Millisecond))
	return m.checkLeases(ctx, r.leases)
}

// startPortdWithTTLs starts a member that has leases to renew on each of the load's nodes.
func startPortdWithTTLs(ctx context.Context, l *lab) (deployment, error) {
	m, running, err := deployPortd(ctx, l)
	if err != nil {
		return running, err
	}
	return running, residents{load.DefaultNodes * leasesPerNode, leasesPerNode, residentTTL}.grantOn(ctx, m)
}
