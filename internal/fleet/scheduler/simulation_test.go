package scheduler

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
	"github.com/portd/portd/raftfsm"
	"github.com/portd/portd/shard"
)

var epoch = time.Date(2026, time.January, 2, 3, 4, 5, 0, time.UTC)

// simulation runs a queue and its rounds on real state machines, without Raft or
// goroutines. It plays the planner, the workers and the kinds.
type simulation struct {
	t      *testing.T
	queue  *queue
	shards [3]simulatedShard
	// wants are what the records want now, by name.
	wants map[string]Want
	// leases are all that have been granted and not freed, oldest first.
	leases []LeaseRef
	// unhandled are the grants that their kind has yet to hear of.
	unhandled []Event
	// planned names the want of each plan so far, and bound that of each lease on a real node.
	planned, bound []string
	// why is that of the last lease on a virtual node.
	why string
	// scans counts the demands that had the shards look at every node.
	scans int
	// made counts the wants, to give each its own age and ids.
	made int
}

type simulatedShard struct {
	raftfsm.FSM
	down        bool
	roomVersion uint64
}

// newSimulation takes the number of ports in the default range.
func newSimulation(t *testing.T, ports int) *simulation {
	s := &simulation{t: t, queue: newQueue(), wants: map[string]Want{}}
	for i := range s.shards {
		s.shards[i].Execute(epoch, defaultRange(t, ports))
		s.shards[i].roomVersion = s.shards[i].Advisor().RoomSince(0).Version
	}
	return s
}

func defaultRange(t *testing.T, ports int) raftfsm.SetRanges {
	list := portdtest.Must(api.ParsePortList(fmt.Sprint("7000-", 7000+ports-1)))(t)
	return raftfsm.SetRanges{Version: 1, Ranges: map[string]api.PortList{api.DefaultRange: list}}
}

func normalPorts(t *testing.T, ports ...api.Port) []api.Port {
	request := api.AllocateRequest{Node: "n", ID: "a", Ports: ports}
	portdtest.NoError(t, request.Normalize())
	return request.Ports
}

func (s *simulation) shardOf(node string) *simulatedShard {
	return &s.shards[shard.Of(node, len(s.shards))]
}

func (s *simulation) allUp() bool {
	return !s.shards[0].down && !s.shards[1].down && !s.shards[2].down
}

func (s *simulation) putNode(node api.Node) {
	portdtest.NoError(s.t, node.Normalize())
	portdtest.NoError(s.t, s.shardOf(node.Name).Execute(epoch, &raftfsm.PutNode{Node: node})[0].Err())
}

// elapse moves the clock of a node's shard, and then applies commands there.
func (s *simulation) elapse(node string, elapsed time.Duration, commands ...raftfsm.Command) {
	var encoded []byte
	for _, command := range commands {
		encoded = raftfsm.AppendCommand(encoded, command)
	}
	s.shardOf(node).Apply(&raft.Log{Data: raftfsm.NewEntry(raftfsm.LatestRules, epoch, elapsed, encoded)})
}

func (s *simulation) free(lease LeaseRef) {
	s.shardOf(lease.Node).Execute(epoch, lease.Stop(0))
	s.leases = slices.DeleteFunc(s.leases, func(other LeaseRef) bool { return other == lease })
}

// want asks for some new leases, by default of one port each and Packed.
func (s *simulation) want(want Want, leases int) {
	s.made++
	want.Since = epoch.Add(time.Duration(s.made) * time.Second)
	if want.Ports == nil {
		want.Ports = normalPorts(s.t, api.Port{})
	}
	if want.Scheduling == "" {
		want.Scheduling = api.Packed
	}
	for i := range leases {
		want.IDs = append(want.IDs, fmt.Sprintf("%s/%d-%d", want.Name, s.made, i))
	}
	s.put(want)
}

func (s *simulation) put(want Want) {
	s.wants[want.Name] = want
	if len(want.IDs) == 0 {
		delete(s.wants, want.Name)
	}
	s.queue.put(want)
}

// setDown takes a shard away, or brings it back as a new worker does.
func (s *simulation) setDown(shard *simulatedShard, down bool) {
	if shard.down && !down {
		shard.roomVersion = shard.Advisor().Version(raftfsm.RoomTopic(""))
		s.queue.room = append(s.queue.room, raftfsm.RoomChanges{Everywhere: true})
	}
	shard.down = down
}

