package main

import (
	"context"
	"errors"
	"slices"
)

// A part is a stage of the comparison. Each has a lab of its own, because even
// an idle cluster takes CPU time from whatever is measured beside it.
type part struct {
	name    string
	systems []*system
	measure func(context.Context, *lab, options, *report) error
}

func (p *part) String() string { return p.name }

var (
	oneMember = &part{
		name: "one", measure: measureThroughput,
		systems: []*system{ceiling, redis, etcd, portd, portdOneShard, goClient, portdWithTTLs},
	}
	threeMembers = &part{name: "three", measure: measureThroughput, systems: []*system{etcdOfThree, portdOfThree}}
	failover     = &part{name: "failover", measure: measureFailover, systems: []*system{portdOfThree}}
	idle         = &part{name: "idle", measure: measureIdle, systems: []*system{portdOfThree}}
	layers       = &part{name: "layers", measure: measureLayers, systems: []*system{portd}}
	memory       = &part{name: "memory", measure: measureMemory, systems: []*system{portd}}
	scale        = &part{name: "scale", measure: measureScale, systems: []*system{portd}}
	churn        = &part{name: "churn", measure: measureChurn, systems: []*system{portd}}
	history      = &part{name: "history", measure: measureHistory, systems: []*system{portd}}
	fleet        = &part{name: "fleet", measure: measureFleet, systems: []*system{portd}}

	usualParts = []*part{oneMember, threeMembers, failover, idle, layers}
	allParts   = append(slices.Clone(usualParts), history, fleet, memory, scale, churn)
)

// run adds the part's figures to rep, and leaves nothing running.
func (p *part) run(ctx context.Context, opts options, rep *report) (err error) {
	l, err := openLab(opts.dir, opts.portd)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, l.close()) }()
	opts.systems = intersect(opts.systems, p.systems)
	return p.measure(ctx, l, opts, rep)
}

// intersect returns the items of a that are also in b.
func intersect[T comparable](a, b []T) []T {
	return slices.DeleteFunc(slices.Clone(a), func(item T) bool { return !slices.Contains(b, item) })
}
