package e2e

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/cespare/xxhash/v2"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

const defaultShards = 4

// dynamic asks for one TCP port of the default range.
var dynamic = api.Port{}

func must[A any](answer A, err error) func(testing.TB) A { return portdtest.Must(answer, err) }

// serve makes the test parallel, and gives it a cluster of its own.
func serve(t *testing.T, flags ...string) *portdtest.Member {
	t.Helper()
	t.Parallel()
	return portdtest.Serve(t, flags...)
}

// nodeOn names a node that the contract's hash puts on the given shard.
func nodeOn(shard int) string {
	for i := 0; ; i++ {
		if node := fmt.Sprintf("node-%d", i); xxhash.Sum64String(node)%defaultShards == uint64(shard) {
			return node
		}
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from %q", part, text)
		}
	}
}

// errorOf drops the answer of a call that is meant to fail.
func errorOf[A any](_ A, err error) error { return err }

// refused checks that err equals want, and that its message contains want's.
func refused(t *testing.T, err error, want api.Error) {
	t.Helper()
	got, ok := errors.AsType[*api.Error](err)
	if !ok || got == nil {
		t.Errorf("got the error %v, want %s", err, want.Code)
		return
	}
	if got.Message == "" {
		t.Errorf("%s has no message", got.Code)
	}
	contains(t, got.Message, want.Message)
	want.Message = got.Message
	equal(t, "the error", *got, want)
}

func invalid(field string) api.Error { return api.Error{Code: api.ErrInvalid, Field: field} }

func exhausted(field string, reason api.Reason) api.Error {
	return api.Error{Code: api.ErrRangeExhausted, Field: field, Reason: reason}
}

func heldBy(holder string) api.Error {
	return api.Error{Code: api.ErrPortConflict, Field: "ports[0].hostPort", Holder: holder}
}

// answers checks that a request succeeds with exactly the given JSON.
func answers(t *testing.T, m *portdtest.Member, method, path, body, want string) {
	t.Helper()
	response := must(m.Send(method, path, body))(t)
	if err := response.Err(); err != nil {
		t.Fatalf("%s %s: %v", method, path, err)
	}
	equal(t, method+" "+path, strings.TrimSpace(response.Body), want)
}

// hostPorts allocates, and returns the number of each entry.
func hostPorts(t *testing.T, m *portdtest.Member, node, id string, ports ...api.Port) (numbers []int) {
	t.Helper()
	for _, port := range must(m.Allocate(node, id, ports...))(t).Ports {
		numbers = append(numbers, port.HostPort)
	}
	return numbers
}

// heldPorts returns the numbers up to 25 that the lookup shows as held on n1.
func heldPorts(t *testing.T, m *portdtest.Member) (held []int) {
	t.Helper()
	for port := 1; port <= 25; port++ {
		if must(m.PortStatus("n1", port))(t).State == api.PortHeld {
			held = append(held, port)
		}
	}
	return held
}

// keysOf spells each lease as "NODE ID".
func keysOf(leases []api.Lease) (keys []string) {
	for _, lease := range leases {
		keys = append(keys, lease.Node+" "+lease.ID)
	}
	return keys
}

func allocateOp(node, id string, ports ...api.Port) api.BatchOp {
	return api.BatchOp{Allocate: &api.AllocateRequest{Node: node, ID: id, Ports: append([]api.Port{}, ports...)}}
}

func freeOp(node, id string) api.BatchOp {
	return api.BatchOp{Free: &api.FreeRequest{Node: node, ID: id}}
}
