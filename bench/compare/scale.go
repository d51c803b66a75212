package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/portd/portd/client"
	"github.com/portd/portd/internal/cli/bench/load"
)

const (
	// residentTTL outlasts the part, as a member's leases are renewed only in its own turns.
	residentTTL = time.Hour
	// renewalPeriod is how often each lease is renewed beside the load. It suits a TTL of five minutes.
	renewalPeriod = 100 * time.Second
)

// A size is a member that holds some number of leases, and what was measured of it.
type size struct {
	residents
	member *portdMember

	rates, p99s, renewalRates, heapBytes, residentBytes, snapshotBytes, diskBytes, restarts, catchUps series
}

// measureScale has a member with many leases take turns with one that has a hundredth of them.
func measureScale(ctx context.Context, l *lab, opts options, rep *report) error {
	version, err := portdVersion(l.portd)
	if err != nil {
		return err
	}
	rep.noteVersion(portd, version)
	rep.note("Scale: %d rounds of load, each %v, beside renewals of every lease in %v; then as many of renewing them all at once, "+
		"of kill -9 and a restart, and of a new member.", opts.rounds, longRun*opts.runLength, renewalPeriod)
	rep.small = &size{residents: residents{opts.leases / 100, leasesPerNode, residentTTL}}
	rep.large = &size{residents: residents{opts.leases, leasesPerNode, residentTTL}}
	sizes := []*size{rep.small, rep.large}
	for _, s := range sizes {
		if err := s.start(ctx, l); err != nil {
			return err
		}
	}
	for _, step := range []func(*size, context.Context, *lab, options) error{(*size).load, (*size).renewAll, (*size).restart, (*size).catchUp} {
		for round := range opts.rounds {
			for i := range sizes {
				s := sizes[(i+round)%len(sizes)]
				if err := step(s, ctx, l, opts); err != nil {
					return fmt.Errorf("at %d leases: %w", s.leases, err)
				}
			}
		}
	}
	return nil
}

// start launches the member and grants its leases.
func (s *size) start(ctx context.Context, l *lab, flags ...string) (err error) {
	if s.member, err = startPortd(ctx, l, append(flags, "--name", "a")...); err != nil {
		return err
	}
	return s.grantOn(ctx, s.member)
}

// config returns the settings of a load on the member's nodes.
func (s *size) config(w *workload) load.Config {
	return load.Config{
		Dial: load.Portd{TTL: s.ttl, Yield: true}.Dial, Addrs: []string{s.member.addr()},
		Conns: w.conns, Batch: w.batch, Renew: w.renew, Nodes: s.nodes(),
	}
}

func (s *size) churn(ctx context.Context, w *workload, length time.Duration) (load.Result, error) {
	config := s.config(w)
	config.Duration = length
	return load.Run(ctx, config)
}

// load runs for long, so that the collector's share falls into it.
func (s *size) load(ctx context.Context, _ *lab, opts options) error {
	renewing := s.config(renewals)
	renewing.Duration, renewing.Rate = longRun*opts.runLength, float64(s.leases)/renewalPeriod.Seconds()
	var renewer errgroup.Group
	renewer.Go(func() error {
		_, err := load.Run(ctx, renewing)
		return err
	})
	result, err := s.churn(ctx, c256, renewing.Duration)
	if err := errors.Join(err, renewer.Wait()); err != nil {
		return err
	}
	used, err := s.member.footprint(ctx)
	log.Printf("%8d leases  %8.0f ops/s  p99 %-9v heap %.0f MB", s.leases, result.OpsPerSecond(), result.P99.Round(time.Microsecond), used.heap/megabyte)
	s.rates, s.p99s = append(s.rates, result.OpsPerSecond()), append(s.p99s, milliseconds(result.P99))
	s.heapBytes, s.residentBytes = append(s.heapBytes, used.heap), append(s.residentBytes, used.resident)
	return err
}

// renewAll renews every lease once, as fast as it can.
func (s *size) renewAll(ctx context.Context, _ *lab, _ options) error {
	config := s.config(renewals)
	config.Ops = s.leases
	result, err := load.Run(ctx, config)
	log.Printf("%8d leases  all renewed in %v", s.leases, result.Elapsed.Round(time.Millisecond))
	s.renewalRates = append(s.renewalRates, result.OpsPerSecond())
	return err
}