// readRoom is as lazy as a worker: it reads nothing unless some want sleeps.
func (s *simulation) readRoom() {
	for i := range s.shards {
		shard := &s.shards[i]
		if room := shard.Advisor().RoomSince(shard.roomVersion); s.queue.sleeping > 0 && !shard.down && room.Version != shard.roomVersion {
			shard.roomVersion, s.queue.room = room.Version, append(s.queue.room, room)
		}
	}
}

// runRound calls meanwhile between the offers and the grants.
func (s *simulation) runRound(meanwhile func()) {
	r := s.queue.nextRound(func(node string) bool { return !s.shardOf(node).down })
	for i := range s.shards {
		var offers []raftfsm.Offer
		for _, d := range r.demands {
			if !s.shards[i].down {
				offers = append(offers, s.shards[i].Advisor().Offer(d.Demand))
			}
		}
		r.addOffers(offers)
	}
	for _, d := range r.demands {
		if d.Explain {
			s.scans++
		}
	}
	allAnswered := s.allUp()
	r.decide(allAnswered)
	meanwhile()
	for _, p := range r.plans {
		s.planned = append(s.planned, p.Name)
		if !allAnswered && (p.refusal != nil || p.virtual) {
			s.t.Fatalf("%s is refused or overflows while a shard is down", p.Name)
		}
		for i, node := range p.nodes {
			s.grant(p, node, p.IDs[i])
		}
	}
	s.queue.endRound(r)
}

func (s *simulation) grant(p *plan, node, id string) {
	if s.shardOf(node).down {
		p.again = true
		return
	}
	result := s.shardOf(node).Execute(epoch, grant{p, LeaseRef{Node: node, ID: id}}.command(raftfsm.Record{}))[0]
	if errors.Is(result.Err(), api.ErrNoNodeFits) {
		p.again, p.entry.searchPinned = true, true
		return
	}
	portdtest.NoError(s.t, result.Err())
	granted := &raftfsm.Owned{Lease: result.Lease(node), Virtual: p.virtual}
	s.leases = append(s.leases, RefOf(granted.Lease))
	s.unhandled = append(s.unhandled, Event{Lease: RefOf(granted.Lease), Granted: granted, Why: p.why, answers: p.entry})
	p.entry.inFlight++
}

// handleGrants binds each lease, as a kind does. One on a virtual node then wants to
// move, with its numbers unless it is a set's.
func (s *simulation) handleGrants() {
	for _, event := range s.unhandled {
		want := s.wants[event.answers.Name]
		index := slices.Index(want.IDs, event.Lease.ID)
		if index < 0 {
			s.free(event.Lease)
			continue
		}
		isMove := index >= len(want.IDs)-want.Moves
		want.IDs = slices.Delete(slices.Clone(want.IDs), index, index+1)
		switch {
		case event.Granted.Virtual && isMove:
			s.t.Fatalf("%s has moved to a virtual node", event.Lease.ID)
		case event.Granted.Virtual && want.Set != "" && event.Why == "":
			s.t.Fatalf("%s is not told why it is on a virtual node", event.Lease.ID)
		case event.Granted.Virtual:
			s.why = event.Why
			want.IDs, want.Moves = append(want.IDs, event.Lease.ID), want.Moves+1
			if want.Set == "" {
				want.Pinned, want.From = pinnedTo(want.Ports, event.Granted.Lease), event.Lease.Node
			}
		case isMove:
			want.Moves--
			fallthrough
		default:
			s.bound = append(s.bound, want.Name)
			if slices.Contains(want.Prefer, event.Lease.Node) {
				want.Prefer = slices.DeleteFunc(slices.Clone(want.Prefer), func(node string) bool { return node == event.Lease.Node })
				want.Avoid = slices.Concat(want.Avoid, []string{event.Lease.Node})
			}
		}
		s.put(want)
	}
	for _, event := range s.unhandled {
		s.queue.release(event.answers, true)
	}
	s.unhandled = nil
}

func pinnedTo(ports []api.Port, lease api.Lease) []api.Port {
	pinned := slices.Clone(ports)
	for i := range pinned {
		pinned[i].HostPort = lease.Ports[i].HostPort
	}
	return pinned
}

// runUntilQuiet returns the number of rounds that it took.
func (s *simulation) runUntilQuiet() int {
	s.t.Helper()
	const livelock = 2000
	for rounds := range livelock {
		s.handleGrants()
		s.readRoom()
		if !s.queue.hasWork() {
			return rounds
		}
		s.runRound(func() {})
	}
	s.t.Fatalf("the queue still has work after %d rounds; the last plans were for %v", livelock, s.planned[max(0, len(s.planned)-10):])
	return livelock
}
