package access

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

// stall is how long a test keeps a member stopped.
const stall = 2 * time.Second

func allocation(id string) string { return `{"node":"n1","id":"` + id + `","ports":[{}]}` }

// freeze returns once the member has stopped answering.
func freeze(t *testing.T, m *portdtest.Member) {
	t.Helper()
	m.Signal(syscall.SIGSTOP)
	var status syscall.WaitStatus
	must(syscall.Wait4(m.Pid(), &status, syscall.WUNTRACED, nil))(t)
}

func TestAMemberThatStoodStillDropsTheWritesOfClientsThatLeft(t *testing.T) {
	withAndWithoutTLS(t, func(t *testing.T, m target) {
		ctx := t.Context()
		must(m.api.Allocate(ctx, api.AllocateRequest{Node: "n1", ID: "kept", Ports: []api.Port{{}}}))(t)
		late := []string{
			requestText("POST", "/v1/allocate", allocation("late")),
			requestText("POST", "/v1/allocate", `{"node":"n1","id":"waiter","ports":[{}],"wait":"1m"}`),
			requestText("POST", "/v1/free", `{"node":"n1","id":"kept"}`),
			requestText("POST", "/v1/claim", `{"sets":["lobby"]}`),
			requestText("DELETE", "/v1/ranges/services", ""),
			// Its goodbye is behind more than the member reads at once.
			strings.Repeat(requestText("POST", "/v1/allocate", allocation("pipelined")), 200),
		}
		var leavers []wire
		for range late {
			leavers = append(leavers, m.dial(t).accepted())
		}
		patient, closer := m.dial(t).accepted(), m.dial(t).accepted()

		freeze(t, m.Member)
		for i, request := range late {
			leavers[i].write(request).stopSending()
			if m.tls == nil { // in the backlog, where a TLS client gets no further than its greeting
				leavers = append(leavers, m.dial(t).write(request).stopSending())
			}
		}
		portdtest.NoError(t, closer.send("POST", "/v1/allocate", allocation("closed")).Close())
		patient.send("POST", "/v1/allocate", allocation("patient"))
		time.Sleep(stall)
		m.Signal(syscall.SIGCONT)

		portdtest.NoError(t, patient.answer().Err())
		for i, leaver := range leavers {
			if i%len(late) == len(late)-1 {
				_, _ = leaver.in.Discard(1 << 20) // until it is reset, as it has unread input
			} else {
				portdtest.Fails(t, leaver.answer().Err(), api.ErrUnavailable, "closed the connection")
			}
		}
		var ids []string
		for lease, err := range m.api.Leases(ctx, api.LeaseFilter{}) {
			ids = append(ids, must(lease, err)(t).ID)
		}
		portdtest.Equal(t, "the leases", ids, []string{"kept", "patient"})
		must(m.api.Range(ctx, "services"))(t)

		portdtest.NoError(t, patient.send("POST", "/v1/allocate", allocation("again")).answer().Err())
		portdtest.Eventually(t, func() error { // later, to close one's sending side is no goodbye
			return m.dial(t).send("POST", "/v1/allocate", allocation("half-closed")).stopSending().answer().Err()
		})
	})
}

func TestAWriteThatWaitsForALeaderEndsWhenItsClientLeaves(t *testing.T) {
	t.Parallel()
	c := portdtest.ServeCluster(t, 3, "--shards", "1")
	c[1].Kill()
	c[2].Kill()
	portdtest.Eventually(t, func() error {
		if _, err := c[0].Free("n1", "none"); !errors.Is(err, api.ErrUnavailable) {
			return fmt.Errorf("the member still knows a leader: %w", err)
		}
		return nil
	})
	leaver := dial(t, c[0]).send("POST", "/v1/allocate", allocation("late"))
	dial(t, c[0]).accepted()
	portdtest.Fails(t, leaver.stopSending().answer().Err(), api.ErrUnavailable, "closed the connection")
}

func TestAllocateSaysThatItFreedOnlyWhatItDid(t *testing.T) {
	t.Parallel()
	for freed, want := range map[bool]string{true: "has been freed", false: "may exist, or appear later"} {
		member := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/v1/free" {
				panic(http.ErrAbortHandler)
			}
			_ = json.NewEncoder(w).Encode(api.FreeResponse{Freed: freed})
		}))
		defer member.Close()
		exit := portdtest.Run(t, "allocate", "--node", "n1", "--addr", member.URL)
		portdtest.Contains(t, exit.Stderr, "the lease cli-", want)
		portdtest.Equal(t, "it speaks of a free", strings.Contains(exit.Stderr, "freed"), freed)
	}
}
