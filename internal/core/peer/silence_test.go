package peer_test

import (
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/portd/portd/internal/portdtest"
)

func TestSnapshotThatStopsArrivingFails(t *testing.T) {
	t.Parallel()
	a, b := pair(t)
	sender, receiver := a.RaftTransport(0, "a"), b.RaftTransport(0, "b")
	defer sender.Close()
	defer receiver.Close()
	never, end := io.Pipe()
	defer end.Close()
	go func() {
		data := io.MultiReader(strings.NewReader(strings.Repeat("x", 1<<20)), never)
		_ = sender.InstallSnapshot("b", "b", &raft.InstallSnapshotRequest{Size: 1 << 30}, new(raft.InstallSnapshotResponse), data)
	}()

	request := <-receiver.Consumer()
	portdtest.Fails(t, portdtest.ErrorOf(io.Copy(io.Discard, request.Reader)), nil, "timeout")
	// Raft reads once more, to drain it.
	portdtest.Fails(t, portdtest.ErrorOf(io.Copy(io.Discard, request.Reader)), net.ErrClosed)
}

func TestConnectionsThatHaveNotGreetedMakeRoom(t *testing.T) {
	t.Parallel()
	const limit, extra = 128, 20
	a, b := pair(t)
	b.serveEcho()
	portdtest.NoError(t, a.echo(t, "b"))

	// These greet anonymously, and so would otherwise stay for many seconds.
	began := time.Now()
	var conns []net.Conn
	for range limit + extra {
		conn := portdtest.Must(net.Dial("tcp", b.address()))(t)
		defer conn.Close()
		portdtest.Must(conn.Write([]byte("portd/1\n\x00\x02{}")))(t)
		portdtest.Must(conn.Read(make([]byte, 1)))(t)
		conns = append(conns, conn)
	}
	// This comes before the slow part, in which a stall could make the member dial again.
	portdtest.NoError(t, a.echo(t, "b"))
	portdtest.Equal(t, "the connections", b.accepted.Load(), 1+limit+extra)

	// A keep-alive has 18 bytes, and comes twice a second. Only a connection that is open gets as many as these.
	keepAlives := 18 * (3 + int(2*time.Since(began).Seconds()))
	for i, conn := range conns[:extra+1] {
		_, err := io.CopyN(io.Discard, conn, int64(len("ortd/1\n  "+`{"cluster":"ours","id":"b","address":""}`+b.address())+keepAlives))
		if closed := err != nil; closed != (i < extra) {
			t.Errorf("connection %d of %d ended with %v", i, len(conns), err)
		}
	}

	late := serve(t, "c", ourCluster)
	late.SetMembers(map[string]string{"b": b.address()})
	portdtest.NoError(t, late.echo(t, "b"))
}

func TestProbesFollowAMemberThatStops(t *testing.T) {
	t.Parallel()
	a, b := pair(t)
	go a.Probe(t.Context())
	await := func(answered bool) {
		portdtest.Eventually(t, func() error {
			if reach := a.Reach()["b"]; reach.Answered != answered || reach.Streak < 2 {
				return errors.New("the probes have not noticed")
			}
			return nil
		})
	}
	await(true)
	b.stop()
	await(false)
}
