package week

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/client"
	"github.com/portd/portd/internal/portdtest"
	"github.com/portd/portd/shard"
)

const (
	// arena names the set, its autoscaler and its service.
	arena = "arena"
	// loopback is the address of every machine, and of the load balancer.
	loopback = "127.0.0.1"
)

func must[A any](answer A, err error) func(testing.TB) A { return portdtest.Must(answer, err) }

// studio is a cluster with its machines, its matchmakers and its players.
type studio struct {
	*client.Client
	t        *testing.T
	members  portdtest.Cluster
	addrs    []string
	machines []*machine
	// dir has the game's program, and the files in which its servers note their process ids.
	dir string

	// open ends when no more matches are to start.
	open      context.Context
	closeDown context.CancelFunc
	// crowd is the matchmakers, the matches and the visitors.
	crowd sync.WaitGroup
	// claims numbers the claims. playing counts the matches whose end has not been checked yet.
	claims, playing atomic.Int64
	// served counts the matchmakers' claims, and packets the answers that visitors have had from a server that they knew.
	served, packets atomic.Int64
}

func openStudio(t *testing.T) *studio {
	t.Helper()
	s := &studio{t: t, dir: t.TempDir()}
	must(portdtest.Go("build", "-o", s.dir, "./examples/gameserver"))(t)
	s.members = portdtest.ServeCluster(t, 3, "--shards", "2")
	for _, member := range s.members {
		s.addrs = append(s.addrs, member.Addr)
	}
	s.Client = must(client.New(client.Config{Addrs: s.addrs, RetryFor: portdtest.Patience}))(t)

	for number := 1; number <= 3; number++ {
		s.machines = append(s.machines, newMachine(s, number))
	}
	s.install("1.0", workingBuild)
	s.portd("apply", "-f", must(filepath.Abs("testdata/arena.yaml"))(t))
	portdtest.NoError(t, os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0)) // of the test's own network
	s.command("balancer", "--bind", loopback).Start(t).WaitLog("the balancer is running")
	s.wantSpares("1.0")

	s.open, s.closeDown = context.WithCancel(t.Context())
	t.Cleanup(s.crowd.Wait)
	for range matchmakers {
		s.crowd.Go(s.makeMatches)
	}
	for range visitors {
		s.crowd.Go(s.keepVisiting)
	}
	return s
}

// day tells one part of the story. It lasts until a matchmaker and a visitor have been served again.
func (s *studio) day(title string, events func()) {
	s.t.Helper()
	began := time.Now()
	s.t.Log(title)
	events()
	served, packets := s.served.Load(), s.packets.Load()
	s.await("the game goes on", func() bool { return s.served.Load() > served && s.packets.Load() > packets })
	s.t.Logf("%d claims and %d packets of visitors so far; the day took %v", s.claims.Load(), s.packets.Load(), time.Since(began).Round(time.Second/10))
	if s.t.Failed() {
		s.t.FailNow()
	}
}

// close lets the last matches end, and checks that the week has left nothing behind.
func (s *studio) close() {
	s.t.Helper()
	s.closeDown()
	s.await("every match has ended", func() bool { return s.playing.Load() == 0 })
	s.portd("delete", "autoscaler", arena)
	s.portd("delete", "set", arena, "--wait", "1m")

	// A grant that a change of leader has cut short leaves a lease, until the next scheduler frees it.
	portdtest.Eventually(s.t, func() error {
		if leases := must(s.LeasePage(s.t.Context(), api.LeaseFilter{}, api.Page{}))(s.t).Items; len(leases) > 0 {
			return fmt.Errorf("these leases are left: %+v", leases)
		}
		return nil
	})
	for _, m := range s.machines {
		s.await(m.name+" runs no server", func() bool { return len(m.serverDirs()) == 0 })
	}
	portdtest.Eventually(s.t, s.members[0].Verify)
}

func (s *studio) command(args ...string) portdtest.Command {
	return portdtest.Command{Args: args, Env: []string{"PORTD_ADDR=" + strings.Join(s.addrs, ","), "STUDIO=" + s.dir}}
}

func (s *studio) start(args ...string) *portdtest.Process {
	s.t.Helper()
	return s.command(append(args, "--timeout", "1m")...).Start(s.t)
}

// portd runs a command that must succeed, and returns what it printed.
func (s *studio) portd(args ...string) string {
	s.t.Helper()
	exit := s.start(args...).Wait()
	if exit.Code != 0 {
		s.t.Fatalf("portd %s: %+v", strings.Join(args, " "), exit)
	}
	return exit.Stdout
}

// install puts a build on every machine.
func (s *studio) install(build, program string) {
	for _, m := range s.machines {
		m.install(build, program)
	}
}

// finishLoading lets the servers of a slowBuild listen.
func (s *studio) finishLoading() {
	portdtest.NoError(s.t, os.WriteFile(filepath.Join(s.dir, "loaded"), nil, 0o600))
}

func (s *studio) setProgressDeadline(deadline string) {
	must(s.PatchSet(s.t.Context(), arena, fmt.Appendf(nil, `{"strategy":{"progressDeadline":%q}}`, deadline)))(s.t)
}

func (s *studio) setBuffer(size int) {
	must(s.PatchAutoscaler(s.t.Context(), arena, fmt.Appendf(nil, `{"policy":{"buffer":{"bufferSize":%d}}}`, size)))(s.t)
}

// leader returns the member that leads the set's shard.
func (s *studio) leader() *portdtest.Member {
	s.t.Helper()
	var name string
	s.await("the set's shard has a leader", func() bool {
		shards := must(s.Cluster(s.t.Context()))(s.t).Shards
		name = shards[shard.Of(arena, len(shards))].Leader
		return name != ""
	})
	return s.members.Named(name)
}
