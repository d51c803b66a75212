package faults

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
	"github.com/portd/portd/raftfsm"
	"github.com/portd/portd/shard"
)

// Every round ends with a verify. Here one replica starts from a state that has a lease which the others lack.
func TestAPlantedDivergenceIsCaught(t *testing.T) {
	t.Parallel()
	c := portdtest.ServeCluster(t, 3, "--shards", "1")
	portdtest.Eventually(t, c[0].Verify)
	c[2].Stop()

	phantom := api.AllocateRequest{Node: "n1", ID: "phantom", Ports: []api.Port{{HostPort: 80}}}
	portdtest.NoError(t, phantom.Normalize())
	var state raftfsm.FSM
	state.Execute(time.Now(), (*raftfsm.Allocate)(&phantom))
	dir := filepath.Join(c[2].DataDir, "state", "shard-0")
	replicas := portdtest.Must(shard.Salvage(dir))(t).Replicas
	portdtest.NoError(t, errors.Join(os.RemoveAll(dir), shard.Create(dir, &state, replicas...)))
	c[2].Start()

	portdtest.Eventually(t, func() error {
		if err := c[0].Verify(); err == nil || !strings.Contains(err.Error(), "differ") {
			return fmt.Errorf("verify does not find the replicas different: %w", err)
		}
		return nil
	})
}
