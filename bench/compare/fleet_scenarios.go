package main

import (
	"context"
	"fmt"
	"strconv"

	"github.com/portd/portd/api"
)

// A scenario is work for a new member, whose amount is in proportion to a size.
type scenario struct {
	name, title string
	size        int
	run         func(ctx context.Context, d *driver, size int) (outcome, error)
	// figures are what it reports at its size. A scenario without any reports its CPU time, at a tenth of the size too.
	figures []figure
	// inWindows says that it takes all rounds on one member, one after another.
	inWindows bool
}

// A figure is one number of an outcome.
type figure struct {
	name string
	of   func(outcome) float64
}

func (s *scenario) measuresGrowth() bool { return len(s.figures) == 0 }

func (s *scenario) String() string { return s.name }

var (
	serversAdded          = &scenario{name: "added", title: "servers added", size: 100_000, run: addServers}
	claimsBesideScaleDown = &scenario{
		name: "claims", title: "claims while another set halves", size: 100_000, run: claimBesideScaleDown,
		figures: []figure{{"median claim when idle, ms", idleClaimMillis}, {"median claim meanwhile, ms", busyClaimMillis}},
	}
	rollout = &scenario{
		name: "rollout", title: "a rollout", size: 10_000, run: rollOut,
		figures: []figure{{"creating the servers, s", creationSeconds}, {"replacing them, s", elapsedSeconds}, {"CPU time to replace them, s", cpuSeconds}},
	}
	supervisors = &scenario{
		name: "supervisors", title: "supervisors", size: 20, run: measureSupervisors("--ready=self", loggingGame),
		figures: []figure{{"own memory of each, MB", ownMegabytes}},
	}
	supervisorsWithSDK = &scenario{
		name: "sdk", title: "supervisors with the SDK", size: 20, run: measureSupervisors("--agones-sdk", callsToSDK+loggingGame),
		figures: supervisors.figures,
	}
	idleAgents = &scenario{
		name: "agents", title: "idle servers with agents", size: 100_000, run: watchIdleAgents, inWindows: true,
		figures: []figure{{"share of one core, %", corePercent}},
	}

	allScenarios = []*scenario{
		serversAdded,
		{name: "stopped", title: "servers stopped", size: 100_000, run: stopServers},
		{name: "sets", title: "sets and nodes", size: 3000, run: placeSets},
		{name: "waiting", title: "waiting sets and nodes", size: 3000, run: overflowSets},
		{name: "placements", title: "pending placements", size: 3000, run: movePlacements},
		{name: "nodes-services", title: "nodes, then services", size: 3000, run: servicesAndNodes(nodesFirst)},
		{name: "services-nodes", title: "services, then nodes", size: 3000, run: servicesAndNodes(nodesLast)},
		{name: "nodes-ranges", title: "nodes, then ranges", size: 3000, run: rangesAndNodes(nodesFirst)},
		{name: "ranges-nodes", title: "ranges, then nodes", size: 3000, run: rangesAndNodes(nodesLast)},
		claimsBesideScaleDown, rollout, supervisors, supervisorsWithSDK, idleAgents,
	}
)

var gamePorts = []api.Port{{Name: "game", Protocol: api.UDP, ContainerPort: 7777}}

func numbered(prefix string, i int) string { return prefix + "-" + strconv.Itoa(i) }

// putNodes registers n nodes, each with its own address and "host" label, and with what customize adds.
func (d *driver) putNodes(ctx context.Context, n int, customize func(i int, node *api.Node)) error {
	return putAll(ctx, d, n, func(i int) (string, api.Node) {
		name := numbered("node", i)
		node := api.Node{Name: name, Address: fmt.Sprintf("10.0.%d.%d", i/256, i%256), Labels: api.Labels{"host": name}}
		if customize != nil {
			customize(i, &node)
		}
		return "/v1/nodes/" + name, node
	})
}

// putSmallSets creates n sets of one server.
func (d *driver) putSmallSets(ctx context.Context, n int, selector func(i int) api.Labels) error {
	return putAll(ctx, d, n, func(i int) (string, api.Set) {
		name := numbered("set", i)
		return "/v1/sets/" + name, api.Set{Name: name, Replicas: new(1), NodeSelector: selector(i), Template: &api.Template{Ports: gamePorts}}
	})
}

// placeSets gives each set one node. Half of the nodes name their set, as an
// agent's does. The other half are found by the set's selector.
func placeSets(ctx context.Context, d *driver, n int) (outcome, error) {
	nodes := func() error {
		return d.putNodes(ctx, n, func(i int, node *api.Node) {
			node.Capacity = new(1)
			if i%2 == 0 {
				node.Labels["agent"], node.Sets = "yes", map[string]bool{numbered("set", i): true}
			}
		})
	}
	sets := func() error {
		return d.putSmallSets(ctx, n, func(i int) api.Labels {
			if i%2 == 0 {
				return api.Labels{"agent": "yes"}
			}
			return api.Labels{"host": numbered("node", i)}
		})
	}
	return d.measure(ctx, func() error { return inOrder(nodes, sets) }, func() error {
		return expect(n, "real nodes with a server", d.Nodes(ctx), func(node api.Node) bool { return !node.Status.Virtual && node.Status.Leases == 1 })
	})
}

