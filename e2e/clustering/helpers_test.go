package clustering

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func must[A any](answer A, err error) func(testing.TB) A { return portdtest.Must(answer, err) }

func allocate(t *testing.T, m *portdtest.Member, node, id string) (api.Lease, error) {
	t.Helper()
	return portdtest.Persist(func() (api.Lease, error) { return m.Allocate(node, id, api.Port{}) })
}

func leasesAt(t *testing.T, m *portdtest.Member, query string) map[string]api.Lease {
	t.Helper()
	byID := map[string]api.Lease{}
	for _, lease := range must(portdtest.Persist(func() ([]api.Lease, error) { return m.Leases(query) }))(t) {
		byID[lease.ID] = lease
	}
	return byID
}

func describe(t *testing.T, m *portdtest.Member) api.Cluster {
	t.Helper()
	return must(portdtest.Persist(m.Cluster))(t)
}

// verify waits out a replica that cannot be asked, but never one that differs.
func verify(t *testing.T, m *portdtest.Member) {
	t.Helper()
	portdtest.Eventually(t, func() error {
		err := m.Verify()
		if err != nil && strings.Contains(err.Error(), "differs") {
			t.Fatal(err)
		}
		return err
	})
}

func tryRemove(m *portdtest.Member, name string) (api.DeleteResponse, error) {
	return portdtest.Call[api.DeleteResponse](m.Client, http.MethodDelete, "/v1/cluster/members/"+name, "")
}

// remove also repeats a refusal, as portd counts only on members that answer within a second.
func remove(t *testing.T, through *portdtest.Member, name string) {
	t.Helper()
	portdtest.Eventually(t, func() error { return portdtest.ErrorOf(tryRemove(through, name)) })
}

// joiner returns an empty member that will join through another.
func joiner(t *testing.T, name string, through *portdtest.Member) *portdtest.Member {
	t.Helper()
	return portdtest.NewMember(t, "--name", name, "--join", through.PeerAddr())
}

// grow adds members, all at once, until there are size of them.
func grow(t *testing.T, c portdtest.Cluster, size int) portdtest.Cluster {
	t.Helper()
	before := len(c)
	for len(c) < size {
		c = append(c, joiner(t, portdtest.NameOf(len(c)), c[before-1]))
	}
	c[before:].Start()
	return c
}

func wipe(t *testing.T, m *portdtest.Member) {
	t.Helper()
	m.Kill()
	portdtest.NoError(t, os.RemoveAll(m.DataDir))
}

func without(c portdtest.Cluster, m *portdtest.Member) portdtest.Cluster {
	return slices.DeleteFunc(slices.Clone(c), func(other *portdtest.Member) bool { return other == m })
}

// A shape says how a cluster falls short of it, or returns nil.
type shape func(api.Cluster) error

// awaitShape returns the first description from m that has every shape.
func awaitShape(t *testing.T, m *portdtest.Member, shapes ...shape) (c api.Cluster) {
	t.Helper()
	portdtest.Eventually(t, func() (err error) {
		if c, err = m.Cluster(); err != nil {
			return err
		}
		for _, has := range shapes {
			if err := has(c); err != nil {
				return fmt.Errorf("%w: %+v", err, c)
			}
		}
		return nil
	})
	return c
}

// spreadOver wants just these members, alive, with an even share of the replicas.
func spreadOver(names ...string) shape {
	return func(c api.Cluster) error {
		if !slices.EqualFunc(c.Members, names, func(m api.Member, name string) bool { return m.Name == name && m.Alive && !m.Leaving }) {
			return fmt.Errorf("the live members are not %v", names)
		}
		for _, s := range c.Shards {
			if s.Leader == "" || len(s.Replicas) != min(c.Replicas, len(names)) {
				return fmt.Errorf("shard %d is not settled", s.ID)
			}
		}
		return even("replicas", c, func(s api.Shard) []string { return s.Replicas })
	}
}

func evenlyLed(c api.Cluster) error {
	return even("leaders", c, func(s api.Shard) []string { return []string{s.Leader} })
}

func even(what string, c api.Cluster, namesIn func(api.Shard) []string) error {
	counts := map[string]int{}
	for _, m := range c.Members {
		counts[m.Name] = 0
	}
	for _, s := range c.Shards {
		for _, name := range namesIn(s) {
			counts[name]++
		}
	}
	if shares := slices.Collect(maps.Values(counts)); slices.Max(shares)-slices.Min(shares) > 1 {
		return fmt.Errorf("the %s are uneven", what)
	}
	return nil
}

// awaitObstacle waits until /readyz gives a reason, and wants /livez to be content.
func awaitObstacle(t *testing.T, m *portdtest.Member, reason string) {
	t.Helper()
	portdtest.Eventually(t, func() error {
		err := m.Ready()
		if err == nil {
			t.Fatalf("the member is ready, but should say %q", reason)
		}
		if errors.Is(err, api.ErrUnavailable) && strings.Contains(err.Error(), reason) {
			return nil
		}
		return fmt.Errorf("/readyz does not say %q: %w", reason, err)
	})
	portdtest.NoError(t, must(m.Send(http.MethodGet, "/livez", ""))(t).Err())
}

// exits checks how a process ended, and returns its output.
func exits(t *testing.T, exit portdtest.Exit, code int, stderr ...string) string {
	t.Helper()
	if exit.Code != code {
		t.Fatalf("portd exited with %d, want %d: %s%s", exit.Code, code, exit.Stdout, exit.Stderr)
	}
	portdtest.Contains(t, exit.Stderr, stderr...)
	return exit.Stdout
}

// succeeds runs a command until it exits with 0, and returns its output.
func succeeds(t *testing.T, args ...string) (stdout string) {
	t.Helper()
	portdtest.Eventually(t, func() error {
		exit := portdtest.Run(t, args...)
		if stdout = exit.Stdout; exit.Code != 0 {
			return fmt.Errorf("portd %v: %+v", args, exit)
		}
		return nil
	})
	return stdout
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	portdtest.NoError(t, json.Unmarshal([]byte(text), &value))
	return value
}
