// Package load drives a port allocator with steady churn and measures it. It runs in portd
// bench and in the repository's benchmarks.
//
// Each connection has one request in flight. It keeps [Kept] one-port leases on
// random nodes, and in turn allocates one and frees its oldest; either is an op.
// A run fails on any error answer and on any port that is held twice. It shares
// its cores with the server, so an op costs no heap allocation.
//
// Lease ids restart with every run: its nodes take one run at a time, and a run
// that succeeds leaves no lease behind.
package load

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/portd/portd/api"
)

const (
	// Kept is the number of leases that a connection holds between turns.
	Kept = 16
	// DefaultNodes is the number of nodes when [Config.Nodes] is zero.
	DefaultNodes = 1000
)

// Config describes a run. Exactly one of Duration and Ops sets its length.
type Config struct {
	Dial  Dialer
	Addrs []string // connections are dealt round these in turn
	Conns int
	Nodes int

	Duration time.Duration
	Ops      int // rounded up to whole batches

	// Batch, if set, is the number of ops in a request. It must be even, and
	// Dial must return a [BatchConn].
	Batch int
	// Renew, if set, replaces the churn: each request renews that many leases of the next
	// node, and each of those is an op. The leases must exist, with the ids of [ResidentID],
	// and Dial must return a [RenewConn].
	Renew int
	// Rate, if set, is the ops a second to send however slowly they are
	// answered. Latency then counts from when a request was due, so a stall
	// is charged to every request that it delays.
	Rate float64
	// AllowDoubleGrants is for a server whose answers are canned. The ledger is still kept, so
	// that the load costs the same.
	AllowDoubleGrants bool

	// Stop, if it is closed, ends the timed window early.
	Stop <-chan struct{}
	// Progress, if set, is told the result so far, once a second.
	Progress func(soFar Result)
}

func (c Config) validate() error {
	switch {
	case c.Dial == nil || len(c.Addrs) == 0:
		return errors.New("a load needs Dial and Addrs")
	case c.Conns < 1:
		return errors.New("a load needs at least one connection")
	case c.Nodes < 0 || c.Duration < 0 || c.Ops < 0 || c.Batch < 0 || c.Renew < 0 || c.Rate < 0:
		return errors.New("a load takes no negative setting")
	case (c.Duration > 0) == (c.Ops > 0):
		return errors.New("a load needs exactly one of Duration and Ops")
	case c.Batch%2 != 0:
		return errors.New("a batch pairs each allocate with a free, so its size must be even")
	}
	return nil
}

func (c Config) opsPerRequest() int { return max(c.Batch, c.Renew, 1) }

// Result covers the timed window of a run. Latencies are those of whole
// requests, to within half a percent.
type Result struct {
	Ops     int
	Elapsed time.Duration

	Median, P90, P99, P999, Max time.Duration
}

// OpsPerSecond is the run's throughput.
func (r Result) OpsPerSecond() float64 { return float64(r.Ops) / r.Elapsed.Seconds() }

// A Reporter takes a benchmark's metrics, as *testing.B does.
type Reporter interface {
	ReportMetric(value float64, unit string)
}

// Report hands r to a benchmark. It replaces ns/op, because the benchmark's own
// timer also covers the work outside the timed window.
func (r Result) Report(b Reporter) {
	b.ReportMetric(float64(r.Elapsed)/float64(r.Ops), "ns/op")
	b.ReportMetric(r.OpsPerSecond(), "ops/s")
	b.ReportMetric(float64(r.Median), "p50-ns")
	b.ReportMetric(float64(r.P99), "p99-ns")
}

