package object

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/core/datadir"
	"github.com/portd/portd/internal/core/peer"
	"github.com/portd/portd/internal/portdtest"
	"github.com/portd/portd/internal/retry"
)

// openMember returns a member without replicas.
func openMember(t *testing.T) *cluster.Cluster {
	dir, log := portdtest.Must(datadir.Open(t.TempDir()))(t), slog.New(slog.DiscardHandler)
	portdtest.NoError(t, dir.Create(datadir.Identity{ID: "a", Cluster: "test", Shards: 1}, func(string) error { return nil }))
	listener := portdtest.Must(net.Listen("tcp", portdtest.Loopback(0)))(t)
	port := peer.Serve(listener, peer.Plain, "a", listener.Addr().String(), log)
	c := portdtest.Must(cluster.Open(cluster.Config{Dir: dir, Port: port, Log: log}))(t)
	t.Cleanup(func() { portdtest.NoError(t, errors.Join(c.Close(), port.Close(), dir.Close())) })
	return c
}

func countedFailures(t *testing.T, c *cluster.Cluster, controller string) int {
	registry := prometheus.NewRegistry()
	registry.MustRegister(c)
	for _, family := range portdtest.Must(registry.Gather())(t) {
		for _, series := range family.Metric {
			if family.GetName() == "portd_controller_failures_total" && series.Label[0].GetValue() == controller {
				return int(series.Counter.GetValue())
			}
		}
	}
	return 0
}

// warnings is a log that keeps its lines, each with its time.
type warnings struct {
	lines []string
	times []time.Time
}

func (w *warnings) Write(line []byte) (int, error) {
	w.lines, w.times = append(w.lines, string(line)), append(w.times, time.Now())
	return len(line), nil
}

func TestKeepRunningCountsEachFailureAndWarnsOfThoseThatPersist(t *testing.T) {
	const watched = 190 * time.Second
	c := openMember(t)
	for name, test := range map[string]struct {
		// Each run lasts so long before it fails, until failingFor has passed.
		lasts, failingFor time.Duration
		warnings          int
	}{
		"once":                {0, time.Millisecond, 0},
		"during an election":  {0, 3 * time.Second, 0},
		"now and then":        {91 * time.Second, watched, 0},
		"always, and slowly":  {time.Minute, watched, 1},
		"for half a minute":   {0, 30 * time.Second, 1},
		"always, and at once": {0, watched, 4},
		"always, by timeouts": {4 * time.Second, watched, 3},
	} {
		t.Run(name, func(t *testing.T) {
			var logged warnings
			failures := 0
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), watched)
				defer cancel()
				start := time.Now()
				KeepRunning(ctx, c, name, slog.New(slog.NewTextHandler(&logged, nil)), func(ctx context.Context) error {
					if time.Since(start) >= test.failingFor || !retry.Sleep(ctx, test.lasts) {
						<-ctx.Done()
						return ctx.Err()
					}
					failures++
					return errors.New("broken")
				})
			})
			if counted := countedFailures(t, c, name); counted != failures || failures == 0 {
				t.Errorf("%d of %d failures were counted", counted, failures)
			}
			portdtest.Equal(t, "the number of warnings", len(logged.lines), test.warnings)
			for i, line := range logged.lines {
				portdtest.Contains(t, line, "level=WARN", "controller=", name, "error=broken")
				if i > 0 && logged.times[i].Sub(logged.times[i-1]) < time.Minute {
					t.Errorf("two warnings came within a minute: %q", logged.lines)
				}
			}
		})
	}
}
