package shard

import (
	"math/rand/v2"
	"time"

	"github.com/hashicorp/raft"

	"github.com/portd/portd/internal/tick"
)

const (
	// electionTimeout is how long a silent leader is trusted. Much less, and a
	// slow disk or a busy processor deposes healthy ones.
	electionTimeout = 600 * time.Millisecond
	// maxStagger keeps followers that miss their leader together from splitting the vote.
	maxStagger = 80 * time.Millisecond
)

// silenceLoop has a follower miss its leader on time. Raft looks only at random
// moments, and takes up to three timeouts; and no follower votes before it has.
func (s *Shard) silenceLoop() {
	for s.pause(tick.Until(tick.Period)) {
		left := electionTimeout - time.Since(s.raft.LastContact())
		if _, leader := s.raft.LeaderWithID(); leader == "" || leader == s.id || left > tick.Period {
			continue
		}
		if s.pause(max(left, 0)+rand.N(maxStagger)) && time.Since(s.raft.LastContact()) >= electionTimeout {
			s.checkSilence()
		}
	}
}

// checkSilence starts an election if no leader has been heard from for a timeout.
// Raft checks that at once when its timeout is lowered.
func (s *Shard) checkSilence() {
	s.reconfigure(func(settings *raft.ReloadableConfig) { settings.HeartbeatTimeout = electionTimeout + time.Millisecond })
	s.reconfigure(func(settings *raft.ReloadableConfig) { settings.HeartbeatTimeout = electionTimeout })
}

// Nominate asks another voter to stand for election now, without a pre-vote. That is
// always safe, but it deposes the leader, if there is one.
func (s *Shard) Nominate(voter raft.ServerID) error {
	return s.config.Transport.TimeoutNow(voter, raft.ServerAddress(voter), &raft.TimeoutNowRequest{RPCHeader: s.header()}, new(raft.TimeoutNowResponse))
}

func (s *Shard) reconfigure(change func(*raft.ReloadableConfig)) {
	s.reconfiguring.Lock()
	defer s.reconfiguring.Unlock()
	settings := s.raft.ReloadableConfig()
	change(&settings)
	if err := s.raft.ReloadConfig(settings); err != nil {
		panic(err) // no setting comes from outside
	}
}

// RequestPreVote asks once more a follower that refuses, since it may be about
// to miss the leader too. If its log is the shorter, only this replica can win,
// and Raft would wait a timeout or two before it asked again.
func (t *guardedTransport) RequestPreVote(id raft.ServerID, to raft.ServerAddress, request *raft.RequestPreVoteRequest, response *raft.RequestPreVoteResponse) error {
	err := t.Transport.RequestPreVote(id, to, request, response)
	if err != nil || response.Granted || response.Term > request.Term || !t.shard.pause(2*maxStagger) {
		return err
	}
	return t.Transport.RequestPreVote(id, to, request, response)
}
