package peer_test

import (
	"context"
	"net"
	"testing"
	"time"

	"github.com/portd/portd/internal/portdtest"
)

// overdue is a context whose deadline has passed, but whose timer has yet to fire.
type overdue struct{ context.Context }

func (overdue) Deadline() (time.Time, bool) { return time.Unix(1, 0), true }

func TestSilenceIsNoRefusal(t *testing.T) {
	t.Parallel()
	a, b := pair(t)
	silent := portdtest.Must(net.Listen("tcp", portdtest.Loopback(portdtest.ReservePort(t))))(t)
	defer silent.Close()
	a.SetMembers(map[string]string{"b": b.address(), "frozen": silent.Addr().String()})
	brief, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()

	portdtest.Equal(t, "whether a frozen member refuses", a.IsRefusedBy(brief, "frozen"), false)
	portdtest.Equal(t, "whether a member refuses a dial that timed out", a.IsRefusedBy(overdue{t.Context()}, "b"), false)
	portdtest.Equal(t, "whether a running member refuses", a.IsRefusedBy(t.Context(), "b"), false)
	b.stop()
	portdtest.Equal(t, "whether a stopped member refuses", a.IsRefusedBy(t.Context(), "b"), true)
}
