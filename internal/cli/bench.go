package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/cli/bench"
	"github.com/portd/portd/internal/cli/bench/load"
)

func benchCommand() *cobra.Command {
	var plan bench.Plan
	var out output
	command := &cobra.Command{
		Use:   "bench",
		Short: "Measure how many allocates and frees a cluster does",
		Long: `Measure how many allocates and frees a cluster does.

Each connection keeps 16 one-port leases, and in turn allocates one and frees its
oldest. It uses nodes of its own, which it deletes at the end, also after Ctrl-C.
Without --rate it takes all that the cluster has, and other clients slow down.`,
		Example: "  portd bench --addr 10.0.0.1:4770,10.0.0.2:4770,10.0.0.3:4770 --ca-cert api.pem\n  portd bench --connections 16 --batch 100\n  portd bench --rate 2000 --duration 1m",
		Args:    noArguments,
		RunE: func(command *cobra.Command, _ []string) (err error) {
			if plan.Cluster, err = clientConfig(command, briefRetry); err != nil {
				return err
			}
			b, err := bench.New(plan)
			if err != nil {
				return err
			}
			return asFailure(runBench(command, b, plan.Rate, out))
		},
	}
	flags := command.Flags()
	flags.IntVar(&plan.Connections, "connections", 256, "how many, each with one request in flight; they are spread over the addresses")
	flags.DurationVar(&plan.Duration, "duration", 10*time.Second, "how long to measure")
	flags.IntVar(&plan.Batch, "batch", 0, "operations in a request, an even `number`; 0 sends each by itself")
	flags.Float64Var(&plan.Rate, "rate", 0, "`operations` a second to send; 0 sends as fast as they are answered")
	flags.IntVar(&plan.Nodes, "nodes", load.DefaultNodes, "how many nodes to spread the leases over")
	flags.StringVar(&plan.NodePrefix, "node-prefix", "bench", "how the nodes' names start, for a token that is limited to some")
	flags.StringVar(&plan.Range, "range", api.DefaultRange, "the range to pick from")
	addAddrFlag(command)
	out.addFlag(command)
	return command
}

// benchResult is what --json prints. Latencies are those of whole requests.
type benchResult struct {
	Operations   int     `json:"operations"`
	Seconds      float64 `json:"seconds"`
	OpsPerSecond float64 `json:"opsPerSecond"`
	P50          float64 `json:"p50Ms"`
	P90          float64 `json:"p90Ms"`
	P99          float64 `json:"p99Ms"`
	P999         float64 `json:"p999Ms"`
	Max          float64 `json:"maxMs"`
}

func runBench(command *cobra.Command, b *bench.Bench, rate float64, out output) error {
	interrupted, stop := signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	defer stop()
	// A second signal kills the process, but only after a second: timeout(1) sends its signal
	// twice at once.
	context.AfterFunc(interrupted, func() { time.AfterFunc(time.Second, stop) })
	say := func(format string, args ...any) { command.PrintErrf(format+"\n", args...) }
	if err := b.Check(interrupted); err != nil {
		return withTrustHint(err)
	}

	say("Using the nodes %s*.", b.NodePrefix())
	var before load.Result
	result, err := b.Run(interrupted, func(soFar load.Result) {
		lately := load.Result{Ops: soFar.Ops - before.Ops, Elapsed: soFar.Elapsed - before.Elapsed}
		say("%5.0f s  %8.0f ops/s", soFar.Elapsed.Seconds(), lately.OpsPerSecond())
		before = soFar
	})
	switch {
	case result.Ops == 0 && err != nil:
		say("It stopped before it had measured anything.")
	case err != nil:
		say("It stopped after %.1f s. These are its figures so far.", result.Elapsed.Seconds())
	case result.OpsPerSecond() < 0.9*rate:
		say("The cluster did not keep up with --rate, so the latencies are mostly time in a backlog.")
	}
	err = explainBenchFailure(err)
	if result.Ops > 0 || err == nil {
		err = errors.Join(err, showBench(out, result))
	}
	if interrupted.Err() != nil {
		err = cmp.Or(err, errors.New("interrupted"))
	}
	say("Cleaning up.")
	if cleanUpErr := b.CleanUp(command.Context()); cleanUpErr != nil {
		return errors.Join(err, cleanUpErr)
	}
	say("Freed its leases, and deleted its nodes.")
	return err
}

// explainBenchFailure leaves out which of the benchmark's requests was refused, and adds what to do.
func explainBenchFailure(err error) error {
	refusal, isRefusal := errors.AsType[*api.Error](err)
	if !isRefusal {
		return err
	}
	var remedy string
	switch refusal.Code {
	case api.ErrRangeExhausted:
		remedy = "\nGive more --nodes, fewer --connections, or a --range that is larger or has no cooldown"
	case api.ErrOverloaded:
		remedy = "\nGive fewer --connections, a smaller --batch, or a --rate"
	}
	return fmt.Errorf("a request failed: %w%s", refusal, remedy)
}

func showBench(out output, r load.Result) error {
	ms := func(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }
	shown := benchResult{r.Ops, r.Elapsed.Seconds(), r.OpsPerSecond(), ms(r.Median), ms(r.P90), ms(r.P99), ms(r.P999), ms(r.Max)}
	return show(out, shown, func(w io.Writer) {
		row(w, "OPS", "OPS/S", "P50", "P90", "P99", "P99.9", "MAX")
		cells := []string{fmt.Sprint(r.Ops), fmt.Sprintf("%.0f", shown.OpsPerSecond)}
		for _, latency := range []float64{shown.P50, shown.P90, shown.P99, shown.P999, shown.Max} {
			cells = append(cells, fmt.Sprintf("%.2fms", latency))
		}
		row(w, cells...)
	})
}