// restart writes first, so that the rounds range over the log that has to be replayed.
func (s *size) restart(ctx context.Context, l *lab, opts options) error {
	if _, err := s.churn(ctx, batches, opts.runLength); err != nil {
		return err
	}
	used, err := s.member.footprint(ctx)
	if err != nil {
		return err
	}
	s.snapshotBytes, s.diskBytes = append(s.snapshotBytes, used.snapshots), append(s.diskBytes, used.disk-used.history)
	if err := l.kill(s.member.process); err != nil {
		return err
	}
	began := time.Now()
	if err := s.member.start(ctx, l); err != nil {
		return err
	}
	s.restarts = append(s.restarts, time.Since(began).Seconds())
	log.Printf("%8d leases  ready %v after a restart", s.leases, time.Since(began).Round(time.Millisecond))
	return s.member.checkLeases(ctx, s.leases)
}

// catchUp times an empty member until it votes in every shard and is ready, and then removes it.
func (s *size) catchUp(ctx context.Context, l *lab, _ options) error {
	began := time.Now()
	joiner, err := startPortd(ctx, l, "--name", "b", "--join", s.member.peerAddr())
	if err != nil {
		return err
	}
	err = joiner.process.await(ctx, func(ctx context.Context) error {
		view, err := describeCluster(ctx, joiner.addr())
		for _, shard := range view.Shards {
			if len(shard.Replicas) < 2 {
				return fmt.Errorf("shard %d has only the replicas %v", shard.ID, shard.Replicas)
			}
		}
		if err != nil {
			return err
		}
		return readyz(joiner.addr())(ctx)
	})
	if err != nil {
		return err
	}
	s.catchUps = append(s.catchUps, time.Since(began).Seconds())
	log.Printf("%8d leases  a new member caught up in %v", s.leases, time.Since(began).Round(time.Millisecond))

	// A change of leader can leave a replica unchecked. One that differs stays so.
	err = joiner.process.await(ctx, func(ctx context.Context) error {
		verdict, err := joiner.client().Verify(ctx)
		if err == nil && !verdict.OK {
			return fmt.Errorf("the new member does not verify: %q", verdict.Problems)
		}
		return err
	})
	if err != nil {
		return err
	}
	err = s.member.process.await(ctx, func(ctx context.Context) error {
		_, err := s.member.client().RemoveMember(ctx, "b")
		return err
	})
	if err != nil {
		return err
	}
	return l.kill(joiner.process)
}

func (m *portdMember) client() *client.Client {
	c, _ := client.New(client.Config{Addrs: []string{m.addr()}}) // the address is well formed
	return c
}

func (r *report) scaleRows() (rows []string) {
	if r.large == nil {
		return nil
	}
	for _, row := range []struct {
		title   string
		figures func(*size) series
		format  func(float64) string
	}{
		{"ops/s, C = 256", func(s *size) series { return s.rates }, wholeNumber},
		{"99th percentile, ms", func(s *size) series { return s.p99s }, twoDecimals},
		{"leases renewed a second, at most", func(s *size) series { return s.renewalRates }, wholeNumber},
		{"live heap, MB", func(s *size) series { return s.heapBytes }, inMegabytes},
		{"resident memory, MB", func(s *size) series { return s.residentBytes }, inMegabytes},
		{"snapshots, MB", func(s *size) series { return s.snapshotBytes }, inMegabytes},
		{"data directory without the history, MB", func(s *size) series { return s.diskBytes }, inMegabytes},
		{"restart after `kill -9`, s", func(s *size) series { return s.restarts }, twoDecimals},
		{"a new member catches up, s", func(s *size) series { return s.catchUps }, twoDecimals},
	} {
		rows = append(rows, tableRow(row.title, withSpread(row.figures(r.small), row.format, ""), withSpread(row.figures(r.large), row.format, "")))
	}
	return rows
}

func (s *size) title() string {
	if s == nil {
		return ""
	}
	return wholeNumber(float64(s.leases)) + " leases on " + wholeNumber(float64(s.nodes())) + " nodes"
}

// atScale returns figures that are empty unless the scale part has run.
func atScale(figures func(small, large *size) series) func(findings) series {
	return func(f findings) series {
		if f.large == nil {
			return nil
		}
		return figures(f.small, f.large)
	}
}
