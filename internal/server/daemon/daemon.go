// Package daemon is a member's process: it wires the parts together, and starts and stops them
// in order. It runs in portd serve.
package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/portd/portd/internal/core/bootstrap"
	"github.com/portd/portd/internal/core/datadir"
	"github.com/portd/portd/internal/core/member"
	"github.com/portd/portd/internal/core/peer"
	"github.com/portd/portd/internal/server/allocator"
	"github.com/portd/portd/internal/server/auth"
	"github.com/portd/portd/internal/server/httpapi"
	"github.com/portd/portd/internal/version"
)

const (
	// drainTimeout is longer than any ordinary request takes. What remains after it is a
	// stalled client or a long wait, and is cut off.
	drainTimeout = 5 * time.Second
	// stopTimeout bounds the whole shutdown, which a hung disk could otherwise block for ever.
	stopTimeout = 20 * time.Second
)

// Daemon is a member that holds its data directory and its addresses.
type Daemon struct {
	config     Config
	dir        *datadir.Dir
	secrets    *auth.Secrets
	api, peers endpoint
	allocator  endpoint
	self       member.Member
}

// Open prepares a member. The caller must go on to [Daemon.Run].
func Open(config Config) (*Daemon, error) {
	if err := config.Normalize(); err != nil {
		return nil, err
	}
	d := &Daemon{
		config:    config,
		api:       endpoint{flag: "--listen", listen: config.Listen, advertise: config.Advertise},
		peers:     endpoint{flag: "--peer-listen", listen: config.PeerListen, advertise: config.PeerAdvertise},
		allocator: endpoint{flag: "--allocator-listen", listen: config.AllocatorListen},
	}
	err := cmp.Or(d.api.resolve(), d.peers.resolve(), d.allocator.resolve())
	if err == nil && !config.Insecure {
		err = d.checkSecrets()
	}
	if err != nil {
		return nil, err
	}
	if d.secrets, err = auth.Load(config.Secrets, config.Log); err != nil {
		return nil, err
	}
	// The lock comes before the addresses, so that a second process with the
	// same flags is told the real cause.
	if d.dir, err = datadir.Open(config.DataDir); err != nil {
		return nil, err
	}
	if err := cmp.Or(d.api.open(), d.peers.open(), d.allocator.open()); err != nil {
		return nil, errors.Join(err, d.release())
	}
	if err := d.identify(); err != nil {
		return nil, errors.Join(err, d.release())
	}
	return d, nil
}

func (d *Daemon) identify() (err error) {
	d.self = member.Member{
		Name: d.config.Name, Address: d.api.advertise, PeerAddress: d.peers.advertise,
		Version: version.String(), SupportedLevel: member.SupportedLevel,
	}
	if !d.dir.Empty() {
		stored := d.dir.Identity()
		if err := member.CheckLevel(stored.FeatureLevel); err != nil {
			return err
		}
		d.self.Name = cmp.Or(d.self.Name, stored.Name)
	}
	if d.self.Name == "" {
		if d.self.Name, err = hostName(); err != nil {
			return err
		}
	}
	d.self.ID, err = d.dir.MemberID()
	return err
}

func (d *Daemon) release() error {
	d.api.close()
	d.peers.close()
	d.allocator.close()
	return d.dir.Close()
}

// Reload reads the token file and the certificates again. For one that is bad it keeps the last good one.
func (d *Daemon) Reload() {
	if err := d.secrets.Reload(); err != nil {
		d.config.Log.Error("cannot reload, and keeps the last good file", "error", err)
	} else {
		d.config.Log.Info("reloaded the token file and the certificates")
	}
}

// Addr returns the address that the API listens on.
func (d *Daemon) Addr() string { return d.api.listener.Addr().String() }

