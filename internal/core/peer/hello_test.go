package peer_test

import (
	"context"
	"strings"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/portd/portd/internal/core/peer"
	"github.com/portd/portd/internal/portdtest"
)

func TestCallForSomebodyElseIsTurnedAway(t *testing.T) {
	for reason, listener := range map[string]struct{ id, cluster string }{
		"it belongs to another cluster":       {"b", "theirs"},
		"it has not joined a cluster yet":     {"b", ""},
		"another member has that address now": {"c", ourCluster},
	} {
		a, other := serve(t, "a", ourCluster), serve(t, listener.id, listener.cluster)
		runs := other.serveEcho()
		a.SetMembers(map[string]string{"b": other.address()})
		portdtest.Fails(t, a.echo(t, "b"), peer.ErrNotSent, reason)
		portdtest.Equal(t, "the calls that ran", runs.Load(), 0)
	}
}

// whoami gives a member a method that anonymous peers may call, and which answers with its id.
func (e *endpoint) whoami() peer.Method[string, string] {
	return peer.NewAnonymousMethod(e.Port, "whoami", func(context.Context, string) (string, error) { return e.ID(), nil })
}

func TestAnonymousPeerMayCallOnlyWhatIsOpenToIt(t *testing.T) {
	member, outsider := serve(t, "a", ourCluster), serve(t, "x", "")
	member.whoami()
	open := outsider.whoami()
	portdtest.Equal(t, "the answer", portdtest.Must(open.CallAddress(t.Context(), member.address(), ""))(t), "a")
	portdtest.Fails(t, portdtest.ErrorOf(open.CallAddress(t.Context(), member.address(), strings.Repeat("x", 2<<20))), nil)

	runs := member.serveEcho()
	closed := peer.NewMethod[string, string](outsider.Port, "echo", nil)
	portdtest.Fails(t, portdtest.ErrorOf(closed.CallAddress(t.Context(), member.address(), "")), peer.ErrNotSent)
	portdtest.Equal(t, "the calls that ran", runs.Load(), 0)

	outsider.SetCluster("theirs")
	portdtest.Fails(t, portdtest.ErrorOf(open.CallAddress(t.Context(), member.address(), "")), peer.ErrOtherCluster)
}

func TestOneGreetingReunitesMembersThatHaveMoved(t *testing.T) {
	a, b, vacated := serve(t, "a", ourCluster), serve(t, "b", ourCluster), portdtest.Loopback(portdtest.ReservePort(t))
	records := map[string]string{"a": vacated, "b": vacated}
	for _, e := range []*endpoint{a, b} {
		e.SetMembers(records)
		e.serveEcho()
	}
	portdtest.Fails(t, a.echo(t, "b"), peer.ErrNotSent)

	b.whoami()
	portdtest.Must(a.whoami().CallAddress(t.Context(), b.address(), ""))(t)
	a.SetMembers(records) // an old record must not undo it
	portdtest.NoError(t, a.echo(t, "b"))
	portdtest.NoError(t, b.echo(t, "a"))
}

func TestRaftTrafficReachesOnlyItsGroupAndReplica(t *testing.T) {
	a, b := pair(t)
	replica := peer.NewReplicaID("b")
	for group := range 2 {
		transport := b.RaftTransport(group, replica)
		defer transport.Close()
		go func() {
			request := <-transport.Consumer()
			request.Respond(&raft.AppendEntriesResponse{LastLog: uint64(group)}, nil)
		}()
	}
	send := func(group int, to string) (answeredBy uint64, _ error) {
		transport := a.RaftTransport(group, "a")
		defer transport.Close()
		var response raft.AppendEntriesResponse
		err := transport.AppendEntries(raft.ServerID(to), raft.ServerAddress(to), &raft.AppendEntriesRequest{}, &response)
		return response.LastLog, err
	}

	portdtest.Fails(t, portdtest.ErrorOf(send(2, replica)), nil, "does not run that replica")
	portdtest.Fails(t, portdtest.ErrorOf(send(0, peer.NewReplicaID("b"))), nil, "does not run that replica")
	for _, group := range []int{1, 0} {
		portdtest.Equal(t, "the group that answered", portdtest.Must(send(group, replica))(t), uint64(group))
	}
}
