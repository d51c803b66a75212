package peer_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/peer"
	"github.com/portd/portd/internal/portdtest"
)

func TestConcurrentCallsShareAConnectionAndKeepTheirAnswers(t *testing.T) {
	const calls = 500
	a, b := pair(t)
	// None is answered until all have arrived, so none can have waited for another.
	var arriving, calling sync.WaitGroup
	arriving.Add(calls)
	b.Handle("meet", func(_ context.Context, request []byte) []byte {
		arriving.Done()
		arriving.Wait()
		return request
	})
	ctx, cancel := context.WithTimeout(t.Context(), portdtest.Patience)
	defer cancel()
	for i := range calls {
		calling.Go(func() {
			request := bytes.Repeat(fmt.Append(nil, i, ";"), i)
			if answer, err := a.Call(ctx, "b", "meet", request); err != nil || !bytes.Equal(answer, request) {
				t.Errorf("call %d got %.20q, %v", i, answer, err)
			}
		})
	}
	calling.Wait()
	portdtest.Equal(t, "the connections", b.accepted.Load(), 1)
}

func TestCallThatCannotHaveRunIsNotSent(t *testing.T) {
	a, b := pair(t)
	portdtest.Fails(t, a.echo(t, "b"), peer.ErrNotSent, "lacks the call")
	portdtest.Fails(t, a.echo(t, "nobody"), peer.ErrNotSent, "is not known")

	b.stop()
	late := serve(t, "c", ourCluster)
	late.SetMembers(map[string]string{"b": b.address()})
	portdtest.Fails(t, late.echo(t, "b"), peer.ErrNotSent, "refused")
}

func TestCallThatMayHaveRunHasNoAnswer(t *testing.T) {
	for _, ending := range []string{"the peer stops", "the caller gives up"} {
		t.Run(ending, func(t *testing.T) {
			a, b := pair(t)
			ctx, giveUp := context.WithCancel(t.Context())
			defer giveUp()
			b.Handle("hang", func(context.Context, []byte) []byte {
				if ending == "the peer stops" {
					b.stop()
				} else {
					giveUp()
				}
				<-t.Context().Done()
				return nil
			})
			_, err := a.Call(ctx, "b", "hang", nil)
			portdtest.Fails(t, err, peer.ErrNoAnswer)
			if errors.Is(err, peer.ErrNotSent) {
				t.Error("the call ran, and is said not to have been sent")
			}
		})
	}
}

// relay passes one connection on to an address. Its answers pass until frozen is closed.
func relay(t *testing.T, to string, frozen <-chan struct{}) (address string) {
	t.Helper()
	listener := portdtest.Must(net.Listen("tcp", portdtest.Loopback(0)))(t)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		caller, err := listener.Accept()
		if err != nil {
			return
		}
		defer caller.Close()
		callee, err := net.Dial("tcp", to)
		if err != nil {
			return
		}
		defer callee.Close()
		go func() { _, _ = io.Copy(muted{caller, frozen}, callee) }()
		_, _ = io.Copy(callee, caller)
	}()
	return listener.Addr().String()
}

type muted struct {
	io.Writer
	frozen <-chan struct{}
}

func (m muted) Write(data []byte) (int, error) {
	select {
	case <-m.frozen:
		return len(data), nil
	default:
		return m.Writer.Write(data)
	}
}

func TestSilentPeerEndsACallThatHasNoDeadline(t *testing.T) {
	t.Parallel()
	a, b := pair(t)
	frozen := make(chan struct{})
	a.SetMembers(map[string]string{"b": relay(t, b.address(), frozen)})
	b.Handle("echo", func(context.Context, []byte) []byte {
		close(frozen)
		return nil
	})
	portdtest.Fails(t, a.echo(t, "b"), peer.ErrNoAnswer, "timeout")
}

func TestMethodCarriesAnswersAndRefusals(t *testing.T) {
	a, b := pair(t)
	refusal := &api.Error{Code: api.ErrInvalid, Message: "it is odd", Field: "n"}
	halve := func(_ context.Context, n int) (int, error) {
		if n%2 != 0 {
			return 0, refusal
		}
		return n / 2, nil
	}
	peer.NewMethod(b.Port, "halve", halve)
	method := peer.NewMethod(a.Port, "halve", halve)
	for _, call := range []func(context.Context, string, int) (int, error){method.Call, method.CallBulk} {
		for _, member := range []string{"a", "b"} {
			portdtest.Equal(t, "the answer", portdtest.Must(call(t.Context(), member, 42))(t), 21)
			portdtest.Equal(t, "the refusal", api.AsError(portdtest.ErrorOf(call(t.Context(), member, 7))), refusal)
		}
	}
}
