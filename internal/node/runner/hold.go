package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/client"
	"github.com/portd/portd/internal/node/launch"
	"github.com/portd/portd/internal/retry"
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
		retry.Sleep(ctx, recoveryPause)
	}
}

// adopt reports the lease to portd, and updates it from the answer. The sync affects no other
// lease, as it sets neither UpToSerial nor Complete.
func (j Job) adopt(ctx context.Context, lease *api.Lease) error {
	var unlisted string
	for {
		answer, err := j.Client.Sync(ctx, api.SyncRequest{Node: lease.Node, Leases: []api.Lease{*lease}})
		if err != nil {
			return err
		}
		if len(answer.Adopted) > 0 {
			*lease = answer.Adopted[0]
			return nil
		}
		var conflict *api.Error
		holderID := lease.ID
		if len(answer.Conflicts) > 0 {
			conflict = answer.Conflicts[0].Error
			holderID = cmp.Or(conflict.Holder, lease.ID)
		}
		holder, found, err := j.find(ctx, lease.Node, holderID)
		switch {
		case err != nil:
			return err
		case found && launch.Superseded(holder, *lease):
			if err := j.evict(ctx, holder, holder.ID == lease.ID); err != nil {
				return err
			}
		case conflict == nil && !found:
			return client.ErrLeaseLost
		case conflict == nil && holder.Labels[ownerLabel] != lease.Labels[ownerLabel]:
			return fmt.Errorf("%w, under the same id", errTaken)
		case conflict == nil:
			// An earlier try of the sync adopted the lease, and the retry found it there.
			*lease = holder
			return nil
		case conflict.Code == api.ErrIDConflict:
			// Someone has the id, which says nothing about the ports.
			lease.ID = NewID("run")
		case conflict.Code != api.ErrPortConflict:
			return conflict
		case !found && holderID != unlisted:
			// Either the lease has just ended, or the holder is a service, which the next try shows.
			unlisted = holderID
		default:
			return fmt.Errorf("%w: %s", errTaken, conflict.Message)
		}
	}
}

func (j Job) find(ctx context.Context, node, id string) (_ api.Lease, found bool, _ error) {
	for lease, err := range j.Client.Leases(ctx, api.LeaseFilter{Node: node, ID: id}) {
		return lease, err == nil, err
	}
	return api.Lease{}, false, nil
}
