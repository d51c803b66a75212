package main

import (
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"
	"time"
)

type options struct {
	portd      string
	source     string
	dir        string
	chart      string
	rounds     int
	runLength  time.Duration
	trials     int
	quiet      time.Duration
	leases     int
	events     int
	churn      time.Duration
	limit      time.Duration
	window     time.Duration
	shrink     int
	repeat     bool
	scenarios  []*scenario
	benchmarks []*benchmark
	parts      []*part
	systems    []*system
	workloads  []*workload
}

func parseOptions(args []string) (options, error) {
	var opts options
	flags := flag.NewFlagSet("compare", flag.ContinueOnError)
	flags.StringVar(&opts.portd, "portd", "portd", "the portd `binary` to measure")
	flags.StringVar(&opts.dir, "dir", "/var/tmp", "a `directory` on a real disk, for the systems' temporary data")
	flags.IntVar(&opts.rounds, "rounds", 5, "how many times to run each system under each load")
	runSeconds := flags.Float64("seconds", 2.5, "the timed length of a run")
	flags.IntVar(&opts.trials, "trials", 7, "how many leaders to kill in the failover part")
	flags.DurationVar(&opts.quiet, "quiet", 8*time.Second, "how long to watch the cluster in each round of the idle part")
	flags.IntVar(&opts.leases, "leases", 10_000_000, "how many leases to hold in the scale part; the memory part holds a tenth, and the churn part a hundredth")
	flags.IntVar(&opts.events, "events", 10_000_000, "how many events to search in the history part")
	flags.DurationVar(&opts.churn, "churn", 5*time.Minute, "the length of the churn part")
	flags.DurationVar(&opts.limit, "limit", time.Minute, "how long one run of the fleet part may take")
	flags.DurationVar(&opts.window, "window", 15*time.Second, "the length of a round of the scenario agents")
	flags.IntVar(&opts.shrink, "shrink", 1, "a `divisor` for the sizes of the fleet part, for a quick look; the targets are for 1")
	flags.BoolVar(&opts.repeat, "repeat", false, "on three members, repeat the requests that an election fails, for a busy machine; otherwise they end the run")
	flags.StringVar(&opts.source, "source", "../..", "the `directory` of portd's source, for the layers part")
	flags.StringVar(&opts.chart, "chart", "", "an SVG `file` to draw throughput and latency in")
	partNames := flags.String("parts", joinNames(usualParts), "the parts to run, of "+joinNames(allParts))
	systemNames := flags.String("systems", joinNames(allSystems), "the systems to measure")
	loadNames := flags.String("loads", joinNames(allWorkloads), "the loads to apply")
	scenarioNames := flags.String("scenarios", joinNames(allScenarios), "the scenarios of the fleet part")
	benchmarkNames := flags.String("benchmarks", joinNames(allBenchmarks), "the benchmarks of the layers part")
	if err := flags.Parse(args); err != nil {
		return options{}, err
	}
	opts.runLength = time.Duration(*runSeconds * float64(time.Second))
	if flags.NArg() > 0 {
		return options{}, fmt.Errorf("unexpected argument %q", flags.Arg(0))
	}
	if opts.rounds < 1 || opts.runLength <= 0 || opts.trials < 1 || opts.quiet <= 0 || opts.leases < 1000*leasesPerNode || opts.churn < churnSamples {
		return options{}, errors.New("-rounds, -seconds, -trials, -quiet and -churn must be positive, and -leases at least 100000")
	}
	if opts.limit <= 0 || opts.window <= 0 || opts.shrink < 1 || opts.events < 1000 {
		return options{}, errors.New("-limit, -window and -shrink must be positive, and -events at least 1000")
	}

	var err error
	if opts.scenarios, err = choose(allScenarios, *scenarioNames); err != nil {
		return options{}, fmt.Errorf("-scenarios: %w", err)
	}
	if opts.benchmarks, err = choose(allBenchmarks, *benchmarkNames); err != nil {
		return options{}, fmt.Errorf("-benchmarks: %w", err)
	}
	if opts.systems, err = choose(allSystems, *systemNames); err != nil {
		return options{}, fmt.Errorf("-systems: %w", err)
	}
	if opts.parts, err = choose(allParts, *partNames); err != nil {
		return options{}, fmt.Errorf("-parts: %w", err)
	}
	opts.parts = slices.DeleteFunc(opts.parts, func(p *part) bool { return len(intersect(p.systems, opts.systems)) == 0 })
	if len(opts.parts) == 0 {
		return options{}, errors.New("none of -systems is in any of -parts")
	}
	if opts.workloads, err = choose(allWorkloads, *loadNames); err != nil {
		return options{}, fmt.Errorf("-loads: %w", err)
	}
	if slices.Contains(opts.workloads, paced) && !slices.Contains(opts.workloads, c256) {
		return options{}, fmt.Errorf("-loads: %s needs %s to find the top rate", paced, c256)
	}
	if !slices.Contains(opts.systems, portd) { // whose top rate sets the pace
		opts.workloads = slices.DeleteFunc(opts.workloads, func(w *workload) bool { return w == paced })
	}
	return opts, nil
}

func joinNames[T fmt.Stringer](items []T) string {
	names := make([]string, len(items))
	for i, item := range items {
		names[i] = item.String()
	}
	return strings.Join(names, ",")
}

// choose returns the items that a comma-separated list names, in the order of all.
func choose[T fmt.Stringer](all []T, list string) ([]T, error) {
	names := strings.Split(list, ",")
	for _, name := range names {
		if !slices.ContainsFunc(all, func(item T) bool { return item.String() == name }) {
			return nil, fmt.Errorf("%q is not one of %s", name, joinNames(all))
		}
	}
	unnamed := func(item T) bool { return !slices.Contains(names, item.String()) }
	return slices.DeleteFunc(slices.Clone(all), unnamed), nil
}
