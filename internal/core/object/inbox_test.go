package object

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/portd/portd/internal/portdtest"
	"github.com/portd/portd/raftfsm"
	"github.com/portd/portd/shard"
)

var errLate = errors.New("late")

type letter struct {
	Ticket
	number int
}

// mailbox is an inbox at a replica that leads.
type mailbox struct {
	*Inbox[*letter]
	replica *shard.Shard
}

func newMailbox(t *testing.T) mailbox {
	dir := filepath.Join(t.TempDir(), "0")
	portdtest.NoError(t, shard.Create(dir, new(raftfsm.FSM), "a"))
	_, transport := raft.NewInmemTransport("a")
	replica := portdtest.Must(shard.Open(shard.Config{Dir: dir, Transport: transport}))(t)
	t.Cleanup(func() { _ = replica.Close() }) // a test may have closed it
	portdtest.Must(replica.AwaitTerm(t.Context()))(t)
	return mailbox{NewInbox[*letter](NewWakeup(), errLate), replica}
}

// post returns once the letter is queued.
func (m mailbox) post(ctx context.Context, number int) <-chan error {
	outcome := make(chan error, 1)
	go func() { outcome <- m.Submit(ctx, m.replica, &letter{number: number}) }()
	<-m.wakeup
	return outcome
}

func TestAPassTakesTheOldest(t *testing.T) {
	m := newMailbox(t)
	var outcomes []<-chan error
	for number := range 4 {
		outcomes = append(outcomes, m.post(t.Context(), number))
	}
	first, more := m.Take(2)
	rest, evenMore := m.Take(2)
	portdtest.Equal(t, "whether more were left", []bool{more, evenMore}, []bool{true, false})
	for place, l := range append(first, rest...) {
		l.Finish(fmt.Errorf("place %d", place))
	}
	for number, want := range []string{"place 0", "place 1", "place 2", "place 3"} {
		portdtest.Fails(t, <-outcomes[number], nil, want)
	}
}

func TestOnlyWhatNoPassTookCertainlyFailed(t *testing.T) {
	m := newMailbox(t)
	ctx, giveUp := context.WithCancel(t.Context())
	taken, queued := m.post(ctx, 0), m.post(ctx, 1)
	m.Take(1)
	giveUp()
	portdtest.Fails(t, <-taken, shard.ErrOutcomeUnknown)
	portdtest.Fails(t, <-queued, errLate)

	taken, queued = m.post(t.Context(), 2), m.post(t.Context(), 3)
	inHand, _ := m.Take(1)
	portdtest.NoError(t, m.replica.Close())
	portdtest.Fails(t, <-queued, shard.ErrNotLeader)
	inHand[0].Finish(nil)
	portdtest.NoError(t, <-taken)

	left, _ := m.Take(1)
	portdtest.Equal(t, "letters left", len(left), 0)
}
