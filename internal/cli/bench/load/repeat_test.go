package load

import (
	"io"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func TestARepeatingConnOutlastsAnElectionAndHidesNothingElse(t *testing.T) {
	const inDoubt, leaderless, notFreed = `{"error":{"code":"outcome_unknown"}}`, `{"error":{"code":"unavailable"}}`, `{"freed":false}`
	answers := []struct {
		status int
		body   string
	}{
		{504, inDoubt}, {503, leaderless}, {200, `{"ports":[{"hostPort":7000}]}`},
		{504, inDoubt}, {200, notFreed},
		{200, notFreed},
		{409, `{"error":{"code":"range_exhausted"}}`},
		{429, `{"error":{"code":"overloaded"}}`},
	}
	var answered atomic.Int32
	addr := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		answer := answers[answered.Add(1)-1]
		w.WriteHeader(answer.status)
		_, _ = io.WriteString(w, answer.body)
	})
	conn := Repeating(portdtest.Must(DialPortd(t.Context(), addr))(t), IsFromElection)
	defer conn.Close()

	portdtest.Equal(t, "the port", portdtest.Must(conn.Allocate(0, 1))(t), 7000)
	portdtest.NoError(t, conn.Free(Lease{ID: 1}))
	portdtest.Fails(t, conn.Free(Lease{ID: 2}), ErrNotHeld)
	portdtest.Fails(t, portdtest.ErrorOf(conn.Allocate(0, 3)), api.ErrRangeExhausted)
	portdtest.Fails(t, portdtest.ErrorOf(conn.Allocate(0, 4)), api.ErrOverloaded)
}
