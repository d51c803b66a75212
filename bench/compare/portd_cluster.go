package main

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/cli/bench/load"
)

// A portdCluster is a running cluster with default flags.
type portdCluster struct {
	version string
	members []*portdMember
}

func startPortdOfThree(ctx context.Context, l *lab) (deployment, error) {
	c, err := formPortdCluster(ctx, l)
	if err != nil {
		return deployment{}, err
	}
	var addrs []string
	for _, m := range c.members {
		addrs = append(addrs, m.addr())
	}
	return deployment{version: c.version, locate: fixedAddrs(addrs...), dial: dialHTTP, isTransient: load.IsFromElection}, nil
}

// formPortdCluster returns once the cluster has settled.
func formPortdCluster(ctx context.Context, l *lab) (*portdCluster, error) {
	version, err := portdVersion(l.portd)
	if err != nil {
		return nil, err
	}
	members, err := preparePortdMembers(l, threeNames)
	if err != nil {
		return nil, err
	}
	var peers []string
	for _, m := range members {
		peers = append(peers, m.peerAddr())
	}
	for _, m := range members {
		m.flags = []string{"--name", m.name, "--bootstrap-expect", strconv.Itoa(len(members)), "--join", strings.Join(peers, ",")}
		if err := m.launch(l); err != nil {
			return nil, err
		}
	}
	c := &portdCluster{version: version, members: members}
	_, err = c.settle(ctx)
	return c, err
}

// settle waits until every member has caught up and the leaders are spread, so
// that no handover falls into a measurement. It returns the shards as they are then.
func (c *portdCluster) settle(ctx context.Context) ([]api.Shard, error) {
	for _, m := range c.members {
		if err := m.process.await(ctx, readyz(m.addr())); err != nil {
			return nil, fmt.Errorf("member %s: %w", m.name, err)
		}
	}
	var view api.Cluster
	asked := c.members[0]
	err := asked.process.await(ctx, func(ctx context.Context) (err error) {
		if view, err = describeCluster(ctx, asked.addr()); err != nil {
			return err
		}
		return checkSpread(view.Shards, threeNames)
	})
	return view.Shards, err
}

func describeCluster(ctx context.Context, addr string) (view api.Cluster, err error) {
	body, err := httpGet(ctx, addr, "/v1/cluster")
	if err == nil {
		err = json.Unmarshal(body, &view)
	}
	return view, err
}

// checkSpread fails unless every member votes in every shard, and leads its share of them.
func checkSpread(shards []api.Shard, members []string) error {
	led := map[string]int{}
	for _, name := range members {
		led[name] = 0
	}
	for _, s := range shards {
		if !slices.Contains(members, s.Leader) || len(s.Replicas) != len(members) {
			return fmt.Errorf("shard %d has the leader %q and the replicas %v", s.ID, s.Leader, s.Replicas)
		}
		led[s.Leader]++
	}
	if counts := slices.Collect(maps.Values(led)); slices.Max(counts)-slices.Min(counts) > 1 {
		return fmt.Errorf("the leaders are not spread: %v", led)
	}
	return nil
}
