// Package plant damages the data of a test's member, so that the test can see portd notice.
package plant

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
	"github.com/portd/portd/raftfsm"
	"github.com/portd/portd/shard"
)

// Divergence gives a stopped member's first shard, of so many, a lease that the other replicas lack.
func Divergence(t *testing.T, m *portdtest.Member, shards int) {
	t.Helper()
	node := "n"
	for shard.Of(node, shards) != 0 {
		node += "n"
	}
	phantom := api.AllocateRequest{Node: node, ID: "phantom", Ports: []api.Port{{HostPort: 80}}}
	portdtest.NoError(t, phantom.Normalize())
	var state raftfsm.FSM
	state.Execute(time.Now(), (*raftfsm.Allocate)(&phantom))
	dir := filepath.Join(m.DataDir, "state", "shard-0")
	replicas := portdtest.Must(shard.Salvage(dir))(t).Replicas
	portdtest.NoError(t, errors.Join(os.RemoveAll(dir), shard.Create(dir, &state, replicas...)))
}
