// Package daemon wires the parts of a member together, and starts and stops
// them in order.
package daemon

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"golang.org/x/sync/errgroup"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/cluster"
	"github.com/portd/portd/internal/datadir"
	"github.com/portd/portd/internal/httpapi"
	"github.com/portd/portd/internal/lease"
	"github.com/portd/portd/internal/version"
)

// shutdownTimeout outlasts every request that is being worked on. What is left
// after it is a client that stalls, and that is not waited for.
const shutdownTimeout = 5 * time.Second

// Daemon is a member that holds its data directory and its address.
type Daemon struct {
	config   Config
	dir      *datadir.Dir
	listener net.Listener
	cluster  *cluster.Cluster
	// setUp is set once the ranges of the command line are in place.
	setUp atomic.Bool
}

// Open prepares a member. The caller must go on to [Daemon.Run].
func Open(config Config) (_ *Daemon, err error) {
	d := &Daemon{config: config}
	defer func() {
		if err != nil {
			err = errors.Join(err, d.close())
		}
	}()
	// The lock comes before the address, so that a second process with the same
	// flags is told the real cause.
	if d.dir, err = datadir.Lock(config.DataDir); err != nil {
		return nil, err
	}
	if d.listener, err = config.listen("--listen", config.Listen); err != nil {
		return nil, err
	}
	identity, err := identify(d.dir, &config)
	if err != nil {
		return nil, err
	}
	if d.cluster, err = cluster.Open(d.dir, identity, config.Log); err != nil {
		return nil, err
	}
	return d, nil
}

// Addr returns the address of the API.
func (d *Daemon) Addr() string { return d.listener.Addr().String() }

// Run serves until ctx ends, finishes what is in flight, and lets go of everything.
func (d *Daemon) Run(ctx context.Context) error {
	leases, ranges := lease.NewLeases(d.cluster), lease.NewRanges(d.cluster)
	metrics := prometheus.NewRegistry()
	metrics.MustRegister(d.cluster, leases, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	server := httpapi.New(httpapi.Features{Leases: leases, Ranges: ranges, Ready: d.ready, Metrics: metrics}, d.config.Log)

	tasks, ctx := errgroup.WithContext(ctx)
	tasks.Go(func() error { return server.Serve(d.listener) })
	tasks.Go(func() error { return d.setUpRanges(ctx, ranges) })
	tasks.Go(func() error { ranges.Mend(ctx); return nil })
	d.config.Log.Info("serving", "address", d.Addr(), "data-dir", d.config.DataDir, "shards", len(d.cluster.Shards()), "version", version.String())

	<-ctx.Done()
	d.config.Log.Info("stopping")
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownTimeout)
	defer cancel()
	if err := server.Shutdown(grace); err != nil {
		d.config.Log.Warn("stopping with connections still open", "error", err)
	}
	_ = d.listener.Close() // ends a Serve that began after the Shutdown
	return errors.Join(tasks.Wait(), d.close())
}

func (d *Daemon) setUpRanges(ctx context.Context, ranges *lease.Ranges) error {
	for ctx.Err() == nil {
		err := ranges.AddMissing(ctx, d.config.Ranges, d.config.Log)
		if !errors.Is(err, api.ErrOutcomeUnknown) && !errors.Is(err, api.ErrUnavailable) && !errors.Is(err, api.ErrOverloaded) {
			d.setUp.Store(err == nil)
			return err
		}
	}
	return nil
}

func (d *Daemon) ready(ctx context.Context) error {
	if err := d.cluster.Ready(ctx); err != nil {
		return err
	}
	if !d.setUp.Load() {
		return api.Errorf(api.ErrUnavailable, "the ranges of --range are being added")
	}
	return nil
}

func (d *Daemon) close() (err error) {
	if d.listener != nil {
		_ = d.listener.Close() // the server may have closed it
	}
	if d.cluster != nil {
		err = d.cluster.Close()
	}
	if d.dir != nil {
		err = errors.Join(err, d.dir.Unlock())
	}
	return err
}
