package peer_test

import (
	"errors"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/portd/portd/internal/core/peer"
	"github.com/portd/portd/internal/portdtest"
)

func TestDrainLeavesNoCallInDoubt(t *testing.T) {
	a, b := pair(t)
	ran := b.serveEcho()
	var answered atomic.Int64
	var callers sync.WaitGroup
	for range 16 {
		callers.Go(func() {
			err := a.echo(t, "b")
			for ; err == nil; err = a.echo(t, "b") {
				answered.Add(1)
			}
			if !errors.Is(err, peer.ErrNotSent) {
				t.Errorf("a call ended with %v, want it not sent", err)
			}
		})
	}
	portdtest.Eventually(t, func() error {
		if answered.Load() < 100 {
			return errors.New("the calls have not got going")
		}
		return nil
	})
	b.Drain()
	b.stop()
	callers.Wait()
	portdtest.Equal(t, "the calls that ran", ran.Load(), answered.Load())
}
