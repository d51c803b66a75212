package faults

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

const (
	// shortTTL is the least that portd allows. Some faults are shorter, and some longer.
	shortTTL = time.Duration(api.MinTTL)
	// lookPause is about the least by which an end must be early to be noticed.
	lookPause = 25 * time.Millisecond
)

// errGone is an answer which says that the tenant does not exist.
var errGone = errors.New("gone")

// errand is a request about a tenant.
type errand struct {
	tenant tenant
	verb   verb
	send   func(ctx context.Context, via *portdtest.Client) (holding, error)
}

// visitor is a client that has one tenant after another, and uses every member.
type visitor struct {
	t       *testing.T
	cluster portdtest.Cluster
	history *history
	random  *rand.Rand
	name    string
	tenants int
}

// startVisitors returns a function that waits for the requests in flight, and may be called again.
func startVisitors(t *testing.T, cluster portdtest.Cluster, history *history, random *rand.Rand) (stop func()) {
	registerMachines(t, cluster[0].Client)
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	start := func(name string, live func(*visitor)) {
		v := &visitor{t: t, cluster: cluster, history: history, random: rand.New(rand.NewPCG(random.Uint64(), 0)), name: name}
		running.Go(func() {
			for ctx.Err() == nil && !t.Failed() {
				live(v)
			}
		})
	}
	for shard := range shards {
		node := nodeOn(shard, "ttl")
		for i := range holdersPerShard {
			start(fmt.Sprintf("h%d.%d", shard, i), func(v *visitor) { v.holdLease(ctx, node) })
		}
	}
	for _, h := range habits {
		for i := range h.clients {
			start(fmt.Sprintf("%s%d", h.name, i), func(v *visitor) { v.holdPlacement(ctx, h) })
		}
	}
	start("mover", func(v *visitor) { v.movePlacement(ctx) })
	return func() {
		cancel()
		running.Wait()
	}
}

func (v *visitor) freshName() string {
	v.tenants++
	return fmt.Sprintf("%s-%d", v.name, v.tenants)
}

// through sends a request once, and records it. It does not give up on a stalled
// member, since each uncertain claim weakens what can be checked of its tenant.
func (v *visitor) through(member int, e errand) visit {
	made := visit{tenant: e.tenant, verb: e.verb, member: member}
	made.from = v.history.now()
	made.holding, made.err = e.send(context.Background(), v.cluster[member].Client)
	made.to = v.history.now()

	switch {
	case made.err == nil:
		made.finding = present
	case errors.Is(made.err, errGone):
		made.finding = absent
	case notApplied(made.err):
		made.finding = noEffect
	case inDoubt(made.err):
		made.finding = uncertain
	default:
		made.finding = uncertain
		v.t.Errorf("no fault excuses this answer about %s: %v", e.tenant.name, made)
	}
	v.history.addVisit(made)
	if !made.answered() {
		time.Sleep(failurePause)
	}
	return made
}

func (v *visitor) once(e errand) visit { return v.through(v.random.IntN(len(v.cluster)), e) }

// twice sends a request through two members at once, and returns a visit that found the tenant, if one did.
func (v *visitor) twice(e errand) visit {
	members := v.random.Perm(len(v.cluster))
	other := make(chan visit)
	go func() { other <- v.through(members[1], e) }()
	first, second := v.through(members[0], e), <-other
	if first.finding == present {
		return first
	}
	return second
}

// insist repeats a request until it is answered, or ctx ends.
func (v *visitor) insist(ctx context.Context, e errand) visit {
	for {
		if made := v.once(e); made.answered() || ctx.Err() != nil {
			return made
		}
	}
}

// watch looks at a tenant until it is gone, or ctx ends.
func (v *visitor) watch(ctx context.Context, get errand) {
	for ctx.Err() == nil && v.once(get).finding != absent {
		time.Sleep(lookPause)
	}
}

func portsOf(entries []api.Port) (ports []int) {
	for _, entry := range entries {
		ports = append(ports, entry.HostPort)
	}
	return ports
}

// goneIf takes a refusal with the given code to mean that the tenant does not exist.
func goneIf(err error, code api.Code) error {
	if errors.Is(err, code) {
		return fmt.Errorf("%w: %w", errGone, err)
	}
	return err
}
