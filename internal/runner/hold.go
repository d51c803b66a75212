package runner

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/client"
)

// recoveryPause follows a refused renewal or a failed adoption.
const recoveryPause = time.Second

var errTaken = errors.New("its ports now belong to someone else")

// hold keeps the lease alive, and has it adopted again if it ends. It returns
// when the ports are someone else's, or the context ends.
func (j Job) hold(ctx context.Context, lease *api.Lease) error {
	var reported string
	for {
		err := j.Client.KeepAlive(ctx, *lease)
		if errors.Is(err, client.ErrLeaseLost) {
			err = j.adopt(ctx, lease)
		}
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case errors.Is(err, errTaken):
			return err
		case err == nil:
			j.Log.Printf("the lease had ended; portd has adopted its ports again as %s", lease.ID)
			reported = ""
			continue
		case err.Error() != reported:
			reported = err.Error()
			j.Log.Printf("cannot keep the lease %s, and will try again: %v", lease.ID, err)
		}
		select {
		case <-ctx.Done():
		case <-time.After(recoveryPause):
		}
	}
}

// adopt reports the lease to portd, and updates it from the answer.
// Without UpToSerial a sync frees nothing, and without Complete it does not
// vouch for the rest of the node.
func (j Job) adopt(ctx context.Context, lease *api.Lease) error {
	for {
		answer, err := j.Client.Sync(ctx, api.SyncRequest{Node: lease.Node, Leases: []api.Lease{*lease}})
		switch {
		case err != nil:
			return err
		case len(answer.Adopted) > 0:
			*lease = answer.Adopted[0]
			return nil
		case len(answer.Conflicts) == 0:
			return j.refresh(ctx, lease)
		}
		switch conflict := answer.Conflicts[0].Error; {
		case errors.Is(conflict, api.ErrPortConflict):
			return fmt.Errorf("%w: %s", errTaken, conflict.Message)
		case errors.Is(conflict, api.ErrIDConflict):
			// Someone has the id, which says nothing about the ports.
			lease.ID = NewID("run")
		default:
			return conflict
		}
	}
}

// refresh learns the new serial of a lease that a sync adopted, and its retry kept.
func (j Job) refresh(ctx context.Context, lease *api.Lease) error {
	for found, err := range j.Client.Leases(ctx, api.LeaseFilter{Node: lease.Node, ID: lease.ID}) {
		if err != nil {
			return err
		}
		if found.Labels[ownerLabel] != lease.Labels[ownerLabel] {
			return fmt.Errorf("%w, under the same id", errTaken)
		}
		*lease = found
		return nil
	}
	return client.ErrLeaseLost
}
