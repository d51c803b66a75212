package services

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func TestServicesAndAllocatesThatRaceForANumber(t *testing.T) {
	s := serve(t)
	random, wins := rand.New(rand.NewPCG(1, 2)), map[string]int{}
	// The allocates come sooner after a service has won, and later after a lease
	// has, so that they land between the steps of a PUT on any machine.
	delay := time.Millisecond
	for number := 1000; number < 1040; number++ {
		var racers sync.WaitGroup
		var services [2]error
		var leases [shards]error
		for i := range services {
			racers.Go(func() { services[i] = s.try("PUT", fmt.Sprintf("/v1/services/s%d-%d", number, i), giving(number)) })
		}
		for id := range leases {
			pause := delay + time.Duration(random.Int64N(int64(delay)))
			racers.Go(func() {
				time.Sleep(pause)
				_, leases[id] = s.Allocate(nameOn("n", id, shards), fmt.Sprint(number), api.Port{HostPort: number})
			})
		}
		racers.Wait()

		winner, granted := "", 0
		for i, err := range services {
			if name := fmt.Sprintf("s%d-%d", number, i); err == nil {
				portdtest.Equal(t, "another winner", winner, "")
				winner = "service/" + name
			} else {
				portdtest.Fails(t, err, api.ErrPortConflict)
				s.refuses(api.ErrNotFound, "", "GET", "/v1/services/"+name, "")
			}
		}
		for _, err := range leases {
			if err == nil {
				granted++
			} else {
				portdtest.Fails(t, err, api.ErrPortConflict)
			}
		}
		portdtest.Equal(t, "whether a service won", winner != "", granted == 0)
		portdtest.Equal(t, "the leases", len(portdtest.Must(s.Leases(fmt.Sprint("port=", number)))(t)), granted)
		s.holds(winner, number)
		if wins[fmt.Sprint(granted, " leases")]++; granted == 0 {
			delay = delay*2/3 + 1
		} else {
			delay = min(delay*3/2, 100*time.Millisecond)
		}
	}
	t.Log(wins)
	portdtest.NoError(t, s.Verify())
}

func TestPicksOfServicesAndAllocatesNeverMeet(t *testing.T) {
	s := serve(t)
	var racers sync.WaitGroup
	var failures [2 * shards]error
	for id := range shards {
		racers.Go(func() {
			for i := 0; i < 5 && failures[id] == nil; i++ {
				failures[id] = s.try("PUT", fmt.Sprintf("/v1/services/s%d-%d", id, i), picking)
			}
		})
		racers.Go(func() {
			for i := 0; i < 30 && failures[shards+id] == nil; i++ {
				_, failures[shards+id] = s.Allocate(nameOn("n", id, shards), fmt.Sprint(i), api.Port{Range: "services"})
			}
		})
	}
	racers.Wait()
	portdtest.NoError(t, errors.Join(failures[:]...))
	for _, service := range s.list() {
		portdtest.Equal(t, "the leases on "+service.Name, portdtest.Must(s.Leases(fmt.Sprint("port=", service.Ports[0].NodePort)))(t), nil)
	}
	s.agrees(30000, 30060)
}

// churn writes one service until ctx ends. It repeats each request, through any
// member, until it is answered, and returns the last answer, which is zero after a DELETE.
func churn(ctx context.Context, clients []*portdtest.Client, name string, seed uint64, answered *atomic.Int64) (last api.Service, _ error) {
	random := rand.New(rand.NewPCG(seed, 0))
	for ctx.Err() == nil {
		bodies := []string{"", "", picking, `{"ports":[{"port":80},{"port":81}],"externalTrafficPolicy":"Local"}`, `{"ports":[{"name":"a","port":82}]}`}
		method, body := "PUT", bodies[random.IntN(len(bodies))]
		if body == "" {
			method = "DELETE"
		}
		for deadline := time.Now().Add(portdtest.Patience); ; time.Sleep(10 * time.Millisecond) {
			var err error
			if last, err = portdtest.Call[api.Service](clients[random.IntN(len(clients))], method, "/v1/services/"+name, body); err == nil {
				break
			}
			if _, refused := errors.AsType[*api.Error](err); refused && !portdtest.Unanswered(err) || time.Now().After(deadline) {
				return last, err
			}
		}
		answered.Add(1)
	}
	return last, nil
}

func TestKillingLeadersLeavesServicesAndNodePortsOneToOne(t *testing.T) {
	t.Parallel()
	members := portdtest.ServeCluster(t, 3, "--shards", "2", "--range", "services=30000-30029")
	clients := []*portdtest.Client{members[0].Client, members[1].Client, members[2].Client}
	names := []string{nameOn("a", 0, 2), nameOn("b", 0, 2), nameOn("c", 0, 2), nameOn("d", 1, 2)}

	for round, gauge := range []string{"portd_meta_leader", `portd_shard_leader{shard="0"}`, "portd_meta_leader"} {
		ctx, stop := context.WithCancel(t.Context())
		var writers sync.WaitGroup
		var answered atomic.Int64
		lasts, failures := make([]api.Service, len(names)), make([]error, len(names))
		for i, name := range names {
			writers.Go(func() { lasts[i], failures[i] = churn(ctx, clients, name, uint64(10*round+i), &answered) })
		}
		// This writer does not repeat what is cut off, so only a sweep can clear up after it.
		writers.Go(func() {
			for i := 0; ctx.Err() == nil; i++ {
				s, path := site{t, members[i%len(members)]}, fmt.Sprintf("/v1/services/once-%d", round)
				if s.try("PUT", path, picking) != nil || s.try("DELETE", path, "") != nil {
					return
				}
			}
		})
		var victim int
		portdtest.Eventually(t, func() error {
			victim = slices.IndexFunc(members, func(m *portdtest.Member) bool { return portdtest.Must(m.Metrics())(t)[gauge] == 1 })
			if victim < 0 || answered.Load() < 12 {
				return errors.New("there is no leader under load")
			}
			return nil
		})
		members[victim].Kill()
		stop()
		writers.Wait()
		portdtest.NoError(t, errors.Join(failures...))

		s := site{t, members[(victim+1)%len(members)]}
		s.agrees(30000, 30029)
		for i, name := range names {
			if lasts[i].Name == "" {
				s.refuses(api.ErrNotFound, "", "GET", "/v1/services/"+name, "")
			} else {
				portdtest.Equal(t, "the ports of "+name, s.get(name).Ports, lasts[i].Ports)
			}
		}
		members[victim].Restart()
	}
	portdtest.Eventually(t, members[0].Verify)
}
