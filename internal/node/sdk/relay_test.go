package sdk

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/agones"
	"github.com/portd/portd/internal/node/latest"
)

// model is portd, as far as one server goes. It repeats some changes, as an agent does whose answer was lost.
type model struct {
	mu     sync.Mutex
	random *rand.Rand
	server api.Server
	// states has the state after each change.
	states []api.ServerState
	// listed lags behind the server.
	listed latest.Value[api.Server]
}

func (m *model) store(server api.Server) {
	version, _ := strconv.Atoi(server.Version)
	server.Version = strconv.Itoa(version + 1)
	m.server, m.states = server, append(m.states, server.State)
}

func (m *model) read(context.Context) (api.Server, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.server, nil
}

func (m *model) change(_ context.Context, change api.ServerChange) (api.Server, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for range 1 + m.random.IntN(2) {
		if change.Sequence <= m.server.Sequence {
			continue
		}
		if change.IfVersion != "" && change.IfVersion != m.server.Version {
			return api.Server{}, &api.Error{Code: api.ErrConflict, Field: "ifVersion"}
		}
		next, err := m.server.Edit(&change)
		if err != nil {
			return api.Server{}, err
		}
		if next.State, next.Sequence = cmp.Or(change.State, next.State), change.Sequence; next.State != api.ServerAllocated {
			next.Claim = nil
		}
		m.store(next)
	}
	return m.server, nil
}

// claim adds 1,000 to the counter.
func (m *model) claim() {
	m.mu.Lock()
	defer m.mu.Unlock()
	next, _ := m.server.Edit(&api.ServerChange{Counters: map[string]api.CounterChange{"n": {Action: api.Increment, Amount: new(int64(1000))}}})
	next.State, next.Claim = api.ServerAllocated, &api.ServerClaim{At: time.Now()}
	m.store(next)
}

// connect starts a relay, which the function that it returns kills.
func (m *model) connect(l *Listener) (kill func()) {
	ctx, cancel := context.WithCancel(context.Background())
	listenerEnd, relayEnd := net.Pipe()
	var running sync.WaitGroup
	server, _ := m.read(ctx)
	m.listed.Set(server)
	relay := &Relay{Watch: m.listed.Get, Read: m.read, Change: m.change, Pings: make(chan struct{}, 1), Log: slog.New(slog.DiscardHandler)}
	running.Go(func() { l.ServeRelay(listenerEnd) })
	running.Go(func() { _ = relay.Run(ctx, relayEnd) })
	return func() {
		cancel()
		running.Wait()
	}
}

// Whatever the claims, repeats, late lists and deaths of the relay: each call is applied once and in
// order, the game always reads its own writes, and no Ready undoes a claim that the game has not seen.
func TestCallsArriveOnceAndInOrder(t *testing.T) {
	for seed := range uint64(40) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { synctest.Test(t, func(t *testing.T) { playAtRandom(t, seed) }) })
	}
}

func playAtRandom(t *testing.T, seed uint64) {
	random := rand.New(rand.NewPCG(seed, 0))
	m := &model{random: rand.New(rand.NewPCG(seed, 1)), server: api.Server{
		Name: "s", State: api.ServerReady, Version: "1",
		Counters: map[string]api.Counter{"n": {Capacity: 1 << 40}}, Lists: map[string]api.ValueList{"l": {Capacity: 1000}},
	}}
	l := NewListener(Config{Server: m.server})
	var added []string
	var claims, claimsSeenAtReady int64
	var kill func()
	var late api.Server
	for step := range 150 {
		switch random.IntN(8) {
		case 0, 1:
			added = append(added, strconv.Itoa(step))
			_, addErr := l.addListValue(t.Context(), &agones.ListValue{Name: "l", Value: strconv.Itoa(step)})
			_, countErr := l.updateCounter(t.Context(), &agones.UpdateCounterRequest{CounterUpdateRequest: &agones.CounterUpdate{Name: "n", CountDiff: 1}})
			if err := cmp.Or(addErr, countErr); err != nil {
				t.Fatal(err)
			}
		case 2:
			claimsSeenAtReady = l.server().Counters["n"].Count / 1000
			l.setState(t.Context(), api.ServerChange{State: api.ServerReady})
		case 3:
			claims++
			m.claim()
		case 4:
			late, _ = m.read(t.Context())
		case 5:
			m.listed.Set(late)
		case 6:
			if kill == nil {
				kill = m.connect(l)
			}
		case 7:
			if kill != nil {
				kill()
				kill = nil
			}
		}
		time.Sleep(time.Millisecond) // on the test's own clock, this lets all else come to rest
		if shown := l.server(); !slices.Equal(shown.Lists["l"].Values, added) || shown.Counters["n"].Count%1000 != int64(len(added)) {
			t.Fatalf("at step %d the game has added %v, and reads %v and %v", step, added, shown.Lists, shown.Counters)
		}
		if stored, _ := m.read(t.Context()); claimsSeenAtReady < claims && stored.State != api.ServerAllocated {
			t.Fatalf("at step %d a Ready that had seen %d claims of %d has made the server %s", step, claimsSeenAtReady, claims, stored.State)
		}
	}

	if kill != nil {
		kill()
	}
	defer m.connect(l)()
	synctest.Wait()
	stored, _ := m.read(t.Context())
	if !slices.Equal(stored.Lists["l"].Values, added) || stored.Counters["n"].Count != 1000*claims+int64(len(added)) {
		t.Errorf("after %d claims and the values %v, portd has %v and %v", claims, added, stored.Lists, stored.Counters)
	}
	if shown := l.server(); shown.State != stored.State || shown.Version != stored.Version || len(l.Undelivered()) > 0 {
		t.Errorf("portd has %+v, but the game sees %+v, with %d calls left", stored, shown, len(l.Undelivered()))
	}
}

func TestTheGameFollowsARestoredCluster(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := &model{server: api.Server{Name: "s", State: api.ServerReserved, Version: "9"}}
		l := NewListener(Config{Server: m.server})
		defer m.connect(l)()
		synctest.Wait()
		m.server = api.Server{Name: "s", State: api.ServerReady, Version: "5"}
		m.listed.Set(m.server)
		time.Sleep(2 * olderViewWait)
		if shown := l.server(); shown.State != api.ServerReady {
			t.Errorf("the game still sees %+v", shown)
		}
	})
}

func TestLateCallsDoNotOfferAServerThatTheGameHasTakenBack(t *testing.T) {
	for _, last := range []api.ServerState{api.ServerAllocated, api.ServerShutdown, api.ServerReserved, api.ServerReady} {
		synctest.Test(t, func(t *testing.T) {
			m := &model{random: rand.New(rand.NewPCG(0, 0)), server: api.Server{Name: "s", State: api.ServerAllocated, Version: "1"}}
			l := NewListener(Config{Server: m.server})
			l.setState(t.Context(), api.ServerChange{State: api.ServerReady})
			l.setState(t.Context(), api.ServerChange{State: last})
			defer m.connect(l)()
			synctest.Wait()
			want := []api.ServerState{api.ServerReserved, last}
			if last == api.ServerReady {
				want[0] = api.ServerReady
			}
			if !slices.Equal(m.states, want) {
				t.Errorf("the server was %v, want %v", m.states, want)
			}
		})
	}
}
