package main

import (
	"context"
	"log"
	"time"
)

const churnSamples = 10

// churnHistorySize is reached within the first sample. The default would take longer than the part to fill.
const churnHistorySize = "16MiB"

// A churnSample is a member's footprint after so much churn.
type churnSample struct {
	elapsed time.Duration
	ops     int
	footprint
}

// measureChurn writes as fast as it can beside a steady number of leases, to show
// that disk and memory follow the state and --history-size, and not the number of writes.
func measureChurn(ctx context.Context, l *lab, opts options, rep *report) error {
	s := &size{residents: residents{leases: opts.leases / 100, perNode: leasesPerNode}}
	if err := s.start(ctx, l, "--history-size", churnHistorySize); err != nil {
		return err
	}
	rep.note("Churn: %s, for %v, beside %s, with `--history-size %s`.", batches.title, opts.churn, s.title(), churnHistorySize)
	var sample churnSample
	for range churnSamples {
		result, err := s.churn(ctx, batches, opts.churn/churnSamples)
		if err != nil {
			return err
		}
		sample.elapsed, sample.ops = sample.elapsed+result.Elapsed, sample.ops+result.Ops
		if sample.footprint, err = s.member.footprint(ctx); err != nil {
			return err
		}
		log.Printf("churn  %d ops  heap %s MB  disk %s MB", sample.ops, inMegabytes(sample.heap), inMegabytes(sample.disk))
		rep.churn = append(rep.churn, sample)
	}
	return s.member.checkLeases(ctx, s.leases)
}

func (r *report) churnRows() (rows []string) {
	for _, s := range r.churn {
		rows = append(rows, tableRow(s.elapsed.Round(time.Second).String(), wholeNumber(float64(s.ops)),
			inMegabytes(s.heap), inMegabytes(s.resident), inMegabytes(s.disk), inMegabytes(s.history)))
	}
	return rows
}
