package faults

import (
	"errors"
	"testing"
	"time"

	"github.com/portd/portd/api"
)

func wantVerdict(t *testing.T, want error, anomalies ...error) {
	t.Helper()
	if got := errors.Join(anomalies...); !errors.Is(got, want) {
		t.Errorf("the verdict is %v, want %v", got, want)
	}
}

// during is the second that begins at a time.
func during(second time.Duration) span { return span{second * time.Second, (second + 1) * time.Second} }

func TestClaimsTellAnomaliesFromDoubt(t *testing.T) {
	got := func(second time.Duration, match, server string) attempt {
		return attempt{span: during(second), name: match + ".2", match: match, hasID: true, got: claimShown{server, match, match + ".2", 1}}
	}
	var (
		first, second = got(0, "a", "s1"), got(4, "b", "s1")
		lost          = attempt{span: during(0), name: "a.1", match: "a", hasID: true, err: api.ErrOutcomeUnknown}
		landed        = map[claimShown]time.Duration{{"s2", "a", "a.1", 1}: 3 * time.Second}
		endOfA        = func(second time.Duration, reuse bool) map[string]matchEnd {
			return map[string]matchEnd{"a": {at: second * time.Second, reuse: reuse}}
		}
		endOfS1 = map[string]time.Duration{"s1": time.Second / 2}
	)
	for _, c := range []struct {
		name string
		want error
		log  claimLog
	}{
		{"a server that is given back", nil, claimLog{attempts: []attempt{first, second}, ends: endOfA(2, true)}},
		{"a late copy after its match", nil, claimLog{attempts: []attempt{lost, first}, sightings: landed, ends: endOfA(2, false)}},
		{"a server that ends during its claim", nil, claimLog{attempts: []attempt{first}, serverEnds: endOfS1}},

		{"a server that is given back too late", errClaimedTwice, claimLog{attempts: []attempt{first, second}, ends: endOfA(6, true)}},
		{"a server that was shut down", errClaimedTwice, claimLog{attempts: []attempt{first, second}, ends: endOfA(2, false)}},
		{"a late copy during its match", errRepeatActed, claimLog{attempts: []attempt{lost, first}, sightings: landed}},
		{"a server that had ended", errDeadServer, claimLog{attempts: []attempt{second}, serverEnds: endOfS1}},
	} {
		t.Run(c.name, func(t *testing.T) { wantVerdict(t, c.want, c.log.judge()...) })
	}
}

func TestCountsTellAnomaliesFromDoubt(t *testing.T) {
	read := func(second time.Duration, shown int64) count {
		return count{outcome: outcome{span: during(second)}, shown: shown}
	}
	increment := func(second time.Duration, shown int64, err error) count {
		return count{outcome: outcome{span: during(second), err: err}, increment: true, shown: shown}
	}
	uncertain := increment(0, 0, api.ErrOutcomeUnknown)
	for _, c := range []struct {
		name   string
		want   error
		counts []count
	}{
		{"an uncertain increment that lands late", nil, []count{uncertain, read(2, 0), read(4, 1)}},
		{"an uncertain increment and its repeat", nil, []count{uncertain, increment(2, 1, nil), read(4, 1)}},

		{"an uncertain increment that lands beside its repeat", errCountDoubled, []count{uncertain, increment(2, 1, nil), read(4, 2)}},
		{"a refused increment that lands", errCountDoubled, []count{increment(0, 0, api.ErrUnavailable), read(2, 1)}},
		{"an answered increment that is undone", errCountLost, []count{increment(0, 1, nil), read(2, 0)}},
		{"two increments of one version", errCountLost, []count{increment(0, 1, nil), increment(0, 1, nil)}},
	} {
		t.Run(c.name, func(t *testing.T) { wantVerdict(t, c.want, judgeCounts(c.counts)...) })
	}
}

func TestInventoriesShowSharedPorts(t *testing.T) {
	service := []visit{{span: during(2), tenant: tenant{name: "web", kind: serviceKind}, verb: claim, finding: present, holding: holding{everyNode, []int{7000}}}}
	at := func(second time.Duration, held ...heldPort) []inventory {
		return []inventory{{span: during(second), node: "n1", held: held}}
	}
	wantVerdict(t, nil, judgeTenants(service, at(0, heldPort{"a", 7000}, heldPort{"b", 7001}))...)
	wantVerdict(t, errSharedPort, judgeTenants(service, at(4, heldPort{"a", 7000}))...)
	wantVerdict(t, errSharedPort, judgeTenants(nil, at(0, heldPort{"a", 7001}, heldPort{"b", 7001}))...)
}

func TestAWaitIsCalledOffOnlyByAFree(t *testing.T) {
	wait := operation{span: during(2), request: allocate{wait: shortWait}, answer: calledOff}
	wantVerdict(t, nil, judgeWaits([]operation{{span: during(0), request: free{}, answer: unknown{}}, wait})...)
	wantVerdict(t, errWaitNoCause, judgeWaits([]operation{{span: during(0), request: free{}, answer: freed(false)}, wait})...)
}

