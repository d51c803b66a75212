package portdtest

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/portd/portd/api"
)

// Cluster is members named a, b, c and so on, in that order.
type Cluster []*Member

// NameOf returns the name of the member at an index of a Cluster.
func NameOf(index int) string { return string(rune('a' + index)) }

// PeerAddr returns the address that the member listens on for its peers.
func (m *Member) PeerAddr() string { return Loopback(m.Port + 1) }

// NewCluster returns the founders of a cluster, which have not been started.
func NewCluster(t testing.TB, size int, flags ...string) Cluster {
	t.Helper()
	var c Cluster
	var peers []string
	for range size {
		c = append(c, NewMember(t))
		peers = append(peers, c[len(c)-1].PeerAddr())
	}
	for i, m := range c {
		m.Flags = slices.Concat([]string{"--name", NameOf(i), "--bootstrap-expect", strconv.Itoa(size), "--join", strings.Join(peers, ",")}, flags)
	}
	return c
}

// ServeCluster returns a new cluster whose members are all ready, and in which no handover of a lead is due.
func ServeCluster(t testing.TB, size int, flags ...string) Cluster {
	t.Helper()
	c := NewCluster(t, size, flags...)
	c.Start()
	c.awaitPreferredLeaders()
	return c
}

// awaitPreferredLeaders waits until each shard is led by the member that should lead it.
func (c Cluster) awaitPreferredLeaders() {
	t := c[0].t
	t.Helper()
	Eventually(t, func() error {
		described, err := c[0].Cluster()
		awaited := len(described.Shards)
		for _, m := range c {
			awaited -= int(Must(m.Metrics())(t).Sum("portd_shard_leader_preferred"))
		}
		if err == nil && awaited != 0 {
			err = fmt.Errorf("%d shards await their preferred leaders", awaited)
		}
		return err
	})
}

// Start starts every member, and waits until all are ready.
func (c Cluster) Start() {
	for _, m := range c {
		m.Start()
	}
	for _, m := range c {
		m.WaitReady()
	}
}

// Named returns the member with the given name.
func (c Cluster) Named(name string) *Member { return c[name[0]-'a'] }

// Cluster calls GET /v1/cluster.
func (c *Client) Cluster() (api.Cluster, error) {
	return Call[api.Cluster](c, http.MethodGet, "/v1/cluster", "")
}

// Verify returns an error unless GET /v1/cluster/verify answers ok.
func (c *Client) Verify() error {
	verdict, err := Call[api.Verification](c, http.MethodGet, "/v1/cluster/verify", "")
	if err == nil && !verdict.OK {
		return fmt.Errorf("the cluster does not verify: %q", verdict.Problems)
	}
	return err
}