// Run serves until ctx ends or the member fails. Then it transfers its leaderships, finishes
// the requests in flight, and releases its directory and addresses.
func (d *Daemon) Run(parent context.Context) error {
	ctx, fail := context.WithCancelCause(parent)
	defer fail(nil)
	stopped := make(chan error, 1)
	go func() { stopped <- errors.Join(d.run(ctx, fail), d.release()) }()

	var err error
	select {
	case err = <-stopped:
	case <-ctx.Done():
		select {
		case err = <-stopped:
		case <-time.After(stopTimeout):
			err = errors.New("gave up waiting for the member to stop")
		}
	}
	if cause := context.Cause(ctx); !errors.Is(cause, context.Cause(parent)) && !errors.Is(cause, errLeft) {
		return errors.Join(cause, err)
	}
	return err
}

func (d *Daemon) run(ctx context.Context, fail context.CancelCauseFunc) error {
	log := d.config.Log
	port := peer.Serve(d.peers.listener, d.secrets.ClusterTLS, d.self.ID, d.self.PeerAddress, log)
	defer port.Close()
	bootstrapper := bootstrap.New(bootstrap.Config{
		Self: d.self, Settings: d.config.settings(), Join: d.config.Join, Bootstrap: d.config.BootstrapExpect > 0,
		Dir: d.dir, Port: port, Log: log,
	})

	metrics := prometheus.NewRegistry()
	metrics.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), buildInfo(), d.secrets)
	server := httpapi.New(httpapi.Config{
		Registry: metrics, NotReady: bootstrapper.WaitReason, Secrets: d.secrets, Log: log,
		Loopback: d.api.isLoopback(), Advertised: []string{d.api.advertise, d.peers.advertise, d.api.listen},
	})
	serve := sync.OnceFunc(func() {
		go func() {
			if err := server.Serve(d.api.listener); ctx.Err() == nil {
				fail(cmp.Or(err, errors.New("the API stopped listening")))
			}
		}()
	})
	allocations := allocator.New(allocator.Config{Secrets: d.secrets, Registry: metrics, Log: log})
	if d.allocator.listener != nil {
		log.Info("the allocator is listening", "address", d.allocator.listener.Addr().String())
		go func() {
			if err := allocations.Serve(d.allocator.listener); ctx.Err() == nil {
				fail(fmt.Errorf("the allocator stopped listening: %w", err))
			}
		}()
	}
	drain := func() {
		grace, cancel := context.WithTimeout(context.Background(), drainTimeout)
		defer cancel()
		if err := errors.Join(allocations.Shutdown(grace), server.Shutdown(grace)); err != nil {
			log.Warn("stopping with connections still open", "error", err)
		}
	}

	if d.dir.Empty() {
		// Waiting for other members may take long, so serve now and let /readyz say why. A
		// member that starts alone is ready soon, and early requests can wait in the socket's
		// backlog.
		if len(d.config.Join) > 0 {
			serve()
		}
		if err := bootstrapper.Form(ctx); err != nil {
			fail(err)
			drain()
			return nil
		}
	}
	parts, err := assemble(d, port, fail)
	if err != nil {
		fail(err)
		drain()
		return nil
	}
	metrics.MustRegister(parts.features.History.Store)
	metrics.MustRegister(parts.cluster, parts.features.Leases, parts.features.Teams, parts.features.Sets, parts.features.Autoscalers, parts.features.Services)
	metrics.MustRegister(append(parts.backups.Metrics(), parts.features.Members.Metrics())...)
	server.Attach(parts.features)
	allocations.Attach(parts.features.Sets, parts.features.Ready)
	bootstrapper.AcceptJoins(parts.features.Members)
	serve()
	go bootstrapper.Announce(ctx)
	log.Info("serving", "address", d.Addr(), "peer-address", d.self.PeerAddress, "name", d.self.Name,
		"data-dir", d.config.DataDir, "shards", len(parts.cluster.Shards()), "version", d.self.Version)

	parts.run(ctx, fail)
	log.Info("stopping")
	parts.features.Members.StepDown(context.WithoutCancel(ctx))
	drain()
	defer port.Drain() // after the replicas, so that the last calls are turned down cleanly
	return parts.cluster.Close()
}
