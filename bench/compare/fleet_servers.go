package main

import (
	"context"
	"fmt"
	"log"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/portd/portd/api"
	"github.com/portd/portd/shard"
)

const (
	largeSet       = "lobby"
	serversPerNode = 20

	// Claims go out at this interval, whether or not earlier ones have been
	// answered, so that a stall counts for as long as it lasts.
	claimInterval = 10 * time.Millisecond
	idleClaims    = 100
	// claimedServers is the size of the claimed set. It covers claims that take 2 s.
	claimedServers = 400
)

// putSetNodes registers nodes that name the large set, and have just room for n servers.
func (d *driver) putSetNodes(ctx context.Context, n int) error {
	return d.putNodes(ctx, (n+serversPerNode-1)/serversPerNode, func(_ int, node *api.Node) {
		node.Capacity, node.Sets = new(serversPerNode), map[string]bool{largeSet: true}
	})
}

// scaleTo creates or scales a set, and waits until it has exactly n servers, each on a node.
// No agent reports or frees them, so the set has no limit on those in flight and no stopGrace.
func (d *driver) scaleTo(ctx context.Context, name string, n int) error {
	_, err := d.PutSet(ctx, api.Set{
		Name: name, Replicas: &n, StopGrace: new(api.Duration(0)),
		Limits: api.SetLimits{MaxInFlight: api.MaxReplicas}, Template: &api.Template{Ports: gamePorts},
	})
	if err != nil {
		return err
	}
	return poll(ctx, func() error {
		set, err := d.Set(ctx, name)
		if err != nil {
			return err
		}
		if set.Status.Replicas != n || set.Status.ShutdownReplicas != 0 {
			return fmt.Errorf("%s has %d servers of %d, and %d shutting down", name, set.Status.Replicas, n, set.Status.ShutdownReplicas)
		}
		pending, err := d.ServerPage(ctx, name, api.ServerFilter{State: api.ServerPending}, api.Page{Limit: 1})
		if err == nil && len(pending.Items) > 0 {
			err = fmt.Errorf("%s has Pending servers", name)
		}
		return err
	})
}

func (d *driver) measureScaling(ctx context.Context, n int) (outcome, error) {
	return d.measure(ctx, func() error { return d.scaleTo(ctx, largeSet, n) }, func() error { return d.member.checkLeases(ctx, n) })
}

func (d *driver) prepareLargeSet(ctx context.Context, n int) error {
	if err := d.putSetNodes(ctx, n); err != nil {
		return err
	}
	return d.scaleTo(ctx, largeSet, n)
}

func addServers(ctx context.Context, d *driver, n int) (outcome, error) {
	if err := d.putSetNodes(ctx, n); err != nil {
		return outcome{}, err
	}
	return d.measureScaling(ctx, n)
}

func stopServers(ctx context.Context, d *driver, n int) (outcome, error) {
	if err := d.prepareLargeSet(ctx, n); err != nil {
		return outcome{}, err
	}
	return d.measureScaling(ctx, n/2)
}

// claimBesideScaleDown times claims on a small set, first on an idle member and then while the large set halves.
func claimBesideScaleDown(ctx context.Context, d *driver, n int) (outcome, error) {
	if err := d.prepareLargeSet(ctx, n); err != nil {
		return outcome{}, err
	}
	set, err := d.prepareClaimedSet(ctx)
	if err != nil {
		return outcome{}, err
	}
	if _, err := d.rest(ctx); err != nil {
		return outcome{}, err
	}
	idle, err := d.medianClaim(ctx, set, func() error { return pause(ctx, idleClaims*claimInterval) })
	if err != nil {
		return outcome{}, err
	}
	var busy time.Duration
	result, err := d.measure(ctx, func() (err error) {
		busy, err = d.medianClaim(ctx, set, func() error { return d.scaleTo(ctx, largeSet, n/2) })
		return err
	}, func() error { return d.member.checkLeases(ctx, n/2+claimedServers) })
	result.idleClaim, result.busyClaim = idle, busy
	return result, err
}

// prepareClaimedSet returns the name of a new set of Ready servers, on the large set's shard.
func (d *driver) prepareClaimedSet(ctx context.Context) (string, error) {
	cluster, err := d.Cluster(ctx)
	if err != nil {
		return "", err
	}
	name, shards := "arena", len(cluster.Shards)
	for i := 0; shard.Of(name, shards) != shard.Of(largeSet, shards); i++ {
		name = numbered("arena", i)
	}
	if _, err := d.PutNode(ctx, api.Node{Name: name, Address: "10.1.0.1", Sets: map[string]bool{name: true}}); err != nil {
		return "", err
	}
	if err := d.scaleTo(ctx, name, claimedServers); err != nil {
		return "", err
	}
	for server, err := range d.Servers(ctx, name, api.ServerFilter{}) {
		if err == nil {
			err = d.makeReady(ctx, server)
		}
		if err != nil {
			return "", err
		}
	}
	return name, nil
}

func (d *driver) makeReady(ctx context.Context, server api.Server) error {
	_, err := d.ChangeServer(ctx, server.Set, server.Name, api.ServerChange{State: api.ServerReady, IfVersion: server.Version})
	return err
}

// medianClaim claims servers for as long as meanwhile runs, and makes each Ready again.
func (d *driver) medianClaim(ctx context.Context, set string, meanwhile func() error) (time.Duration, error) {
	var (
		mu        sync.Mutex
		latencies series
		claims    errgroup.Group
	)
	claims.SetLimit(claimedServers)
	done := make(chan struct{})
	claims.Go(func() error {
		defer close(done)
		return meanwhile()
	})
	ticker := time.NewTicker(claimInterval)
	defer ticker.Stop()
	for i := 0; ; i++ {
		claims.Go(func() error {
			began := time.Now()
			server, err := d.Claim(ctx, api.ClaimRequest{Sets: []string{set}, ID: fmt.Sprintf("match-%d-%d", began.Unix(), i)})
			if err != nil {
				return err
			}
			mu.Lock()
			latencies = append(latencies, float64(time.Since(began)))
			mu.Unlock()
			return d.makeReady(ctx, server)
		})
		select {
		case <-ticker.C:
		case <-done:
			if err := claims.Wait(); err != nil {
				return 0, err
			}
			median := time.Duration(latencies.median())
			log.Printf("the median of %d claims took %v", len(latencies), median.Round(time.Microsecond))
			return median, nil
		}
	}
}
