package main

import (
	"context"
	"fmt"
	"log"
	"strconv"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/client"
	"github.com/portd/portd/internal/cli/bench/load"
)

// leasesPerNode is the same at both sizes.
const leasesPerNode = 100

// A size is a member that holds some number of leases, and what was measured of it.
type size struct {
	leases int
	member *portdMember

	rates, p99s, heapBytes, residentBytes, snapshotBytes, diskBytes, restarts, catchUps series
}

func (s *size) nodes() int { return max(s.leases/leasesPerNode, 1) }

// measureScale has a member with many leases take turns with one that has a tenth of them.
func measureScale(ctx context.Context, l *lab, opts options, rep *report) error {
	version, err := portdVersion(l.portd)
	if err != nil {
		return err
	}
	rep.noteVersion(portd, version)
	rep.note("Scale: %d rounds of load, each %v; then as many of kill -9 and a restart, and of a new member.", opts.rounds, longRun*opts.runLength)
	rep.small, rep.large = &size{leases: opts.leases / 10}, &size{leases: opts.leases}
	sizes := []*size{rep.small, rep.large}
	for _, s := range sizes {
		if err := s.start(ctx, l); err != nil {
			return err
		}
	}
	for _, step := range []func(*size, context.Context, *lab, options) error{(*size).load, (*size).restart, (*size).catchUp} {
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

// start launches the member and grants its one-port leases, each node's among the others'.
func (s *size) start(ctx context.Context, l *lab) (err error) {
	if s.member, err = startPortd(ctx, l, "--name", "a"); err != nil {
		return err
	}
	began, c := time.Now(), s.member.client()
	for first := 0; first < s.leases; first += api.MaxBatchOps {
		var ops []api.BatchOp
		for i := first; i < min(first+api.MaxBatchOps, s.leases); i++ {
			ops = append(ops, api.BatchOp{Allocate: &api.AllocateRequest{Node: load.Node(i % s.nodes()).String(), ID: "match-" + strconv.Itoa(i), Ports: []api.Port{{}}}})
		}
		if _, err := c.Batch(ctx, ops...); err != nil {
			return err
		}
	}
	log.Printf("granted %d leases in %v", s.leases, time.Since(began).Round(time.Millisecond))
	return s.member.checkLeases(ctx, s.leases)
}

func (s *size) churn(ctx context.Context, w *workload, length time.Duration) (load.Result, error) {
	return load.Run(ctx, load.Config{Dial: load.DialPortd, Addrs: []string{s.member.addr()}, Conns: w.conns, Batch: w.batch, Nodes: s.nodes(), Duration: length})
}

// load runs for long, so that the collector's share falls into it.
func (s *size) load(ctx context.Context, _ *lab, opts options) error {
	result, err := s.churn(ctx, c256, longRun*opts.runLength)
	if err != nil {
		return err
	}
	used, err := s.member.footprint(ctx)
	log.Printf("%8d leases  %8.0f ops/s  p99 %-9v heap %.0f MB", s.leases, result.OpsPerSecond(), result.P99.Round(time.Microsecond), used.heap/megabyte)
	s.rates, s.p99s = append(s.rates, result.OpsPerSecond()), append(s.p99s, milliseconds(result.P99))
	s.heapBytes, s.residentBytes = append(s.heapBytes, used.heap), append(s.residentBytes, used.resident)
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
	s.snapshotBytes, s.diskBytes = append(s.snapshotBytes, used.snapshots), append(s.diskBytes, used.disk)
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

	if verdict, err := joiner.client().Verify(ctx); err != nil || !verdict.OK {
		return fmt.Errorf("the new member differs: %+v: %w", verdict, err)
	}
	if _, err := s.member.client().RemoveMember(ctx, "b"); err != nil {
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
		{"live heap, MB", func(s *size) series { return s.heapBytes }, inMegabytes},
		{"resident memory, MB", func(s *size) series { return s.residentBytes }, inMegabytes},
		{"snapshots, MB", func(s *size) series { return s.snapshotBytes }, inMegabytes},
		{"data directory, MB", func(s *size) series { return s.diskBytes }, inMegabytes},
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

// heapPerLease charges the leases with the whole heap.
func heapPerLease(_, large *size) (s series) {
	for _, bytes := range large.heapBytes {
		s = append(s, bytes/float64(large.leases))
	}
	return s
}
