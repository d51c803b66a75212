package faults

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/portd/portd/api"
)

var (
	errNotCleared    = errors.New("something that has ended is not cleared away")
	errNoOwner       = errors.New("a lease has no owner")
	errNoLease       = errors.New("an owner does not have exactly its lease")
	errProcesses     = errors.New("the processes are not those of the leases")
	errReservations  = errors.New("the reserved node ports are not those of the services")
	errSetUnsettled  = errors.New("a set has not reached its number")
	errStatusWrong   = errors.New("a set's status is not the sum of its servers")
	errNotAutoscaled = errors.New("an autoscaler has not reached its number")
)

// leftovers returns what portd has yet to do, now that only the agents still act.
func (c census) leftovers() error {
	return errors.Join(slices.Concat(
		c.uncleared(), c.mismatchedLeases(), c.mismatchedProcesses(), c.mismatchedReservations(),
		c.unsettledSets(), c.unsettledAutoscalers(), c.unendedRollouts(), c.unexpiredClaims(),
	)...)
}

func (c census) uncleared() (problems []error) {
	for _, n := range c.nodes {
		if n.Status.Virtual && !slices.ContainsFunc(c.leases, func(l api.Lease) bool { return l.Node == n.Name }) {
			problems = append(problems, fmt.Errorf("%w: the virtual node %s is empty", errNotCleared, n.Name))
		}
	}
	for _, l := range c.leases {
		if l.TTL != 0 || l.Stopping {
			problems = append(problems, fmt.Errorf("%w: the lease %s on %s shows %v left", errNotCleared, l.ID, l.Node, l.ExpiresIn))
		}
	}
	for _, set := range c.sets {
		if set.Deleting {
			problems = append(problems, fmt.Errorf("%w: the set %s is being deleted", errNotCleared, set.Name))
		}
	}
	return problems
}

// mismatchedLeases pairs placements and servers with the leases of portd's own.
func (c census) mismatchedLeases() (problems []error) {
	held := map[string][]holding{}
	for _, l := range c.leases {
		if api.IsOwnID(l.ID) {
			held[l.ID] = append(held[l.ID], holdingOfLease(l))
		}
	}
	pair := func(id string, shown holding) {
		backs := func(h holding) bool {
			if shown.node != "" {
				return h.node == shown.node && slices.Equal(h.ports, shown.ports)
			}
			// A Pending server need not show its ports.
			isVirtual := slices.ContainsFunc(c.nodes, func(n api.Node) bool { return n.Name == h.node && n.Status.Virtual })
			return isVirtual && (len(shown.ports) == 0 || slices.Equal(h.ports, shown.ports))
		}
		if leases := held[id]; len(leases) != 1 || !backs(leases[0]) {
			problems = append(problems, fmt.Errorf("%w: %s shows %v, and has the leases %v", errNoLease, id, shown, leases))
		}
		delete(held, id)
	}
	for _, p := range c.placements {
		pair(api.PlacementPrefix+p.Name, holding{p.Node, portsOf(p.Ports)})
	}
	for _, s := range c.servers {
		pair(api.ServerLeaseID(s.Set, s.Name), holding{s.Node, portsOf(s.Ports)})
	}
	for id, leases := range held {
		problems = append(problems, fmt.Errorf("%w: %s has %v", errNoOwner, id, leases))
	}
	return problems
}

func (c census) mismatchedProcesses() []error {
	var leased []string
	for _, l := range c.leases {
		if _, name, isServer := serverOf(l); isServer && l.Node == hostNode {
			leased = append(leased, name)
		}
	}
	slices.Sort(leased)
	if !slices.Equal(leased, c.processes) {
		return []error{fmt.Errorf("%w: %v run, and %v have leases", errProcesses, c.processes, leased)}
	}
	return nil
}

func (c census) mismatchedReservations() (problems []error) {
	want := map[int]string{}
	for _, s := range c.services {
		for _, port := range holdingOfService(s).ports {
			if other, taken := want[port]; taken {
				problems = append(problems, fmt.Errorf("%w: the services %s and %s have %d", errSharedPort, other, s.Name, port))
			}
			want[port] = s.Name
		}
	}
	for node, reserved := range c.reservations {
		if !maps.Equal(reserved, want) {
			problems = append(problems, fmt.Errorf("%w: %s has %v, want %v", errReservations, node, reserved, want))
		}
	}
	return problems
}

func (c census) unsettledSets() (problems []error) {
	for _, set := range c.sets {
		states := map[api.ServerState]int{}
		var servers int
		var claims int64
		for _, s := range c.servers {
			if s.Set == set.Name {
				servers++
				states[s.State]++
				claims += s.Counters[claimsCounter].Count
			}
		}
		idle := api.ServerPending
		if slices.ContainsFunc(c.nodes, func(n api.Node) bool { return !n.Status.Virtual && n.Status.Ready && n.Labels.Match(set.NodeSelector) }) {
			idle = api.ServerReady
		}
		allocated := states[api.ServerAllocated]
		protected := allocated + states[api.ServerReserved]
		if want := max(*set.Replicas, protected); servers != want || states[idle] != want-protected {
			problems = append(problems, fmt.Errorf("%w: %s has %v, want %d that are %s or protected", errSetUnsettled, set.Name, states, want, idle))
		}
		if s := set.Status; s.Replicas != servers-states[api.ServerShutdown] || s.ReadyReplicas != states[api.ServerReady] ||
			s.AllocatedReplicas != allocated || s.Counters[claimsCounter].Count != claims {
			problems = append(problems, fmt.Errorf("%w: %s shows %+v, but has %v with %d claims", errStatusWrong, set.Name, s, states, claims))
		}
	}
	return problems
}

func (c census) unsettledAutoscalers() (problems []error) {
	for _, a := range c.autoscalers {
		at := slices.IndexFunc(c.sets, func(set api.Set) bool { return set.Name == a.Name })
		if at < 0 {
			problems = append(problems, fmt.Errorf("%w: the set %s is gone", errNotAutoscaled, a.Name))
			continue
		}
		set, policy := c.sets[at], a.Policy.Buffer
		want := min(set.Status.AllocatedReplicas+int(policy.BufferSize.Value), policy.MaxReplicas)
		if *set.Replicas != want || a.Status.DesiredReplicas != want || a.Status.CurrentReplicas != set.Status.Replicas || !a.Status.AbleToScale {
			problems = append(problems, fmt.Errorf("%w: %s has %d replicas and the status %+v, want %d", errNotAutoscaled, a.Name, *set.Replicas, a.Status, want))
		}
	}
	return problems
}
