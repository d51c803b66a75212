package main

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/portd/portd/internal/cli/bench/load"
	"github.com/portd/portd/internal/portdtest"
)

// TestMain lets the test binary stand in for the program when a lab runs it again.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && builtinServers[os.Args[1]] != nil {
		main()
		return
	}
	m.Run()
}

func diskDir(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	if err := checkRealDisk(dir); err != nil {
		portdtest.Lacks(t, "a TMPDIR on a disk: %v", err)
	}
	return dir
}

func connect(t *testing.T, sys *system) load.Conn {
	t.Helper()
	l, err := openLab(diskDir(t), "")
	if err != nil {
		t.Fatal(err)
	}
	cleanUp := func(closer func() error) {
		t.Cleanup(func() {
			if err := closer(); err != nil {
				t.Error(err)
			}
		})
	}
	cleanUp(l.close)
	running, err := sys.start(t.Context(), l)
	if errors.Is(err, errNotInstalled) {
		portdtest.Lacks(t, "%s: %v", sys.name, err)
	}
	if err != nil {
		t.Fatal(err)
	}
	addrs, err := running.locate(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	conn, err := running.dial(t.Context(), addrs[0], tuning{})
	if err != nil {
		t.Fatal(err)
	}
	cleanUp(conn.Close)
	return conn
}

func TestPeersAreRealAllocators(t *testing.T) {
	for _, sys := range []*system{redis, etcd} {
		t.Run(sys.name, func(t *testing.T) {
			conn := connect(t, sys)
			holders := map[uint16]uint64{}
			for id := range uint64(rangeSize) {
				port, err := conn.Allocate(1, id)
				if _, taken := holders[port]; err != nil || taken || port < firstPort || port >= firstPort+rangeSize {
					t.Fatalf("lease %d: got port %d (taken: %t) and %v", id, port, taken, err)
				}
				holders[port] = id
			}
			if port, err := conn.Allocate(1, rangeSize); err == nil {
				t.Errorf("a full node granted port %d", port)
			}
			if _, err := conn.Allocate(2, rangeSize); err != nil {
				t.Errorf("another node: %v", err)
			}

			// The second port lies behind the cursor that the first leaves.
			for i, port := range []uint16{firstPort + 500, firstPort + 3} {
				lease := load.Lease{Node: 1, ID: holders[port], Port: port}
				if err := conn.Free(lease); err != nil {
					t.Fatal(err)
				}
				if got, err := conn.Allocate(1, uint64(rangeSize+1+i)); got != port || err != nil {
					t.Errorf("got port %d and %v, want the only free port, %d", got, err, port)
				}
				if err := conn.Free(lease); err == nil {
					t.Errorf("%s was freed twice", lease)
				}
			}
		})
	}
}

func TestCompareSkipsAMissingPeerAndCleansUp(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	dir := diskDir(t)
	opts, err := parseOptions([]string{"-dir", dir, "-systems=ceiling,redis", "-loads=c1", "-rounds=2", "-seconds=0.05"})
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	if err := compare(t.Context(), opts, &out); err != nil {
		t.Fatal(err)
	}
	wantAll(t, out.String(), "- Skipped redis: not installed", "| C = 1 | ceiling | ")
	if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
		t.Errorf("left behind: %v, %v", left, err)
	}
}

func TestAServerThatDiesIsReportedWithItsOutput(t *testing.T) {
	l, err := openLab(diskDir(t), "")
	if err != nil {
		t.Fatal(err)
	}
	p, err := l.launch("ceiling", l.self, serveCeilingCommand)
	if err != nil {
		t.Fatal(err)
	}
	if err := p.await(t.Context(), func(context.Context) error { return errors.New("refused") }); err == nil {
		t.Error("a dead server was ready")
	}
	if err := l.close(); err == nil || !strings.Contains(err.Error(), "usage: "+serveCeilingCommand) {
		t.Errorf("got %v, want the server's complaint", err)
	}
}

func TestOptions(t *testing.T) {
	opts, err := parseOptions([]string{"-loads=paced,c256"})
	if want := []*workload{c256, paced}; err != nil || !slices.Equal(opts.workloads, want) {
		t.Errorf("got %v and %v, want %v", opts.workloads, err, want)
	}
	for _, bad := range []string{
		"-loads=paced", "-loads=c2", "-systems=", "-rounds=0", "-seconds=0", "stray",
		"-parts=two", "-trials=0", "-quiet=0", "-scenarios=none", "-limit=0", "-shrink=0", "-window=0", "-benchmarks=none", "-events=0",
	} {
		if _, err := parseOptions([]string{bad}); err == nil {
			t.Errorf("%s was accepted", bad)
		}
	}
}

func TestOnlyPartsWithAChosenSystemRun(t *testing.T) {
	opts, err := parseOptions([]string{"-systems=etcd,etcd-3"})
	if want := []*part{oneMember, threeMembers}; err != nil || !slices.Equal(opts.parts, want) {
		t.Errorf("got %v and %v, want %v", opts.parts, err, want)
	}
	if _, err := parseOptions([]string{"-systems=etcd", "-parts=idle"}); err == nil {
		t.Error("a choice that measures nothing was accepted")
	}
}
