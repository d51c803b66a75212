package load

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"sync"
	"testing"
	"time"
)

func TestRunTimesOnlyTheChurnAndLeavesNothing(t *testing.T) {
	const conns = 4
	for _, batch := range []int{0, 2, 2 * Kept, 100} {
		t.Run(fmt.Sprint("batch=", batch), func(t *testing.T) {
			m := newMock()
			cfg := m.config(t, conns)
			cfg.Batch, cfg.Ops = batch, 1600
			result := mustRun(t, cfg)

			if result.Ops != cfg.Ops {
				t.Errorf("counted %d ops, want %d", result.Ops, cfg.Ops)
			}
			// A connection that stops after an allocate has one more lease to drain.
			if untimed := m.grants + m.frees - result.Ops; untimed < 2*Kept*conns || untimed > (2*Kept+1)*conns {
				t.Errorf("%d ops were untimed, want %d leases a connection filled and drained", untimed, Kept)
			}
			if m.mostLeases <= Kept*conns || m.mostLeases > (Kept+1)*conns {
				t.Errorf("at most %d leases were held, want %d or %d a connection", m.mostLeases, Kept, Kept+1)
			}
			if len(m.ports) != 0 {
				t.Errorf("%d leases were left behind", len(m.ports))
			}
			if result.Median <= 0 || result.P99 < result.Median {
				t.Errorf("median %v, 99th percentile %v", result.Median, result.P99)
			}
		})
	}
}

func TestRunLastsItsDuration(t *testing.T) {
	cfg := newMock().config(t, 2)
	cfg.Ops, cfg.Duration = 0, 50*time.Millisecond
	if result := mustRun(t, cfg); result.Elapsed < cfg.Duration {
		t.Errorf("ran for %v, want at least %v", result.Elapsed, cfg.Duration)
	}
}

func TestRunSpreadsConnectionsOverAddresses(t *testing.T) {
	m := newMock()
	a, b, c := m.serve(t), m.serve(t), m.serve(t)
	dialed := map[string]int{}
	mustRun(t, Config{
		Addrs: []string{a, b, c}, Conns: 7, Ops: 100,
		Dial: func(ctx context.Context, addr string) (Conn, error) {
			dialed[addr]++
			return DialPortd(ctx, addr)
		},
	})
	if want := map[string]int{a: 3, b: 2, c: 2}; !maps.Equal(dialed, want) {
		t.Errorf("dialed %v, want %v", dialed, want)
	}
}

func TestRunCatchesOneDoubleGrant(t *testing.T) {
	// Two workers fill, then one sends a request while the other stays idle.
	// Trying each held port in turn covers a clash with either's leases.
	const filled = 2 * Kept
	tests := map[string]struct{ batch, nth int }{
		"while warming up":         {0, filled},
		"in a single op":           {0, filled + 1},
		"freed by its own batch":   {100, filled + 1},
		"still held after a batch": {2, filled + 1},
	}
	for name, tt := range tests {
		for port := uint16(firstMockPort); port < firstMockPort+filled-1; port++ {
			m := newMock()
			m.misgrant = func(nth int) uint16 {
				if nth == tt.nth {
					return port
				}
				return 0
			}
			cfg := m.config(t, 2)
			cfg.Batch, cfg.Ops = tt.batch, 1
			if _, err := Run(t.Context(), cfg); !errors.Is(err, ErrDoubleGrant) {
				t.Errorf("%s, port %d: got %v, want a double grant", name, port, err)
			}
		}
	}
}

func TestRunCanAllowDoubleGrants(t *testing.T) {
	m := newMock()
	m.misgrant = func(int) uint16 { return firstMockPort }
	cfg := m.config(t, 2)
	cfg.AllowDoubleGrants = true
	if result := mustRun(t, cfg); result.Ops != cfg.Ops {
		t.Errorf("counted %d ops, want %d", result.Ops, cfg.Ops)
	}
}

// One free's answer is held back while the other connection churns on, and so
// is granted the freed port.
func TestRunAcceptsAGrantThatOvertakesAFree(t *testing.T) {
	for _, batch := range []int{0, 100} {
		m := newMock()
		var first sync.Mutex
		overtaken := make(chan struct{})
		m.afterFree = func() {
			if first.TryLock() {
				<-overtaken
			}
		}
		m.misgrant = func(nth int) uint16 {
			if nth == 300 {
				close(overtaken)
			}
			return 0
		}
		cfg := m.config(t, 2)
		cfg.Batch = batch
		if _, err := Run(t.Context(), cfg); err != nil {
			t.Errorf("batch=%d: %v", batch, err)
		}
	}
}

func TestPacedRunKeepsToItsRate(t *testing.T) {
	cfg := newMock().config(t, 4)
	cfg.Ops, cfg.Duration, cfg.Rate = 0, 125*time.Millisecond, 800
	if result := mustRun(t, cfg); result.Ops != 100 || result.Elapsed < cfg.Duration {
		t.Errorf("sent %d ops in %v, want 100 in no less than %v", result.Ops, result.Elapsed, cfg.Duration)
	}
}

func TestPacedRunChargesAStallToTheRequestsBehindIt(t *testing.T) {
	const stall = 100 * time.Millisecond
	m := newMock()
	m.afterFree = sync.OnceFunc(func() { time.Sleep(stall) })
	cfg := m.config(t, 1)
	cfg.Ops, cfg.Rate = 100, 10_000
	if result := mustRun(t, cfg); result.Median < stall/2 {
		t.Errorf("median is %v, though nearly every request was due early in a stall of %v", result.Median, stall)
	}
}

func TestCancellingInterruptsAHungServer(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	addr := serve(t, func(http.ResponseWriter, *http.Request) {
		cancel()
		<-t.Context().Done()
	})
	_, err := Run(ctx, Config{Dial: DialPortd, Addrs: []string{addr}, Conns: 2, Ops: 1})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want cancellation", err)
	}
}

func TestRunRefusesABadConfig(t *testing.T) {
	for name, spoil := range map[string]func(*Config){
		"no address":    func(c *Config) { c.Addrs = nil },
		"no connection": func(c *Config) { c.Conns = 0 },
		"no length":     func(c *Config) { c.Ops = 0 },
		"two lengths":   func(c *Config) { c.Duration = time.Second },
		"odd batch":     func(c *Config) { c.Batch = 3 },
		"negative rate": func(c *Config) { c.Rate = -1 },
		"cannot batch": func(c *Config) {
			c.Batch = 2
			c.Dial = func(ctx context.Context, addr string) (Conn, error) {
				conn, err := DialPortd(ctx, addr)
				return struct{ Conn }{conn}, err
			}
		},
	} {
		cfg := newMock().config(t, 1)
		spoil(&cfg)
		if _, err := Run(t.Context(), cfg); err == nil {
			t.Errorf("%s: accepted", name)
		}
	}
}

type metrics map[string]float64

func (m metrics) ReportMetric(value float64, unit string) { m[unit] = value }

func TestReport(t *testing.T) {
	got := metrics{}
	Result{Ops: 4000, Elapsed: 2 * time.Second, Median: 30, P99: 90}.Report(got)
	if want := (metrics{"ns/op": 500_000, "ops/s": 2000, "p50-ns": 30, "p99-ns": 90}); !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