// overflowSets gives each set a selector of its own, which none of twice as many nodes matches.
func overflowSets(ctx context.Context, d *driver, n int) (outcome, error) {
	nodes := func() error {
		return d.putNodes(ctx, 2*n, func(_ int, node *api.Node) { node.Labels["region"] = "eu" })
	}
	sets := func() error {
		return d.putSmallSets(ctx, n, func(i int) api.Labels { return api.Labels{"region": "eu", "pool": numbered("pool", i)} })
	}
	return d.measure(ctx, func() error { return inOrder(nodes, sets) }, func() error {
		return expect(n, "virtual nodes with a server", d.Nodes(ctx), func(node api.Node) bool { return node.Status.Virtual && node.Status.Leases == 1 })
	})
}

// movePlacements creates pending placements, and then the nodes that they move to.
// Half of them share one selector, and the others have one for each node.
func movePlacements(ctx context.Context, d *driver, n int) (outcome, error) {
	const perNode = 3
	poolOf := func(node int) string {
		if node%2 == 0 {
			return "shared"
		}
		return numbered("pool", node)
	}
	placements := func() error {
		return putAll(ctx, d, n, func(i int) (string, api.Placement) {
			name := numbered("match", i)
			return "/v1/placements/" + name, api.Placement{Name: name, Ports: gamePorts, NodeSelector: api.Labels{"pool": poolOf(i / perNode)}, Overflow: true}
		})
	}
	nodes := func() error {
		return d.putNodes(ctx, (n+perNode-1)/perNode, func(i int, node *api.Node) {
			// One to spare, as two placements with the same port cannot share a node.
			node.Labels["pool"], node.Capacity = poolOf(i), new(perNode+1)
		})
	}
	return d.measure(ctx, func() error { return inOrder(placements, nodes) }, func() error {
		return expect(n, "bound placements", d.Placements(ctx), func(p api.Placement) bool { return p.State == api.Bound })
	})
}

// An ordering creates nodes and other objects.
type ordering func(nodes, others func() error) error

func nodesFirst(nodes, others func() error) error { return inOrder(nodes, others) }
func nodesLast(nodes, others func() error) error  { return inOrder(others, nodes) }

// servicesAndNodes creates services with picked node ports, and as many nodes.
func servicesAndNodes(create ordering) func(context.Context, *driver, int) (outcome, error) {
	return func(ctx context.Context, d *driver, n int) (outcome, error) {
		if _, err := d.PutRange(ctx, api.Range{Name: api.ServicesRange, Ports: "30000-39999"}); err != nil {
			return outcome{}, err
		}
		nodes := func() error { return d.putNodes(ctx, n, nil) }
		services := func() error {
			return putAll(ctx, d, n, func(i int) (string, api.Service) {
				name := numbered("service", i)
				return "/v1/services/" + name, api.Service{Name: name, Type: api.LoadBalancer, Ports: []api.ServicePort{{Protocol: api.UDP, Port: 5004}}}
			})
		}
		return d.measure(ctx, func() error { return create(nodes, services) }, func() error {
			last, err := d.Service(ctx, numbered("service", n-1))
			if err == nil && len(last.Status.Backends) != n {
				err = fmt.Errorf("the last service has %d backends, not %d", len(last.Status.Backends), n)
			}
			return err
		})
	}
}

// rangesAndNodes creates 33 ranges for every 100 nodes, which at full size is just within [api.MaxRanges].
func rangesAndNodes(create ordering) func(context.Context, *driver, int) (outcome, error) {
	return func(ctx context.Context, d *driver, n int) (outcome, error) {
		const builtIn, width = 2, 20
		count := n * 33 / 100
		nodes := func() error { return d.putNodes(ctx, n, nil) }
		ranges := func() error {
			return putAll(ctx, d, count, func(i int) (string, api.Range) {
				name, first := numbered("range", i), 10000+i*width
				return "/v1/ranges/" + name, api.Range{Name: name, Ports: fmt.Sprintf("%d-%d", first, first+width-1)}
			})
		}
		return d.measure(ctx, func() error { return create(nodes, ranges) }, func() error {
			last, err := d.Node(ctx, numbered("node", n-1))
			if err == nil && len(last.Status.Ranges) != builtIn+count {
				err = fmt.Errorf("the last node has %d ranges, not %d", len(last.Status.Ranges), builtIn+count)
			}
			return err
		})
	}
}
