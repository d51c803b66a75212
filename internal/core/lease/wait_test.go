package lease

import (
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/core/team"
	"github.com/portd/portd/internal/portdtest"
	"github.com/portd/portd/raftfsm"
)

func TestALeaderThatLacksTheLevelRefusesATeamsWait(t *testing.T) {
	t.Parallel()
	c := openCluster(t)
	c.SetLevel(1)
	request := api.AllocateRequest{Node: "n1", ID: "a", Ports: []api.Port{{}}}
	portdtest.NoError(t, request.Normalize())
	ctx := cluster.WithActor(t.Context(), raftfsm.Actor{Team: "red"})
	_, err := NewLeases(c, team.New(c)).allocateWaiting(ctx, request)
	portdtest.Fails(t, err, api.ErrUnavailable, "a wait by a team's token")
}
