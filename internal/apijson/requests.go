package apijson

import (
	"strings"

	"github.com/portd/portd/api"
)

// Allocate is the memory of an allocate. Most have one entry, which then needs none of its own.
type Allocate struct {
	request api.AllocateRequest
	first   [1]api.Port
}

// Read returns the request in a body, or nil if that is not plain. It overwrites the one before.
func (a *Allocate) Read(body []byte) *api.AllocateRequest {
	r := reader{rest: string(body)}
	*a = Allocate{}
	return ifDone(r.allocate(a), &r)
}

// ReadFree returns the request in a body, or nil if that is not plain.
func ReadFree(body []byte) *api.FreeRequest {
	r := reader{rest: string(body)}
	return ifDone(r.free(), &r)
}

// ReadRenew returns the request in a body, or nil if that is not plain.
func ReadRenew(body []byte) *api.RenewRequest {
	r := reader{rest: string(body)}
	return ifDone(r.renew(), &r)
}

// ReadBatch returns the request in a body, or nil if that is not plain.
func ReadBatch(body []byte) *api.BatchRequest {
	r := reader{rest: string(body)}
	return ifDone(r.batch(), &r)
}

func ifDone[R any](request *R, r *reader) *R {
	if !r.done() {
		return nil
	}
	return request
}

func (r *reader) allocate(into *Allocate) *api.AllocateRequest {
	request := &into.request
	for name := range r.fields {
		switch name {
		case "node":
			request.Node = r.text()
		case "id":
			request.ID = r.text()
		case "ports":
			request.Ports = into.first[:0]
			for i := 0; r.has(i, "[]", api.MaxPorts); i++ {
				request.Ports = append(request.Ports, r.port())
			}
		case "labels":
			request.Labels = r.labels()
		case "ttl":
			request.TTL = r.duration()
		case "wait":
			request.Wait = r.duration()
		default:
			r.giveUp()
		}
	}
	return request
}

func (r *reader) port() api.Port {
	p := api.Port{Count: 1, Align: 1}
	for name := range r.fields {
		switch name {
		case "name":
			p.Name = r.text()
		case "portPolicy":
			p.PortPolicy = api.PortPolicy(r.text())
		case "range":
			p.Range = r.text()
		case "protocol":
			p.Protocol = api.Protocol(r.text())
		case "hostIP":
			p.HostIP = r.text()
		case "hostPort":
			p.HostPort = int(r.positive(16))
		case "containerPort":
			p.ContainerPort = int(r.positive(16))
		case "count":
			p.Count = int(r.positive(16))
		case "align":
			p.Align = int(r.positive(16))
		default:
			r.giveUp()
		}
	}
	return p
}

func (r *reader) labels() api.Labels {
	labels := api.Labels{}
	for i := 0; r.has(i, "{}", api.MaxLabels); i++ {
		key := r.name()
		labels[key] = r.text()
		if len(labels) == i { // a repeated key
			r.giveUp()
		}
	}
	return labels
}

func (r *reader) free() *api.FreeRequest {
	request := new(api.FreeRequest)
	for name := range r.fields {
		switch name {
		case "node":
			request.Node = r.text()
		case "id":
			request.ID = r.text()
		case "serial":
			request.Serial = new(r.positive(64))
		case "busy":
			request.Busy = r.boolean()
		default:
			r.giveUp()
		}
	}
	return request
}

func (r *reader) renew() *api.RenewRequest {
	request := new(api.RenewRequest)
	for name := range r.fields {
		switch name {
		case "node":
			request.Node = r.text()
		case "ids":
			request.IDs = make([]string, 0, min(strings.Count(r.rest, `"`)/2, api.MaxSyncLeases))
			for i := 0; r.has(i, "[]", api.MaxSyncLeases); i++ {
				request.IDs = append(request.IDs, r.text())
			}
		case "serials":
			request.Serials = make([]uint64, 0, len(request.IDs))
			for i := 0; r.has(i, "[]", api.MaxSyncLeases); i++ {
				request.Serials = append(request.Serials, r.positive(64))
			}
		default:
			r.giveUp()
		}
	}
	return request
}

// usualOpBytes is a low guess, so that the list of ops is seldom grown.
const usualOpBytes = 32

func (r *reader) batch() *api.BatchRequest {
	request := new(api.BatchRequest)
	for name := range r.fields {
		if name != "ops" {
			r.giveUp()
		}
		request.Ops = make([]api.BatchOp, 0, min(len(r.rest)/usualOpBytes, api.MaxBatchOps))
		for i := 0; r.has(i, "[]", api.MaxBatchOps); i++ {
			request.Ops = append(request.Ops, r.op())
		}
	}
	return request
}

func (r *reader) op() (op api.BatchOp) {
	for name := range r.fields {
		switch name {
		case "allocate":
			op.Allocate = r.allocate(new(Allocate))
		case "free":
			op.Free = r.free()
		default:
			r.giveUp()
		}
	}
	return op
}

// ReadClaim returns the request in a body, or nil if that has more than sets and an id.
func ReadClaim(body []byte) *api.ClaimRequest {
	if len(body) > maxPlainClaim {
		return nil
	}
	r, request := reader{rest: string(body)}, new(api.ClaimRequest)
	for name := range r.fields {
		switch name {
		case "id":
			request.ID = r.text()
		case "sets":
			request.Sets = []string{}
			for i := 0; r.has(i, "[]", maxPlainSets); i++ {
				request.Sets = append(request.Sets, r.text())
			}
		default:
			r.giveUp()
		}
	}
	return ifDone(request, &r)
}

// A claim's id is kept for as long as its match lasts, and shares the memory of the whole body. So only short claims are plain.
const maxPlainClaim, maxPlainSets = 256, 4
