package faults

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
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
	// keptVisits is as many as a round has time for.
	keptVisits = math.MaxInt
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
	// impatient makes it hang up on some requests.
	impatient bool
}

func (v *visitor) freshName() string {
	v.tenants++
	return fmt.Sprintf("%s-%d", v.name, v.tenants)
}

// through makes one try, and records it.
func (v *visitor) through(next try, e errand) visit {
	made := visit{tenant: e.tenant, verb: e.verb, member: next.member}
	o := v.exchange(next, func(ctx context.Context, via *portdtest.Client) (err error) {
		made.holding, err = e.send(ctx, via)
		return err
	}, errGone)
	made.span, made.err = o.span, o.err

	switch {
	case made.err == nil:
		made.finding = present
	case errors.Is(made.err, errGone):
		made.finding = absent
	case notApplied(made.err):
		made.finding = noEffect
	default:
		made.finding = uncertain
	}
	v.history.update(func() { v.history.visits = append(v.history.visits, made) })
	return made
}

func (v *visitor) once(e errand) visit { return v.through(v.nextTry(), e) }

// twice sends a request through two members at once, and returns a visit that found the tenant, if one did.
func (v *visitor) twice(e errand) visit {
	one, another := v.nextTry(), v.nextTry()
	another.member = (one.member + 1 + v.random.IntN(len(v.cluster)-1)) % len(v.cluster)
	other := make(chan visit)
	go func() { other <- v.through(another, e) }()
	first, second := v.through(one, e), <-other
	if first.finding == present {
		return first
	}
	return second
}

// create mostly repeats a claim until it is answered. Sometimes it gives up, so
// that only portd is left to clear away what an uncertain one began.
func (v *visitor) create(ctx context.Context, put errand) bool {
	first := []func(errand) visit{v.once, v.twice}[v.random.IntN(2)](put)
	if first.answered() || v.random.IntN(3) == 0 {
		return first.finding == present
	}
	return v.insist(ctx, put).finding == present
}

// drop deletes a tenant until it is gone. An uncertain PUT may land after the DELETE, and would hold its ports for good.
func (v *visitor) drop(ctx context.Context, get, remove errand) {
	for ctx.Err() == nil {
		v.insist(ctx, remove)
		if v.insist(ctx, get).finding == absent {
			return
		}
	}
}

func deleting(path string) func(context.Context, *portdtest.Client) (holding, error) {
	return func(ctx context.Context, via *portdtest.Client) (holding, error) {
		response, err := call[api.DeleteResponse](ctx, via, http.MethodDelete, path, nil)
		if err == nil && !response.Deleted {
			err = errGone
		}
		return holding{}, err
	}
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

// portsOf returns the numbers. Every port of the test has a TCP entry, and some a UDP one too.
func portsOf(entries []api.Port) (ports []int) {
	for _, entry := range entries {
		if entry.Protocol != api.UDP {
			ports = append(ports, entry.HostPort)
		}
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
