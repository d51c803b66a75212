package main

import (
	"context"
	"errors"
	"io/fs"
	"log"
	"sync"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/client"
)

// Other programs have leases on this node too. The prefix keeps their ids apart
// from this agent's, and the label keeps its syncs away from their leases.
const idPrefix = "relay/"

var ours = api.Labels{"app": "relay"}

type agent struct {
	portd *client.Client
	node  string
	ttl   time.Duration
	// mu keeps a sync from falling between a call's allocate and its being saved.
	mu    sync.Mutex
	calls calls
}

// begin returns the RTP port of a call. To repeat it is safe.
func (a *agent) begin(ctx context.Context, call string) (int, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	lease, err := a.calls.load(idPrefix + call)
	if errors.Is(err, fs.ErrNotExist) {
		lease, err = a.portd.Allocate(ctx, api.AllocateRequest{
			Node: a.node, ID: idPrefix + call, Labels: ours, TTL: api.Duration(a.ttl),
			Ports: []api.Port{{Name: "rtp", Protocol: api.UDP, Range: "voice", Count: 2, Align: 2}},
		})
		if err == nil {
			err = a.calls.save(lease)
		}
	}
	if err != nil {
		return 0, err
	}
	return lease.Ports[0].HostPort, nil
}

// end stops using a call's ports, and only then frees them. If the free fails, the TTL does it.
func (a *agent) end(ctx context.Context, call string) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	lease, err := a.calls.load(idPrefix + call)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err == nil {
		err = a.calls.remove(lease.ID)
	}
	if err == nil {
		_, err = a.portd.Free(ctx, api.FreeRequest{Node: a.node, ID: lease.ID, Serial: &lease.Serial})
	}
	return err
}

// renew renews all calls in one request, and syncs if portd has lost any.
func (a *agent) renew(ctx context.Context) error {
	leases, err := a.calls.list()
	if err != nil || len(leases) == 0 {
		return err
	}
	request := api.RenewRequest{Node: a.node}
	for _, lease := range leases {
		request.IDs, request.Serials = append(request.IDs, lease.ID), append(request.Serials, lease.Serial)
	}
	answer, err := a.portd.RenewWith(ctx, request)
	if err == nil && len(answer.Missing) > 0 {
		return a.sync(ctx)
	}
	return err
}

// sync frees this agent's leases that no call uses, and has portd adopt the calls that it lacks.
func (a *agent) sync(ctx context.Context) (err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	// First the list, then what runs: a lease that is granted after this is spared.
	report := api.SyncRequest{Node: a.node, MatchLabels: ours}
	filter := api.LeaseFilter{Node: a.node, Labels: ours}
	for lease, err := range a.portd.Leases(ctx, filter) {
		if err != nil {
			return err
		}
		report.UpToSerial = max(report.UpToSerial, lease.Serial)
	}
	if report.Leases, err = a.calls.list(); err != nil {
		return err
	}
	answer, err := a.portd.Sync(ctx, report)
	if err != nil {
		return err
	}
	log.Printf("synced: kept %d, adopted %d, freed %d", len(answer.Kept), len(answer.Adopted), len(answer.Freed))
	for _, conflict := range answer.Conflicts {
		log.Printf("dropping %s: %v", conflict.ID, conflict.Error)
		if err := a.calls.remove(conflict.ID); err != nil {
			return err
		}
	}
	return a.updateSerials(ctx, filter)
}

// updateSerials saves the leases as portd has them now. One that was adopted has
// a new serial, and so may one that was kept, if the answer to an earlier sync was lost.
func (a *agent) updateSerials(ctx context.Context, filter api.LeaseFilter) error {
	for lease, err := range a.portd.Leases(ctx, filter) {
		if err != nil {
			return err
		}
		if saved, err := a.calls.load(lease.ID); err == nil && saved.Serial != lease.Serial {
			if err := a.calls.save(lease); err != nil {
				return err
			}
		}
	}
	return nil
}
