package bench

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/portd/portd/internal/cli/bench/load"
	"github.com/portd/portd/internal/server/daemon"
)

// An op is an allocate or a free, from a client's socket to the disk and back.
// The daemon runs in this process, so that its allocations are counted; the
// load makes none.
func BenchmarkHTTP(b *testing.B) {
	for _, clients := range concurrencies() {
		b.Run(fmt.Sprintf("C=%d", clients), func(b *testing.B) {
			run(b, load.Config{Dial: load.DialPortd, Addrs: []string{startDaemon(b)}, Conns: clients})
		})
	}
	b.Run("batches-of-100/C=16", func(b *testing.B) {
		run(b, load.Config{Dial: load.DialPortd, Addrs: []string{startDaemon(b)}, Conns: 16, Batch: 100})
	})
}

// An op is an allocate; nothing is freed. The count includes its share of the
// commit, which falls as batches grow.
func BenchmarkHTTPAllocate(b *testing.B) {
	for _, clients := range concurrencies() {
		b.Run(fmt.Sprintf("C=%d", clients), func(b *testing.B) {
			addr := startDaemon(b)
			conns := make([]load.Conn, clients)
			for i := range conns {
				var err error
				if conns[i], err = load.DialPortd(b.Context(), addr); err != nil {
					b.Fatal(err)
				}
				defer conns[i].Close()
			}
			b.ReportAllocs()
			b.ResetTimer()

			var ids atomic.Uint64
			var sending errgroup.Group
			for _, conn := range conns {
				sending.Go(func() (err error) {
					for id := ids.Add(1); err == nil && id <= uint64(b.N); id = ids.Add(1) {
						_, err = conn.Allocate(load.Node(id%load.DefaultNodes), id)
					}
					return err
				})
			}
			if err := sending.Wait(); err != nil {
				b.Fatal(err)
			}
		})
	}
}

// startDaemon returns the address of a member with the default settings.
func startDaemon(t testing.TB) string {
	member, err := daemon.Open(daemon.Config{DataDir: t.TempDir(), Listen: "127.0.0.1:0", Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(t.Context())
	stopped := make(chan error)
	go func() { stopped <- member.Run(ctx) }()
	t.Cleanup(func() {
		stop()
		if err := <-stopped; err != nil {
			t.Error(err)
		}
	})
	return member.Addr()
}
