package faults

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

// everyNode is where a service holds its ports.
const everyNode = "*"

func (g *group) startServices() {
	for i := range 2 {
		g.start(g.uniqueName("service"), func(v *visitor, ctx context.Context) {
			v.impatient = i == 1
			v.holdService(ctx, v.random.IntN(6))
		})
	}
	// This one must come through every fault.
	g.start(g.uniqueName("service"), func(v *visitor, ctx context.Context) { v.holdService(ctx, keptVisits) })
}

// holdService makes a service, with a given number or picked ones, visits it, and deletes it.
func (v *visitor) holdService(ctx context.Context, visits int) {
	s := service{Name: v.freshName(), Ports: []api.ServicePort{{Name: "a", Port: 80}}}
	if v.random.IntN(2) == 0 {
		s.Ports[0].NodePort = firstServicePort + v.random.IntN(lastServicePort-firstServicePort+1)
	} else {
		s.Ports = append(s.Ports, api.ServicePort{Name: "b", Port: 81})
	}
	who := tenant{name: s.Name, kind: serviceKind}
	put, get := errand{who, claim, s.put}, errand{who, look, s.get}
	if v.create(ctx, put) {
		v.history.noteIf("service_kept", visits == keptVisits)
		for i := 0; i < visits && ctx.Err() == nil; i++ {
			v.once([]errand{put, {who, look, s.getOn(machineOn(v.random.IntN(shards)))}}[v.random.IntN(2)])
			time.Sleep(2 * lookPause)
		}
	}
	v.drop(ctx, get, errand{who, release, deleting(s.path())})
	v.pause(ctx, 4*lookPause)
}

type service api.Service

func (s service) path() string { return "/v1/services/" + s.Name }

// put changes a label each time, since a service keeps its numbers across updates.
func (s service) put(ctx context.Context, via *portdtest.Client) (holding, error) {
	s.Labels = api.Labels{"written": time.Now().Format(time.StampMicro)}
	stored, err := call[api.Service](ctx, via, http.MethodPut, s.path(), api.Service(s))
	return holdingOfService(stored), goneIf(goneIf(err, api.ErrPortConflict), api.ErrRangeExhausted)
}

func (s service) get(ctx context.Context, via *portdtest.Client) (holding, error) {
	stored, err := call[api.Service](ctx, via, http.MethodGet, s.path(), nil)
	return holdingOfService(stored), goneIf(err, api.ErrNotFound)
}

// getOn finds the service only if it is the one holder of its numbers on a node.
func (s service) getOn(node string) func(context.Context, *portdtest.Client) (holding, error) {
	return func(ctx context.Context, via *portdtest.Client) (holding, error) {
		found, err := s.get(ctx, via)
		for _, port := range found.ports {
			holders, err := holdersOf(ctx, via, node, port)
			if err != nil {
				return found, err
			}
			if !slices.Equal(holders, []string{api.ServicePrefix + s.Name}) {
				return found, fmt.Errorf("%w: on %s, its port %d is held by %q", errGone, node, port, holders)
			}
		}
		return found, err
	}
}

func holdersOf(ctx context.Context, via *portdtest.Client, node string, port int) (holders []string, _ error) {
	status, err := call[api.PortStatus](ctx, via, http.MethodGet, fmt.Sprintf("/v1/nodes/%s/ports/%d", node, port), nil)
	for _, h := range status.Holders {
		holders = append(holders, h.Holder)
	}
	return holders, err
}

func holdingOfService(s api.Service) holding {
	h := holding{node: everyNode}
	for _, port := range s.Ports {
		h.ports = append(h.ports, port.NodePort)
	}
	return h
}
