// Package bench implements portd bench, which puts load on a cluster that may be in use, and
// leaves nothing behind. It runs in the command. Its nodes have unique names, so it takes no
// real port, and deleting them ends all its leases. A TTL ends any lease whose request arrives
// after that.
package bench

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/portd/portd/api"
	"github.com/portd/portd/client"
	"github.com/portd/portd/internal/address"
	"github.com/portd/portd/internal/cli/bench/load"
)

const (
	maxConnections = 10000
	maxNodes       = 100000
	maxDuration    = 24 * time.Hour
	// overtime is how long a run may take beyond its duration, to warm up and to
	// free its leases. Their TTL covers that too, in case the process is killed.
	overtime = 2 * time.Minute
	// answerTimeout is twice the time within which a member promises to answer.
	answerTimeout = 10 * time.Second
	// stopGrace is how long an interrupted run has to free its leases one by one.
	stopGrace = 3 * time.Second
	deleters  = 64
)

// Plan is the flags of portd bench.
type Plan struct {
	Cluster                   client.Config
	Connections, Nodes, Batch int
	Duration                  time.Duration
	Rate                      float64
	NodePrefix, Range         string
}

// Bench is one run of a plan.
type Bench struct {
	plan   Plan
	client *client.Client
}

// New checks a plan. It does not contact the cluster.
func New(plan Plan) (_ *Bench, err error) {
	switch {
	case plan.Connections < 1 || plan.Connections > maxConnections:
		return nil, fmt.Errorf("--connections must be from 1 to %d", maxConnections)
	case plan.Nodes < 1 || plan.Nodes > maxNodes:
		return nil, fmt.Errorf("--nodes must be from 1 to %d", maxNodes)
	case plan.Duration <= 0 || plan.Duration > maxDuration:
		return nil, fmt.Errorf("--duration must be more than 0, and at most %v", maxDuration)
	case plan.Batch < 0 || plan.Batch > api.MaxBatchOps || plan.Batch%2 != 0:
		return nil, fmt.Errorf("--batch must be an even number up to %d, since a free goes with each allocate", api.MaxBatchOps)
	case plan.Rate != 0 && !(plan.Rate*plan.Duration.Seconds() >= float64(max(plan.Batch, 1)) && plan.Rate <= 1e9):
		return nil, errors.New("--rate must be high enough for one request within --duration, and at most 1e9")
	}
	plan.NodePrefix = strings.ToLower(plan.NodePrefix + "-" + rand.Text()[:8] + "-")
	if _, err := api.NormalizeName("--node-prefix", plan.NodePrefix+load.Node(plan.Nodes).String()); err != nil {
		return nil, err
	}
	if plan.Range, err = api.NormalizeName("--range", plan.Range); err != nil {
		return nil, err
	}
	if len(plan.Cluster.Addrs) == 0 {
		plan.Cluster.Addrs = []string{client.DefaultAddr}
	}
	b := &Bench{plan: plan}
	b.client, err = client.New(plan.Cluster)
	return b, err
}

// NodePrefix returns the prefix of the names of the benchmark's nodes.
func (b *Bench) NodePrefix() string { return b.plan.NodePrefix }

func (b *Bench) nodeName(node int) string { return b.plan.NodePrefix + load.Node(node).String() }

func (b *Bench) ttl() time.Duration { return b.plan.Duration + overtime }

// Check finds a wrong address, token or range, and changes nothing.
func (b *Bench) Check(ctx context.Context) error {
	if _, err := b.client.Range(ctx, b.plan.Range); err != nil {
		return err
	}
	_, err := b.client.Free(ctx, api.FreeRequest{Node: b.nodeName(0), ID: "none"})
	if errors.Is(err, api.ErrForbidden) {
		return fmt.Errorf("%w; bench needs the role agent, and a --node-prefix that the token allows", err)
	}
	return err
}

// Run measures until the duration or ctx ends. It fails at the first request that does.
func (b *Bench) Run(ctx context.Context, progress func(load.Result)) (load.Result, error) {
	requests, hangUp := context.WithCancelCause(context.WithoutCancel(ctx))
	defer hangUp(nil)
	defer time.AfterFunc(b.ttl(), func() { hangUp(errors.New("the cluster is too slow for this load, or has stopped answering")) }).Stop()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(stopGrace, func() { hangUp(errors.New("interrupted")) }) })()
	window, endWindow := context.WithCancel(ctx)
	defer endWindow()

	p := b.plan
	return load.Run(requests, load.Config{
		Dial: b.dial, Addrs: p.Cluster.Addrs, Conns: p.Connections, Nodes: p.Nodes, Batch: p.Batch, Duration: p.Duration, Rate: p.Rate,
		Stop: window.Done(),
		Progress: func(soFar load.Result) {
			// Stop at the end of the duration even if requests are still due, as they are when
			// the cluster cannot keep up with the rate.
			progress(soFar)
			if soFar.Elapsed > p.Duration+time.Second/2 {
				endWindow()
			}
		},
	})
}

// dial connects to an address in any form that the client accepts.
func (b *Bench) dial(ctx context.Context, addr string) (load.Conn, error) {
	portd := load.Portd{Token: b.plan.Cluster.Token, TLS: b.plan.Cluster.TLS, NodePrefix: b.plan.NodePrefix, Range: b.plan.Range, TTL: b.ttl(), Timeout: answerTimeout}
	u, err := address.Parse(addr, portd.TLS != nil)
	if err != nil {
		return nil, err
	}
	portd.PathPrefix = u.EscapedPath()
	if u.Scheme == "https" {
		portd.TLS = cmp.Or(portd.TLS, new(tls.Config))
	} else {
		portd.TLS = nil
	}
	return portd.Dial(ctx, address.HostPort(u))
}

// CleanUp deletes the benchmark's nodes, with any leases that are left on them.
func (b *Bench) CleanUp(ctx context.Context) error {
	deleting, failed := errgroup.WithContext(ctx)
	deleting.SetLimit(deleters)
	for node := 0; node < b.plan.Nodes && failed.Err() == nil; node++ {
		deleting.Go(func() error {
			_, err := b.client.ForceDeleteNode(failed, b.nodeName(node))
			if errors.Is(err, api.ErrOutcomeUnknown) { // nobody else has a lease there, so it is safe to repeat
				_, err = b.client.ForceDeleteNode(failed, b.nodeName(node))
			}
			return err
		})
	}
	if err := deleting.Wait(); err != nil {
		return fmt.Errorf("cannot delete the nodes %s*, whose leases end by themselves within %v: %w", b.plan.NodePrefix, b.ttl(), err)
	}
	return nil
}
