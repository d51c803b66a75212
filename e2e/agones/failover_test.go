package agones

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"connectrpc.com/connect"

	"github.com/portd/portd/api"
	"github.com/portd/portd/client"
	"github.com/portd/portd/internal/agones"
	"github.com/portd/portd/internal/portdtest"
	"github.com/portd/portd/internal/retry"
)

type allocatorClient = connect.Client[agones.AllocationRequest, agones.AllocationResponse]

// callAllocator repeats a request after code 14, which says that no server was claimed.
func callAllocator(ctx context.Context, allocator *allocatorClient, request *agones.AllocationRequest) (*connect.Response[agones.AllocationResponse], error) {
	for {
		if answer, err := allocator.CallUnary(ctx, connect.NewRequest(request)); connect.CodeOf(err) != connect.CodeUnavailable {
			return answer, err
		}
	}
}

// matchmakers each make one match after another, and put its name in a list of the server that they get.
// A match that is claimed twice is then in two lists.
type matchmakers struct {
	t         *testing.T
	allocator *allocatorClient
	answered  atomic.Int64

	mu sync.Mutex
	// serverOf has "" for a match whose outcome is unknown.
	serverOf map[string]string
}

// match takes a Ready server, or else shares an Allocated one.
func (m *matchmakers) match(ctx context.Context, name, set string) {
	selector := func(state agones.GameServerSelector_State) *agones.GameServerSelector {
		s := &agones.GameServerSelector{GameServerState: state, Lists: map[string]*agones.ListSelector{"players": {MinAvailable: 1}}}
		if set != "" {
			s.MatchLabels = map[string]string{api.FleetLabel: set}
		}
		return s
	}
	request := &agones.AllocationRequest{
		GameServerSelectors: []*agones.GameServerSelector{selector(agones.GameServerSelector_READY), selector(agones.GameServerSelector_ALLOCATED)},
		Lists:               map[string]*agones.ListAction{"players": {AddValues: []string{name}}},
		Priorities:          []*agones.Priority{{Type: agones.Priority_List, Key: "players", Order: agones.Priority_Descending}},
	}
	answer, err := callAllocator(ctx, m.allocator, request)
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case err == nil:
		m.serverOf[name] = answer.Msg.GameServerName
		m.answered.Add(1)
	case connect.CodeOf(err) == connect.CodeUnknown:
		m.serverOf[name] = ""
	default:
		m.t.Errorf("%s: %v", name, err)
	}
}

func TestMatchmakersClaimOnceWhileLeadersAreKilled(t *testing.T) {
	t.Parallel()
	// A matchmaker whose own member dies gets code 14 from its gRPC library, whatever has happened. So that one is spared.
	members, addr := portdtest.NewCluster(t, 3), portdtest.Loopback(portdtest.ReservePort(t))
	members[0].Flags = append(members[0].Flags, "--allocator-listen", addr)
	members.Start()
	p, sets := poolOf(t, addr, client.Config{Addrs: []string{members[0].Addr}}), strings.Fields("a b c d e f")
	for _, set := range sets {
		p.add(set, 20, nil)
		for s, err := range p.Servers(t.Context(), set, api.ServerFilter{}) {
			portdtest.NoError(t, err)
			room := api.ListChange{Capacity: new(int64(1000)), DeleteValues: []string{"ann"}}
			must(p.ChangeServer(t.Context(), set, s.Name, api.ServerChange{Lists: map[string]api.ListChange{"players": room}}))(t)
		}
	}

	c := newCleartextClient(t)
	m := &matchmakers{t: t, serverOf: map[string]string{}}
	m.allocator = connect.NewClient[agones.AllocationRequest, agones.AllocationResponse](c, "http://"+addr+"/"+allocateMethod, connect.WithGRPC())
	busy, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	for i := range 200 {
		running.Go(func() {
			for n := 0; retry.Sleep(busy, 300*time.Millisecond); n++ {
				m.match(t.Context(), fmt.Sprint(i, "-", n), slices.Concat(sets, []string{"", ""})[i%8])
			}
		})
	}
	awaitMatches := func() {
		wanted := m.answered.Load() + 300
		portdtest.Eventually(t, func() error {
			if m.answered.Load() < wanted {
				return fmt.Errorf("%d of %d matches are answered", m.answered.Load(), wanted)
			}
			return nil
		})
	}
	for _, victim := range []*portdtest.Member{members[1], members[2], members[1]} {
		name := portdtest.NameOf(slices.Index(members, victim))
		portdtest.Eventually(t, func() error {
			shards := must(p.Cluster(t.Context()))(t).Shards
			if !slices.ContainsFunc(shards, func(s api.Shard) bool { return s.Leader == name }) {
				return fmt.Errorf("%s leads no shard", name)
			}
			return nil
		})
		awaitMatches()
		victim.Kill()
		awaitMatches()
		victim.Restart()
	}
	stop()
	running.Wait()

	stored, claims := map[string]string{}, 0
	for _, set := range sets {
		claims += int(must(p.Set(t.Context(), set))(t).Status.Allocations)
		for s, err := range p.Servers(t.Context(), set, api.ServerFilter{}) {
			portdtest.NoError(t, err)
			for _, match := range s.Lists["players"].Values {
				if stored[match] != "" {
					t.Errorf("%s has both %s and %s", match, stored[match], s.Name)
				}
				stored[match] = s.Name
			}
		}
	}
	portdtest.Equal(t, "claims made, for the matches that are stored", claims, len(stored))
	for match, server := range m.serverOf {
		if server != "" && stored[match] != server {
			t.Errorf("%s was given %s, but is on %q", match, server, stored[match])
		}
	}
}

func TestConcurrentAllocationsGetAServerEach(t *testing.T) {
	p := newPool(t)
	p.add("a", 90, nil)
	p.add("b", 90, nil)
	allocator := connect.NewClient[agones.AllocationRequest, agones.AllocationResponse](newCleartextClient(t), "http://"+p.addr+"/"+allocateMethod, connect.WithGRPC())
	ctx, cancel := context.WithTimeout(t.Context(), portdtest.Patience)
	defer cancel()
	names := make([]string, 200)
	var running sync.WaitGroup
	for i := range names {
		running.Go(func() {
			if answer, err := callAllocator(ctx, allocator, &agones.AllocationRequest{}); err == nil {
				names[i] = answer.Msg.GameServerName
			} else if connect.CodeOf(err) != connect.CodeResourceExhausted {
				t.Error(err)
			}
		})
	}
	running.Wait()
	names = slices.DeleteFunc(names, func(name string) bool { return name == "" })
	portdtest.Equal(t, "answers", len(names), 180)
	portdtest.Equal(t, "servers", len(slices.Compact(slices.Sorted(slices.Values(names)))), 180)
}
