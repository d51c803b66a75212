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
	// silencePause is the pause between two reads of such a lease.
	silencePause = 200 * time.Millisecond
)

// evict frees a lease that a restore has brought back, unless somebody is renewing it. If
// sameID is set the check is skipped, because this run has been renewing that id itself.
func (j Job) evict(ctx context.Context, restored api.Lease, sameID bool) error {
	if !sameID {
		if err := j.awaitSilence(ctx, restored); err != nil {
			return err
		}
	}
	// Busy keeps portd from picking the ports before this run's lease is adopted.
	freed, err := j.Client.Free(ctx, api.FreeRequest{Node: restored.Node, ID: restored.ID, Serial: &restored.Serial, Busy: true})
	if freed {
		j.Log.Printf("freed the lease %s, which a restore had brought back and nobody renewed", restored.ID)
	}
	return err
}

// awaitSilence waits until a lease has missed two renewals, or has ended. A restore restarts
// the TTL, so TTL minus ExpiresIn is the time since the restore or the last renewal.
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
