package faults

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

// group is visitors that stop together.
type group struct {
	*round
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
}

func (r *round) newGroup() *group {
	g := &group{round: r}
	g.ctx, g.cancel = context.WithCancel(r.t.Context())
	r.t.Cleanup(g.stop)
	return g
}

// start has a new visitor do something again and again.
func (g *group) start(name string, do func(*visitor, context.Context)) {
	v := g.newVisitor(name)
	g.running.Go(func() {
		for g.ctx.Err() == nil && !g.t.Failed() {
			do(v, g.ctx)
		}
	})
}

// stop waits for the requests in flight. It may be called again.
func (g *group) stop() {
	g.cancel()
	g.running.Wait()
}

func (r *round) newVisitor(name string) *visitor {
	return &visitor{t: r.t, cluster: r.cluster, history: r.history, random: rand.New(rand.NewPCG(r.random.Uint64(), 0)), name: name}
}

// try is one sending of a request: where it goes, and when its client hangs up.
type try struct {
	member   int
	patience time.Duration
}

// nextTry has an impatient visitor hang up on a third of its requests, after 0.25 ms to 256 ms.
// So it leaves some that are being served, and some that wait at a member which is frozen.
func (v *visitor) nextTry() try {
	next := try{member: v.random.IntN(len(v.cluster)), patience: portdtest.Patience}
	if v.impatient && v.random.IntN(3) == 0 {
		next.patience = 250 * time.Microsecond << v.random.IntN(11)
	}
	return next
}

// outcome is when a request was made, and how it ended.
type outcome struct {
	span
	member int
	err    error
}

// settled reports whether the request was granted, or refused for good.
func (o outcome) settled() bool { return !notApplied(o.err) && !inDoubt(o.err) }

func (o outcome) String() string {
	return fmt.Sprintf("%.3fs-%.3fs through %s, error %v", o.from.Seconds(), o.to.Seconds(), portdtest.NameOf(o.member), o.err)
}

// exchange makes one try. An error fails the test, unless a fault explains it or it is expected.
func (v *visitor) exchange(next try, send func(context.Context, *portdtest.Client) error, expected ...error) outcome {
	ctx, cancel := context.WithTimeout(context.Background(), next.patience)
	defer cancel()
	o := outcome{member: next.member}
	o.from = v.history.now()
	o.err = send(ctx, v.cluster[next.member].Client)
	o.to = v.history.now()

	v.history.update(func() { v.history.requests++ })
	v.history.noteIf("hung_up", errors.Is(o.err, context.DeadlineExceeded))
	isExpected := slices.ContainsFunc(expected, func(kind error) bool { return errors.Is(o.err, kind) })
	switch {
	case !o.settled():
		time.Sleep(failurePause)
	case o.err != nil && !isExpected:
		v.t.Errorf("no fault excuses this answer to %s: %v", v.name, o)
	}
	return o
}

// ask sends a request once, through any member.
func ask[A any](v *visitor, method, path string, body any, expected ...error) (answer A, _ outcome) {
	o := v.exchange(v.nextTry(), func(ctx context.Context, via *portdtest.Client) (err error) {
		answer, err = call[A](ctx, via, method, path, body)
		return err
	}, expected...)
	return answer, o
}

// insistOn repeats a request, each time through any member, until it is settled or ctx ends.
func insistOn[A any](ctx context.Context, v *visitor, method, path string, body any, expected ...error) (A, outcome) {
	for {
		if answer, o := ask[A](v, method, path, body, expected...); o.settled() || ctx.Err() != nil {
			return answer, o
		}
	}
}

// askList returns the items of a list that fits one page, or none if the request fails.
func askList[T any](v *visitor, path string, expected ...error) ([]T, outcome) {
	page, o := ask[api.List[T]](v, http.MethodGet, path, nil, expected...)
	return page.Items, o
}

// pause sleeps for a random time up to the longest.
func (v *visitor) pause(ctx context.Context, longest time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(time.Duration(v.random.Int64N(int64(longest)))):
	}
}
