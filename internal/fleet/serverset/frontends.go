package serverset

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/object"
	"github.com/portd/portd/raftfsm"
)

// A server that was a backend keeps running after it is stopped, until the balancer of each
// of its set's LoadBalancer services has dropped it, or the set's stopDelay has passed.

// Such a service is stored beside its set, as SET/SERVICE. The set need not exist.
const frontendKind object.Kind[struct{}] = "frontend"

// Frontend is a LoadBalancer service that sends traffic to the servers of a set.
type Frontend struct {
	Set     string `json:"set"`
	Service string `json:"service"`
}

type frontendChange struct {
	Frontend
	Present bool `json:"present"`
}

type acknowledgement struct {
	Frontend
	Version uint64 `json:"version"`
}

// SetFrontend stores whether a service is a frontend of a set.
func (s *Sets) SetFrontend(ctx context.Context, set, service string, present bool) error {
	_, err := s.setFrontend.Run(ctx, s.cluster.ShardOf(set), frontendChange{Frontend{set, service}, present})
	return err
}

// Frontends returns those of all sets.
func (s *Sets) Frontends(ctx context.Context) ([]Frontend, error) {
	parts, err := s.frontends.Gather(ctx, s.cluster.Shards(), struct{}{})
	return slices.Concat(parts...), err
}

func listFrontends(view *raftfsm.View, _ struct{}) (all []Frontend) {
	for record := range view.Records(string(frontendKind), "") {
		set, service, _ := strings.Cut(record.Name, "/")
		all = append(all, Frontend{set, service})
	}
	return all
}

// Acknowledge notes that a service's balancer sends nothing new to any server that was not serving in
// the list of the set's servers with that version. It is not stored, so after a failover stops wait for the next.
func (s *Sets) Acknowledge(ctx context.Context, set, service, version string) error {
	changes, err := strconv.ParseUint(version, 10, 64)
	if err != nil {
		return api.Errorf(api.ErrInvalid, "%.64q is not the version of a list of servers", version)
	}
	_, err = s.acknowledge.Run(ctx, s.cluster.ShardOf(set), acknowledgement{Frontend{set, service}, changes})
	return err
}

// frontends has the version that each service of a set has acknowledged.
type frontends map[string]map[string]uint64

func (all frontends) add(f Frontend) {
	if all[f.Set] == nil {
		all[f.Set] = map[string]uint64{}
	}
	all[f.Set][f.Service] = 0
}

func (c *controller) setFrontend(change frontendChange) (none struct{}, _ error) {
	name := within(change.Set, change.Service)
	switch _, known := c.frontends[change.Set][change.Service]; {
	case known == change.Present:
	case change.Present:
		c.frontends.add(change.Frontend)
		c.write(frontendKind.Put(object.Stored[struct{}]{Name: name}))
	default:
		delete(c.frontends[change.Set], change.Service)
		if len(c.frontends[change.Set]) == 0 {
			delete(c.frontends, change.Set)
		}
		c.erase(string(frontendKind), name)
		c.releaseDelayed(c.sets[change.Set])
	}
	return none, nil
}

func (c *controller) acknowledge(ack acknowledgement) (none struct{}, _ error) {
	set := c.sets[ack.Set]
	// A version from the future is from the cluster before a restore.
	if before, known := c.frontends[ack.Set][ack.Service]; known && set != nil && ack.Version <= set.Changes {
		c.frontends[ack.Set][ack.Service] = max(before, ack.Version)
		c.releaseDelayed(set)
	}
	return none, nil
}

// releaseDelayed has the next pass look at the servers that need wait no longer. The set may be nil.
func (c *controller) releaseDelayed(set *setState) {
	if set == nil {
		return
	}
	for name := range set.delayed {
		if !c.awaitsBalancers(set, set.servers[name]) {
			set.staleServers.put(name, true)
			c.queuePass(set)
		}
	}
}

// awaitsBalancers reports whether a server that has ended still runs, and may still be sent new traffic.
func (c *controller) awaitsBalancers(set *setState, s *server) bool {
	if s.hasExited() || s.Address == "" || *set.StopDelay == 0 {
		return false
	}
	for _, acknowledged := range c.frontends[set.Name] {
		if acknowledged < s.ServedUntil {
			return true
		}
	}
	return false
}
