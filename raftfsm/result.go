package raftfsm

import (
	"fmt"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm/internal/packed"
)

// Result is the outcome of one command.
type Result struct {
	// Changed reports whether the command did what it is for. It is false for a
	// refusal, a repeated allocate, a free that found nothing, a renewal, stale
	// ranges, and a condition that failed.
	Changed bool
	// Version is the version that a [Txn] gave the last record it wrote.
	Version uint64

	lease packed.Lease
	// detail is the encoded answer of a command that has one of its own.
	detail  string
	refusal refusal
}

// refusal puts off the wording of an error until somebody asks, so that apply
// does not pay for it and followers never do.
type refusal func() *api.Error

// Err returns the [*api.Error] of a refused command, and otherwise nil.
func (r *Result) Err() error {
	if r.refusal == nil {
		return nil
	}
	return r.refusal()
}

// Lease returns the lease of an [Allocate] on node that was not refused.
func (r *Result) Lease(node string) api.Lease { return r.lease.Unpack(node) }

// LeaseOver is [Result.Lease], but overwrites the request's ports with the lease's, which
// spares an allocation. The request is of no use afterwards.
func (r *Result) LeaseOver(request *api.AllocateRequest) api.Lease {
	return r.lease.UnpackOver(request.Ports, request.Node)
}

// HasLease reports whether the command was answered with a lease.
func (r *Result) HasLease() bool { return r.lease != "" }

func refusalOf(err *api.Error) refusal { return func() *api.Error { return err } }

func refuse(err *api.Error) Result { return Result{refusal: refusalOf(err)} }

// A body that cannot be read is refused, not fatal: every replica reads it
// alike, and a panic would come back at every replay.
func refuseMalformed() Result {
	return refuse(api.Errorf(api.ErrInvalid, "the command is malformed: normalize a request before proposing it"))
}

func portField(index int, field string) string {
	return fmt.Sprintf("ports[%d].%s", index, field)
}