// settledCensus has one of everything.
func settledCensus() census {
	port := func(number int) []api.Port { return []api.Port{{HostPort: number}} }
	complete := api.RolloutStatus{State: api.RolloutComplete}
	return census{
		nodes:      []api.Node{{Name: "n1"}, {Name: hostNode, Status: api.NodeStatus{Ready: true}}},
		placements: []api.Placement{{Name: "p", Node: "n1", Ports: port(7000)}},
		leases:     []api.Lease{{Node: "n1", ID: "placement/p", Ports: port(7000)}, {Node: hostNode, ID: "set/s/s-1", Ports: port(7001)}},
		sets:       []api.Set{{Name: "s", Replicas: new(1), Status: api.SetStatus{Replicas: 1, ReadyReplicas: 1, UpdatedReplicas: 1, Rollout: complete}}},
		servers:    []api.Server{{Set: "s", Name: "s-1", State: api.ServerReady, Node: hostNode, Ports: port(7001)}},
		processes:  []string{"s-1"},
		autoscalers: []api.Autoscaler{{
			Name:   "s",
			Policy: api.Policy{Buffer: &api.BufferPolicy{BufferSize: api.BufferSize{Value: 1}, MaxReplicas: 5}},
			Status: api.AutoscalerStatus{CurrentReplicas: 1, DesiredReplicas: 1, AbleToScale: true},
		}},
		services:     []api.Service{{Name: "web", Ports: []api.ServicePort{{NodePort: 7020}}}},
		reservations: map[string]map[int]string{"n1": {7020: "web"}},
	}
}

func TestACensusShowsLeftovers(t *testing.T) {
	for _, c := range []struct {
		name  string
		want  error
		plant func(*census)
	}{
		{"nothing", nil, func(*census) {}},
		{"a lease without its placement", errNoOwner, func(c *census) { c.placements = nil }},
		{"a lease without its server", errNoOwner, func(c *census) { c.servers = nil }},
		{"a placement without its lease", errNoLease, func(c *census) { c.leases = c.leases[1:] }},
		{"a server without its lease", errNoLease, func(c *census) { c.leases = c.leases[:1] }},
		{"a placement with two leases", errNoLease, func(c *census) { c.leases = append(c.leases, api.Lease{Node: "n2", ID: "placement/p"}) }},
		{"a server with other ports than its lease", errNoLease, func(c *census) { c.servers[0].Ports[0].HostPort++ }},
		{"a process without a lease", errProcesses, func(c *census) { c.processes = append(c.processes, "s-2") }},
		{"a server without a process", errProcesses, func(c *census) { c.processes = nil }},
		{"a reservation without its service", errReservations, func(c *census) { c.services = nil }},
		{"a service that a shard lacks", errReservations, func(c *census) { c.reservations["n2"] = nil }},
		{"two services with one number", errSharedPort, func(c *census) { c.services = append(c.services, c.services[0]) }},
		{"a lease that outlives its TTL", errNotCleared, func(c *census) { c.leases[0].TTL = api.MinTTL }},
		{"a stop that never ends", errNotCleared, func(c *census) { c.leases[1].Stopping = true }},
		{"a set that never goes", errNotCleared, func(c *census) { c.sets[0].Deleting = true }},
		{"an empty virtual node", errNotCleared, func(c *census) { c.nodes = append(c.nodes, api.Node{Status: api.NodeStatus{Virtual: true}}) }},
		{"a set that stays short", errSetUnsettled, func(c *census) { c.sets[0].Replicas = new(2) }},
		{"a server that stays Starting", errSetUnsettled, func(c *census) { c.servers[0].State = api.ServerStarting }},
		{"a status that has drifted", errStatusWrong, func(c *census) { c.sets[0].Status.AllocatedReplicas++ }},
		{"an old server that stays Ready", errRolloutUnended, func(c *census) { c.sets[0].Revision++ }},
		{"a rollout that stays Progressing", errRolloutUnended, func(c *census) { c.sets[0].Status.Rollout.State = api.RolloutProgressing }},
		{"a rollout that is Complete with an old match", errRolloutUnended, func(c *census) { c.sets[0].Revision, c.servers[0].State = 1, api.ServerAllocated }},
		{"a count of updated servers that has drifted", errStatusWrong, func(c *census) { c.sets[0].Status.UpdatedReplicas++ }},
		{"an unconfirmed claim that stays", errNotExpired, func(c *census) {
			c.servers[0].State, c.servers[0].Labels = api.ServerAllocated, api.Labels{matchLabel: abandonedPrefix}
		}},
		{"an autoscaler that has stopped", errNotAutoscaled, func(c *census) { c.autoscalers[0].Policy.Buffer.BufferSize.Value++ }},
	} {
		t.Run(c.name, func(t *testing.T) {
			planted := settledCensus()
			c.plant(&planted)
			wantVerdict(t, c.want, planted.leftovers())
		})
	}
}
