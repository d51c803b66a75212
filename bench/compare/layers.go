package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
)

// A reading is one figure of one of portd's Go benchmarks.
type reading struct{ benchmark, unit string }

// readings holds a figure from each round.
type readings map[reading]series

// A benchmark is a run of Go benchmarks that targets are read from, with its -bench and its -benchtime.
type benchmark struct{ name, pattern, length string }

func (b *benchmark) String() string { return b.name }

var allBenchmarks = []*benchmark{
	{"bitmap", "Bitmap/(empty|99%-full)", "500ms"},
	{"allocations", "HTTPAllocate/C=256", "100000x"},
	{"placements", "Placement", "10000x"},
	{"claims", "Claims", "3x"},
	{"allocator", "Allocator", "1x"},
	{"watch", "SDKWatch", "100x"},
}

var coresSuffix = "-" + strconv.Itoa(runtime.GOMAXPROCS(0))

// measureLayers runs the Go benchmarks in rounds, so that their ratios are taken within one too.
func measureLayers(ctx context.Context, _ *lab, opts options, rep *report) error {
	binary, err := exec.LookPath(opts.portd)
	if err == nil {
		binary, err = filepath.Abs(binary)
	}
	if err != nil {
		return err
	}
	rep.readings = readings{}
	for round := range opts.rounds {
		for _, run := range opts.benchmarks {
			log.Printf("round %d/%d  %s", round+1, opts.rounds, run.pattern)
			command := exec.CommandContext(ctx, "go", "test", "-run=^$", "-bench="+run.pattern, "-benchtime="+run.length, "./bench")
			command.Dir, command.Env = opts.source, append(os.Environ(), "PORTDTEST_BINARY="+binary)
			output, err := command.CombinedOutput()
			if err != nil {
				return fmt.Errorf("%v: %w\n%s", command, err, output)
			}
			rep.readings.add(string(output))
		}
	}
	return nil
}

// add reads lines of a name, a count, and pairs of a figure and its unit.
func (r readings) add(output string) {
	for line := range strings.Lines(output) {
		fields := strings.Fields(line)
		for i := 2; i+1 < len(fields) && strings.HasPrefix(line, "Benchmark"); i += 2 {
			if figure, err := strconv.ParseFloat(fields[i], 64); err == nil {
				// A name ends in the number of cores, unless that is one.
				name := strings.TrimSuffix(strings.TrimPrefix(fields[0], "Benchmark"), coresSuffix)
				key := reading{name, fields[i+1]}
				r[key] = append(r[key], figure)
			}
		}
	}
}

func read(benchmark, unit string) func(findings) series {
	return func(f findings) series { return f.readings[reading{benchmark, unit}] }
}

func readRatio(of, to, unit string) func(findings) series {
	return func(f findings) series { return read(of, unit)(f).over(read(to, unit)(f)) }
}
