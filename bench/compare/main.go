// Compare measures portd side by side with Redis, etcd and a bare HTTP server,
// then what a cluster of three takes to fail over and to sit idle, and on request
// what the history and ten million leases cost, and how the cost of sets, placements,
// services and ranges grows. It prints the results as Markdown.
//
// Machines are noisy, so the systems take turns under each load, and a ratio is
// only ever taken between runs of the same round. Every system is a process of
// its own on loopback, with its files on a real disk. Progress goes to standard
// error. A missed target is reported, but is not a failure.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"syscall"
)

// builtinServers are the peers that this program provides by running itself
// again, with one of these names as its first argument.
var builtinServers = map[string]func(ctx context.Context, args []string) error{
	serveCeilingCommand: serveCeiling,
	serveEtcdCommand:    serveEtcd,
}

func main() {
	log.SetFlags(0)
	if err := dispatch(os.Args[1:]); err != nil && !errors.Is(err, flag.ErrHelp) {
		log.Fatalf("compare: %v", err)
	}
}

func dispatch(args []string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	if len(args) > 0 {
		if serve, ok := builtinServers[args[0]]; ok {
			return serve(ctx, args[1:])
		}
	}
	opts, err := parseOptions(args)
	if err != nil {
		return err
	}
	return compare(ctx, opts, os.Stdout)
}

func compare(ctx context.Context, opts options, out io.Writer) error {
	rep := report{findings: findings{results: results{}}, tunings: map[cell]tuning{}}
	rep.note("Machine: %s", describeMachine())
	for _, p := range opts.parts {
		if err := p.run(ctx, opts, &rep); err != nil {
			return fmt.Errorf("part %s: %w", p, err)
		}
	}
	if _, err := io.WriteString(out, rep.markdown()); err != nil || opts.chart == "" {
		return err
	}
	return rep.writeChart(opts.chart)
}
