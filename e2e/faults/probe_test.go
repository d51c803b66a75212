package faults

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

// probe makes requests of one kind, and returns nil if they were served. They leave little behind, however late they land.
type probe func(ctx context.Context, via *portdtest.Client) error

// awaitProbes waits until each probe has passed through a member.
func (r *round) awaitProbes(member int, probes ...probe) {
	r.t.Helper()
	passed := make([]bool, len(probes))
	portdtest.Eventually(r.t, func() error {
		failures := make([]error, len(probes))
		var running sync.WaitGroup
		for i, p := range probes {
			if !passed[i] {
				running.Go(func() {
					failures[i] = p(r.t.Context(), r.cluster[member].Client)
					passed[i] = failures[i] == nil
				})
			}
		}
		running.Wait()
		if err := errors.Join(failures...); err != nil {
			return fmt.Errorf("%w through member %s: %w", errNotServing, portdtest.NameOf(member), err)
		}
		return nil
	})
}

var errNotServing = errors.New("requests are not served")

func probeNode(ctx context.Context, via *portdtest.Client) error {
	node := api.Node{Name: "probed", Cordoned: true, Labels: api.Labels{"via": via.Addr}}
	if _, err := call[api.Node](ctx, via, http.MethodPut, "/v1/nodes/probed", node); err != nil {
		return err
	}
	return portdtest.ErrorOf(call[struct{}](ctx, via, http.MethodPost, "/v1/nodes/probed/heartbeat", nil))
}

// probeClaim claims the probed set's one server, in whichever state it was left, and reports it Ready again.
func probeClaim(ctx context.Context, via *portdtest.Client) error {
	server, err := call[api.Server](ctx, via, http.MethodPost, "/v1/claim", claimOfAny(probedSet, nil))
	if err != nil {
		return err
	}
	ready := api.ServerChange{State: api.ServerReady, IfVersion: server.Version}
	return portdtest.ErrorOf(call[api.Server](ctx, via, http.MethodPost, serverPath(server.Set, server.Name), ready))
}

func claimOfAny(set string, labels api.Labels) api.ClaimRequest {
	return api.ClaimRequest{Sets: []string{set}, Selectors: []api.Selector{{MatchLabels: labels}, {MatchLabels: labels, GameServerState: api.ServerAllocated}}}
}

func probePlacement(ctx context.Context, via *portdtest.Client) error {
	return putAndDelete(ctx, via, "/v1/placements/probed", api.Placement{Name: "probed", Ports: []api.Port{{Range: spareRange}}, NodeSelector: gameHosts})
}

func probeService(ctx context.Context, via *portdtest.Client) error {
	return putAndDelete(ctx, via, "/v1/services/probed", api.Service{Name: "probed", Ports: []api.ServicePort{{Port: 80, NodePort: probedPort}}})
}

// probedPort lies in no range.
const probedPort = lastServicePort + 1

func putAndDelete(ctx context.Context, via *portdtest.Client, path string, object any) error {
	if _, err := call[struct{}](ctx, via, http.MethodPut, path, object); err != nil {
		return err
	}
	return portdtest.ErrorOf(call[api.DeleteResponse](ctx, via, http.MethodDelete, path, nil))
}

// put stores an object, from the test's goroutine.
func (r *round) put(path string, object any) {
	r.t.Helper()
	portdtest.Must(operate[struct{}](r, http.MethodPut, path, object))(r.t)
}

// operate repeats a request from the test's goroutine, until it is granted or refused for good.
func operate[A any](r *round, method, path string, body any) (answer A, err error) {
	r.t.Helper()
	portdtest.Eventually(r.t, func() error {
		answer, err = call[A](r.t.Context(), r.cluster[0].Client, method, path, body)
		if notApplied(err) || inDoubt(err) {
			return err
		}
		return nil
	})
	return answer, err
}
