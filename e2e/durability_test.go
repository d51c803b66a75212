package e2e

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func TestKillsUnderLoadLoseNothing(t *testing.T) {
	m := serve(t, "--shards", "2")
	promises := newLedger(t)
	for round := 0; round < 20 && !t.Failed(); round++ {
		interruptLoad(t, m, promises, m.Kill)
		m.Restart()
		promises.audit(must(m.Leases(""))(t))
	}
}

func TestSIGTERMUnderLoadFinishesWhatIsInFlight(t *testing.T) {
	m := serve(t)
	promises := newLedger(t)
	for range 3 {
		interruptLoad(t, m, promises, m.Stop)
		m.Restart()
		promises.audit(must(m.Leases(""))(t))
	}
}

// interruptLoad calls interrupt amid requests, and returns once each client has
// lost its connection.
func interruptLoad(t *testing.T, m *portdtest.Member, promises *ledger, interrupt func()) {
	t.Helper()
	const clients = 16
	enough := promises.answered() + 200 + rand.N(400)
	var running sync.WaitGroup
	defer running.Wait()
	defer interrupt()
	for range clients {
		running.Go(func() {
			if refusal, ok := errors.AsType[*api.Error](churn(m.Client, promises)); ok {
				t.Errorf("a request was refused: %v", refusal)
			}
		})
	}
	portdtest.Eventually(t, func() error {
		if answered := promises.answered(); answered < enough && !t.Failed() {
			return fmt.Errorf("%d of %d requests are answered", answered, enough)
		}
		return nil
	})
}

// ballast makes the logs grow fast, so that restarts meet snapshots too.
var ballast = api.Labels{"ballast": strings.Repeat("x", 4000)}

// churn allocates and frees until a request fails. It leaves a lease behind.
func churn(client *portdtest.Client, promises *ledger) error {
	var mine []api.Lease
	for {
		id := fmt.Sprint(rand.Uint64())
		promises.sending(id)
		lease, err := client.AllocateWith(api.AllocateRequest{Node: nodeOn(rand.N(defaultShards)), ID: id, Ports: []api.Port{dynamic}, Labels: ballast})
		if err != nil {
			return err
		}
		promises.granted(lease)

		if mine = append(mine, lease); len(mine) > 1 {
			oldest := mine[0]
			promises.sending(oldest.ID)
			if _, err := client.Free(oldest.Node, oldest.ID); err != nil {
				return err
			}
			promises.freed(oldest.ID)
			mine = mine[1:]
		}
	}
}
