package lease

import (
	"errors"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/portdtest"
)

func TestResourcesAndHeartbeatsForSetsWaitForTheFeatureLevel(t *testing.T) {
	t.Parallel()
	c, ctx := openCluster(t), t.Context()
	c.SetLevel(1)
	nodes := NewNodes(c)
	standing := func() api.Standing { return c.Replica(c.ShardOf("n1")).Local().Standing("n1") }
	// The node first lapses, so that registering it no longer counts for all sets.
	revive := func() api.Standing {
		portdtest.Must(nodes.Put(ctx, api.Node{Name: "n1", HeartbeatTTL: api.Duration(100 * time.Millisecond)}))(t)
		portdtest.Eventually(t, func() error {
			if !standing().Lapsed {
				return errors.New("the node has not lapsed")
			}
			return nil
		})
		portdtest.Must(nodes.Put(ctx, api.Node{Name: "n1", HeartbeatTTL: api.Duration(time.Hour)}))(t)
		portdtest.Must(nodes.Heartbeat(ctx, "n1", api.HeartbeatRequest{Sets: []string{"Arena"}}))(t)
		return standing()
	}
	withResources := api.Node{Name: "n2", Resources: api.Resources{CPU: "2"}}

	portdtest.Equal(t, "the standing at level 1", revive(), api.Standing{Node: "n1", Ready: true})
	portdtest.Fails(t, portdtest.ErrorOf(nodes.Put(ctx, withResources)), api.ErrUnavailable, "upgrade")
	portdtest.Fails(t, portdtest.ErrorOf(nodes.Get(ctx, "n2")), api.ErrNotFound)

	c.SetLevel(cluster.Level2)
	portdtest.Equal(t, "the standing at level 2", revive(), api.Standing{Node: "n1", Ready: true, OnlySets: "arena"})
	portdtest.Equal(t, "the resources", portdtest.Must(nodes.Put(ctx, withResources))(t).Resources, withResources.Resources)
}
