package shard_test

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/hashicorp/raft"

	"github.com/portd/portd/internal/portdtest"
	"github.com/portd/portd/shard"
)

type group []*replica

func startGroup(t *testing.T) group {
	t.Helper()
	return startGroupOver(t, directly)
}

func startGroupOver(t *testing.T, over network) group {
	t.Helper()
	voters := []raft.ServerID{"a", "b", "c"}
	var g group
	for _, id := range voters {
		r, err := openOver(t, id, shard.Config{Dir: create(t, voters...)}, over)
		must(t, err)
		g = append(g, r)
	}
	g.connect()
	return g
}

func (g group) connect() {
	for _, from := range g {
		for _, to := range g {
			from.transport.Connect(to.transport.LocalAddr(), to.transport)
		}
	}
}

func (g group) cutOff(r *replica) {
	r.transport.DisconnectAll()
	for _, other := range g {
		other.transport.Disconnect(r.transport.LocalAddr())
	}
}

// grant repeats an allocate until some replica answers it, as a client would,
// and returns that replica and the others.
func (g group) grant(t *testing.T, id string) (leader *replica, followers group) {
	t.Helper()
	var i int
	eventually(t, "a leader grants "+id, func() bool {
		i = slices.IndexFunc(g, func(r *replica) bool {
			_, err := r.Propose(t.Context(), allocate(id))
			return err == nil && r.Leading()
		})
		return i >= 0
	})
	return g[i], slices.Concat(g[:i], g[i+1:])
}

func (r *replica) wantNotLeader() {
	r.t.Helper()
	_, err := r.Propose(r.t.Context(), allocate("refused"))
	wantError(r.t, "Propose", err, shard.ErrNotLeader)
	_, err = r.Read(r.t.Context())
	wantError(r.t, "Read", err, shard.ErrNotLeader)
}

func TestFollowersRefuseButKeepUp(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		leader, followers := startGroup(t).grant(t, "first")
		for _, follower := range followers {
			follower.wantNotLeader()
			eventually(t, "the follower has the lease", func() bool { return sameState(t, follower.Local(), leader.Local()) })
		}
		if got := leader.read().LeaseCount(); got != 1 {
			t.Errorf("%d leases, want 1", got)
		}
	})
}

func TestANomineeIsElectedThoughTheOthersHaveALeader(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		_, followers := startGroup(t).grant(t, "first")
		nominee := followers[0]
		eventually(t, "the nominee leads", func() bool {
			if nominee.Leader() != nominee.ID() && nominee.Leader() != "" {
				portdtest.NoError(t, followers[1].Nominate(nominee.ID()))
			}
			return nominee.Leading()
		})
		portdtest.Equal(t, "its leases", nominee.read().LeaseCount(), 1)
	})
}

func TestLeaderThatIsCutOffAnswersNothing(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		g := startGroup(t)
		deposed, majority := g.grant(t, "before")
		g.cutOff(deposed)

		// It takes itself for the leader until a timeout, so only a quorum can tell.
		_, err := deposed.Read(t.Context())
		wantError(t, "Read", err, shard.ErrNotLeader)
		_, err = deposed.Propose(t.Context(), allocate("lost"))
		wantError(t, "Propose", err, shard.ErrOutcomeUnknown, shard.ErrNotLeader)

		successor, _ := majority.grant(t, "after")
		view := successor.read()
		for port, want := range map[uint16]string{7000: "before", 7001: "after"} {
			if holders := view.Port("n1", port).Holders; len(holders) != 1 || holders[0].Holder != want {
				t.Errorf("port %d is held by %v, want %s", port, holders, want)
			}
		}

		g.connect()
		eventually(t, "the old leader drops its entry and catches up", func() bool { return sameState(t, deposed.Local(), successor.Local()) })
	})
}

func TestACandidateThatHeardOfALeaderVotesAgain(t *testing.T) {
	from := func(id string) raft.RPCHeader {
		return raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte(id), Addr: []byte(id)}
	}
	// Each plays the leader a, which then dies, to the candidate c in some term.
	for name, lead := range map[string]func(t *testing.T, others *raft.InmemTransport, term uint64){
		"by a snapshot that breaks off": func(t *testing.T, others *raft.InmemTransport, term uint64) {
			snapshot := raft.InstallSnapshotRequest{
				RPCHeader: from("a"), SnapshotVersion: raft.SnapshotVersionMax, Term: term, LastLogIndex: 100, LastLogTerm: term,
				Configuration: raft.EncodeConfiguration(raft.Configuration{}), Size: 1000,
			}
			if others.InstallSnapshot("c", "c", &snapshot, new(raft.InstallSnapshotResponse), strings.NewReader("cut short")) == nil {
				t.Fatal("a part of a snapshot was taken")
			}
		},
		"after it was told to stand": func(t *testing.T, others *raft.InmemTransport, term uint64) {
			must(t, others.AppendEntries("c", "c", &raft.AppendEntriesRequest{RPCHeader: from("b"), Term: term}, new(raft.AppendEntriesResponse)))
			must(t, others.TimeoutNow("c", "c", &raft.TimeoutNowRequest{RPCHeader: from("b")}, new(raft.TimeoutNowResponse)))
			synctest.Wait()
			must(t, others.AppendEntries("c", "c", &raft.AppendEntriesRequest{RPCHeader: from("a"), Term: term + 1}, new(raft.AppendEntriesResponse)))
		},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeClock(t, func(t *testing.T) {
				receiver, err := open(t, "c", shard.Config{Dir: create(t, "a", "b", "c")})
				must(t, err)
				_, others := raft.NewInmemTransport("b")
				others.Connect("c", receiver.transport)
				receiver.transport.Connect("b", others)
				campaign := (<-others.Consumer()).Command.(*raft.RequestPreVoteRequest)
				receiver.transport.DisconnectAll()

				lead(t, others, campaign.Term-1)
				eventually(t, "the receiver follows a", func() bool { return receiver.Leader() == "a" })
				eventually(t, "the receiver would vote for b", func() bool {
					request := raft.RequestPreVoteRequest{RPCHeader: from("b"), Term: campaign.Term + 10, LastLogIndex: 100, LastLogTerm: campaign.Term}
					var response raft.RequestPreVoteResponse
					return others.RequestPreVote("c", "c", &request, &response) == nil && response.Granted
				})
			})
		})
	}
}
