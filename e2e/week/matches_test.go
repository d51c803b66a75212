package week

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
	"github.com/portd/portd/internal/retry"
)

const (
	// matchmakers each have one match at a time.
	matchmakers = 2
	matchLength = time.Second
	// longestBreak is how long a matchmaker waits for the server of its last match to be removed.
	longestBreak = 5 * time.Second
	// claimWait outlasts the longest that the story leaves the set without a server.
	claimWait = api.Duration(2 * portdtest.Patience)
)

// match is a claimed server with its players.
type match struct {
	api.Server
	studio *studio
	// fate is the reason with which the story ends it, if that is not to be left to its players.
	fate atomic.Pointer[api.ServerReason]
	// finish has the players end the match.
	finish context.CancelFunc
	// checked is closed once its end has been checked.
	checked chan struct{}
}

// makeMatches is a matchmaker. Its breaks are longer on a slow machine, where the claims would else outrun the starts.
func (s *studio) makeMatches() {
	for s.open.Err() == nil {
		m := s.claim(api.ClaimRequest{})
		if m == nil {
			return
		}
		s.served.Add(1)
		time.AfterFunc(matchLength, m.finish)
		select {
		case <-m.checked:
		case <-time.After(matchLength + longestBreak):
		}
	}
}

// claim starts a match, or returns nil. A healthy machine has room all week, so no claim may be refused.
func (s *studio) claim(request api.ClaimRequest) *match {
	// Counted from here, so that the studio does not close between a claim and its match.
	s.playing.Add(1)
	request.Sets, request.ID, request.Wait = []string{arena}, fmt.Sprint("match-", s.claims.Add(1)), claimWait
	ctx := s.t.Context()
	server, err := s.Claim(ctx, request)
	if err != nil {
		if ctx.Err() == nil {
			s.t.Errorf("the claim %s was refused: %v", request.ID, err)
		}
		s.playing.Add(-1)
		return nil
	}

	m := &match{Server: server, studio: s, checked: make(chan struct{})}
	if request.MaxDuration > 0 {
		m.fate.Store(new(api.ReasonMaxDuration))
	}
	var untilFinished context.Context
	untilFinished, m.finish = context.WithCancel(ctx)
	s.crowd.Go(func() {
		defer s.playing.Add(-1)
		defer close(m.checked)
		if err := m.play(untilFinished); err != nil && m.fate.Load() == nil {
			s.t.Errorf("a player of %s on %s has lost its flow: %v", request.ID, m.Name, err)
		}
		m.checkEnd(ctx, request.ID)
	})
	return m
}

// startMatch starts a match that lasts until the story ends it.
func (s *studio) startMatch(request api.ClaimRequest) *match {
	s.t.Helper()
	m := s.claim(request)
	if m == nil {
		s.t.FailNow()
	}
	return m
}

// startMatchOn claims until it gets a server on that machine. Distributed claims soon do.
func (s *studio) startMatchOn(wanted *machine) (m *match) {
	s.t.Helper()
	s.await("a claim gets a server on "+wanted.name, func() bool {
		m = s.startMatch(api.ClaimRequest{})
		if m.Node != wanted.name {
			time.AfterFunc(matchLength, m.finish)
		}
		return m.Node == wanted.name
	})
	return m
}

// play sends to the server until ctx ends, and then ends the match. Every packet must get that server's answer.
func (m *match) play(ctx context.Context) error {
	player, err := dial(m.Ports[0].HostPort)
	if err != nil {
		return err
	}
	defer player.Close()
	expect := func(packet, want string) error {
		answer, err := player.ask(packet)
		for deadline := time.Now().Add(portdtest.Patience); isSilence(err) && m.fate.Load() == nil && time.Now().Before(deadline); {
			answer, err = player.read()
		}
		if err == nil && answer != want {
			return fmt.Errorf("the answer to %s was %q", packet, answer)
		}
		return err
	}
	for playing := true; playing; playing = retry.Sleep(ctx, packetInterval) {
		if err := expect("hello", greeting+m.Name); err != nil {
			return err
		}
	}
	return expect("END", "game over")
}

// suffer sends the server a signal, which must end the match with that reason.
func (m *match) suffer(signal syscall.Signal, fate api.ServerReason) {
	m.studio.t.Helper()
	m.fate.Store(&fate)
	m.studio.signal(m.Server, signal)
}

// checkEnd waits until the server has been removed. It must then still name its claim, and have ended as the story says.
func (m *match) checkEnd(ctx context.Context, id string) {
	t := m.studio.t
	var last api.Server
	for last.RemovedAt.IsZero() {
		retry.Sleep(ctx, 5*pollInterval)
		var err error
		last, err = m.studio.Server(ctx, arena, m.Name)
		if ctx.Err() != nil {
			return
		} else if err != nil {
			t.Errorf("nobody can say how %s ended: %v", id, err)
			return
		}
	}
	want := *cmp.Or(m.fate.Load(), new(api.ReasonExited))
	if last.Reason != want {
		t.Errorf("%s on %s should have ended as %s, but ended as %s: %s", id, m.Name, want, last.Reason, last.Message)
	}
	if last.Claim == nil || last.Claim.ID != id {
		t.Errorf("%s served %s, but shows the claim %+v", m.Name, id, last.Claim)
	}
}

// explain checks what an operator reads of a match, once it has ended.
func (s *studio) explain(m *match, parts ...string) {
	s.t.Helper()
	s.awaitServer(m.Name, "end", func(server api.Server) bool { return server.State.Ended() })
	portdtest.Contains(s.t, s.portd("get", "server", m.Name), append(parts, m.Claim.ID, m.Node)...)
}
