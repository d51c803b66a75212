package runner

import (
	"context"
	"fmt"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/retry"
)

const (
	// longestSilence is how long a restored lease with a long TTL must go without
	// a renewal to count as abandoned. Two of KeepAlive's renewals fit in it.
	longestSilence = 20 * time.Second
	// silencePause spaces the looks at such a lease.
	silencePause = 200 * time.Millisecond
)

// evict frees a lease that a restore has brought back, and fails if somebody
// renews it. That cannot be told of one with this run's id, which it has renewed itself.
func (j Job) evict(ctx context.Context, restored api.Lease, sameID bool) error {
	if !sameID {
		if err := j.awaitSilence(ctx, restored); err != nil {
			return err
		}
	}
	// Busy keeps picks off the ports until the adoption.
	freed, err := j.Client.Free(ctx, api.FreeRequest{Node: restored.Node, ID: restored.ID, Serial: &restored.Serial, Busy: true})
	if freed {
		j.Log.Printf("freed the lease %s, which a restore had brought back and nobody renewed", restored.ID)
	}
	return err
}

// awaitSilence waits until a lease has missed two renewals, or has ended.
// A restore starts its TTL afresh, so the time that is gone is that since then.
func (j Job) awaitSilence(ctx context.Context, lease api.Lease) error {
	for time.Duration(lease.TTL-lease.ExpiresIn) < min(time.Duration(lease.TTL)/3*2, longestSilence) {
		if !retry.Sleep(ctx, silencePause) {
			return ctx.Err()
		}
		latest, found, err := j.find(ctx, lease.Node, lease.ID)
		if !found || latest.Serial != lease.Serial {
			return err
		}
		if latest.ExpiresIn > lease.ExpiresIn {
			return fmt.Errorf("%w: the lease %q has them, and is being renewed", errTaken, lease.ID)
		}
		lease = latest
	}
	return nil
}
