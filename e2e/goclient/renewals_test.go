package goclient

import (
	"context"
	"encoding/json"
	"errors"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/client"
	"github.com/portd/portd/internal/portdtest"
)

func TestKeepAlivesShareRequestsAndEndSingly(t *testing.T) {
	t.Parallel()
	inBothVersions(t, func(t *testing.T, m *portdtest.Member) {
		const leases = 200
		c := newClient(t, "", m)
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		type ending struct {
			id  string
			err error
		}
		ended := make(chan ending, leases)
		var last api.Lease
		for range leases {
			lease := must(c.Allocate(ctx, c.onePort("n1")))(t)
			// It is renewed often, but cannot expire however slow the machine is.
			lease.TTL = api.MinTTL
			go func() { ended <- ending{lease.ID, c.KeepAlive(ctx, lease)} }()
			last = lease
		}

		portdtest.Eventually(t, func() error {
			for _, e := range c.take() {
				var answer api.RenewResponse
				if json.Unmarshal(e.answer, &answer) == nil && answer.Renewed >= leases/4 {
					return nil
				}
			}
			return errors.New("no request renewed a quarter of the leases")
		})

		must(m.Free("n1", last.ID))(t)
		lost := <-ended
		portdtest.Equal(t, "the lease that was lost", lost.id, last.ID)
		portdtest.Fails(t, lost.err, client.ErrLeaseLost)
		stop()
		for range leases - 1 {
			portdtest.Fails(t, (<-ended).err, context.Canceled)
		}
	})
}
