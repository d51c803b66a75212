package daemon

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/backup"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/core/eventlog"
	"github.com/portd/portd/internal/core/history"
	"github.com/portd/portd/internal/core/lease"
	"github.com/portd/portd/internal/core/member"
	"github.com/portd/portd/internal/core/peer"
	"github.com/portd/portd/internal/core/team"
	"github.com/portd/portd/internal/fleet/autoscale"
	"github.com/portd/portd/internal/fleet/placement"
	"github.com/portd/portd/internal/fleet/scheduler"
	"github.com/portd/portd/internal/fleet/serverset"
	"github.com/portd/portd/internal/fleet/service"
	"github.com/portd/portd/internal/server/httpapi"
)

const (
	setUpTimeout = 5 * time.Second
	setUpPause   = 50 * time.Millisecond
)

// errLeft ends a member that was removed while it ran, which is no failure.
var errLeft = errors.New("left the cluster")

// parts are the features of a member that has its cluster.
type parts struct {
	config    *Config
	cluster   *cluster.Cluster
	scheduler *scheduler.Scheduler
	backups   *backup.Schedule
	features  httpapi.Features
	// setUp is set once the ranges of the command line are in place.
	setUp atomic.Bool
}

// assemble is no method, which spares those who import the package from compiling all the features' generics.
func assemble(d *Daemon, port *peer.Port, fail func(error)) (*parts, error) {
	if err := member.CheckUnlabelled(d.dir); err != nil {
		return nil, err
	}
	if err := d.dir.Label(); err != nil {
		return nil, err
	}
	events := eventlog.NewStore(eventlog.Config{Age: d.config.History, Size: d.config.HistorySize, Dir: d.dir.State(), Log: d.config.Log})
	c, err := cluster.Open(cluster.Config{Dir: d.dir, Port: port, Events: events, Log: d.config.Log, OnFailure: fail})
	if err != nil {
		return nil, err
	}
	teams := team.New(c)
	p := &parts{config: &d.config, cluster: c, scheduler: scheduler.New(c, teams, d.config.Log)}
	p.features = httpapi.Features{
		Cluster:    c,
		Leases:     lease.NewLeases(c, teams),
		Teams:      teams,
		Nodes:      lease.NewNodes(c),
		Placements: placement.New(c, teams, p.scheduler),
		Sets:       serverset.New(c, teams, p.scheduler, d.config.MaxListCapacity, d.config.Log),
		Ranges:     lease.NewRanges(c),
		Members: member.New(member.Config{
			Self: d.self, Cluster: c, Dir: d.dir, Port: port, Log: d.config.Log,
			MaxListCapacity: d.config.MaxListCapacity, HealAfter: d.config.HealAfter, VerifyEvery: d.config.VerifyEvery,
		}),
		Backups: backup.NewLive(c, port, d.config.Log),
		History: history.New(history.Config{Cluster: c, Port: port, Store: events, Log: d.config.Log}),
		Ready:   p.ready,
	}
	p.features.Autoscalers = autoscale.New(autoscale.Config{Cluster: c, Sets: p.features.Sets, WebhookAllow: d.config.WebhookAllow, Log: d.config.Log})
	p.features.Services = service.New(c, teams, p.scheduler, p.features.Nodes, p.features.Sets, d.config.Log)
	p.backups = backup.NewSchedule(p.features.Backups, d.config.Backups, d.dir, d.self.Name)
	return p, nil
}

// run runs the member's loops, and returns once ctx has ended and they have too.
func (p *parts) run(ctx context.Context, fail func(error)) {
	var loops sync.WaitGroup
	for _, loop := range []func(context.Context) error{
		p.keepMembership, p.applyFlags, p.mendRanges, p.scheduler.Run, p.features.Sets.Run, p.features.Services.Run, p.features.Autoscalers.Run,
		p.features.History.Run, p.mendTeams,
		p.features.Members.VerifyOnSchedule, p.features.Backups.RemindOfRestore, p.backups.Run,
	} {
		loops.Go(func() {
			if err := loop(ctx); err != nil {
				fail(err)
			}
		})
	}
	loops.Wait()
}

func (p *parts) mendRanges(ctx context.Context) error {
	return p.features.Ranges.Reconcile(ctx, p.config.Log)
}

func (p *parts) mendTeams(ctx context.Context) error {
	return p.features.Teams.Reconcile(ctx, p.config.Log)
}

func (p *parts) keepMembership(ctx context.Context) error {
	members := p.features.Members
	switch err := members.Run(ctx); {
	case !errors.Is(err, member.ErrRemoved):
		return err
	case members.HasServed():
		p.config.Log.Info(err.Error())
		return errLeft
	default:
		return fmt.Errorf("%w, or replaced; to join again, empty %s and give --join", err, p.config.DataDir)
	}
}

// applyFlags adds the missing ranges, and warns of flags that have come too late.
func (p *parts) applyFlags(ctx context.Context) error {
	for {
		err := p.tryFlags(ctx)
		if !api.IsTransient(err) {
			p.setUp.Store(err == nil)
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(setUpPause):
		}
	}
}

func (p *parts) tryFlags(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, setUpTimeout)
	defer cancel()
	layout, err := p.features.Members.Layout(ctx)
	if err != nil {
		return err
	}
	if err := p.features.Ranges.AddMissing(ctx, p.config.Ranges, p.config.Log); err != nil {
		return err
	}
	p.warnIfFixed("--shards", p.config.Shards, len(layout.Holders))
	p.warnIfFixed("--replicas", p.config.Replicas, layout.Replicas)
	return nil
}

func (p *parts) warnIfFixed(flag string, given, stored int) {
	if given != 0 && given != stored {
		p.config.Log.Warn(flag+" differs from the number that the cluster was created with, which is kept", "stored", stored, "flag", given)
	}
}

func (p *parts) ready(ctx context.Context) error {
	if err := p.features.Members.Ready(ctx); err != nil {
		return err
	}
	if !p.setUp.Load() {
		return api.Errorf(api.ErrUnavailable, "the ranges of --range are being added")
	}
	return nil
}