// Run connects, fills every connection's leases, churns them, and frees them.
// Only the churn is timed. Unless Dial gives requests a deadline, ending ctx
// is what interrupts a server that hangs. With an error, the result has what was measured before it.
func Run(ctx context.Context, cfg Config) (_ Result, err error) {
	if err := cfg.validate(); err != nil {
		return Result{}, err
	}
	if cfg.Nodes == 0 {
		cfg.Nodes = DefaultNodes
	}
	var workers workerGroup
	defer func() { err = errors.Join(err, workers.hangUp()) }()
	ledger := newLedger(cfg.Nodes, cfg.AllowDoubleGrants)
	for i := range cfg.Conns {
		w, err := dialWorker(ctx, cfg, i, ledger)
		if err != nil {
			return Result{}, err
		}
		workers = append(workers, w)
	}
	if cfg.Renew > 0 {
		return workers.renew(ctx, cfg)
	}

	if err := workers.each(ctx, (*worker).fill); err != nil {
		return Result{}, fmt.Errorf("warm up: %w", err)
	}
	result, err := workers.measure(ctx, cfg)
	if err != nil {
		return result, err
	}
	if err := workers.each(ctx, (*worker).drain); err != nil {
		return result, fmt.Errorf("clean up: %w", err)
	}
	return result, nil
}

// A workerGroup is the workers of one run.
type workerGroup []*worker

func (c workerGroup) measure(ctx context.Context, cfg Config) (Result, error) {
	window, endWindow := context.WithCancel(ctx)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer endWindow()
	var latencies histogram
	start := now()
	soFar := func() Result {
		return Result{
			Elapsed: now().since(start), Ops: latencies.count() * cfg.opsPerRequest(),
			Median: latencies.quantile(0.5), P90: latencies.quantile(0.9), P99: latencies.quantile(0.99), P999: latencies.quantile(0.999), Max: latencies.quantile(1),
		}
	}
	watching.Go(func() {
		defer endWindow()
		cfg.watch(window, soFar)
	})

	next := newSchedule(window, cfg, start)
	err := c.each(ctx, func(w *worker) error {
		err := w.churn(next, &latencies)
		if err != nil {
			endWindow()
		}
		return err
	})
	return soFar(), err
}

// renew goes round the nodes in order, so that as many requests as nodes renew every lease.
func (c workerGroup) renew(ctx context.Context, cfg Config) (Result, error) {
	var requests atomic.Int64
	for _, w := range c {
		conn, ok := w.conn.(RenewConn)
		if !ok {
			return Result{}, errors.New("the connection cannot renew")
		}
		w.step = func() (instant, error) {
			err := conn.Renew(Node(requests.Add(1)%int64(cfg.Nodes)), cfg.Renew)
			return now(), err
		}
	}
	return c.measure(ctx, cfg)
}

// watch reports progress until the window ends, or is to end.
func (c Config) watch(window context.Context, soFar func() Result) {
	var seconds <-chan time.Time
	if c.Progress != nil {
		seconds = time.Tick(time.Second)
	}
	for {
		select {
		case <-seconds:
			c.Progress(soFar())
		case <-c.Stop:
			return
		case <-window.Done():
			return
		}
	}
}

// each runs phase on all workers at once. The first failure, or the end of ctx, closes the
// connections, which interrupts the requests in flight. A refusal does not: the server is
// answering, and an interrupted allocate could be applied after the caller has cleaned up.
func (c workerGroup) each(ctx context.Context, phase func(*worker) error) error {
	failed, interrupt := context.WithCancel(ctx)
	defer interrupt()
	var group sync.WaitGroup
	var first sync.Once
	var err error
	for _, w := range c {
		group.Go(func() {
			// hangUp remembers its error, and Run reports it.
			defer context.AfterFunc(failed, func() { _ = w.hangUp() })()
			failure := phase(w)
			if failure == nil {
				return
			}
			first.Do(func() { err = failure })
			if _, isRefusal := errors.AsType[*api.Error](failure); !isRefusal {
				interrupt()
			}
		})
	}
	group.Wait()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func (c workerGroup) hangUp() error {
	var err error
	for _, w := range c {
		err = errors.Join(err, w.hangUp())
	}
	return err
}
