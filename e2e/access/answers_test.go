package access

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/client"
	"github.com/portd/portd/internal/portdtest"
)

// allocateLabelled grants leases of 4 KiB, a hundred on each node, and returns their ids in order.
func allocateLabelled(t *testing.T, m *portdtest.Member, nodes int) (ids []string) {
	t.Helper()
	labels := api.Labels{}
	for i := range api.MaxLabels {
		labels[fmt.Sprint("key", i)] = strings.Repeat("v", 120)
	}
	for node := range nodes {
		var ops []api.BatchOp
		for range 100 {
			id := fmt.Sprintf("%05d", len(ids))
			ids = append(ids, id)
			ops = append(ops, api.BatchOp{Allocate: &api.AllocateRequest{Node: fmt.Sprintf("n%02d", node), ID: id, Ports: []api.Port{{}}, Labels: labels}})
		}
		must(m.Batch(ops...))(t)
	}
	return ids
}

// Not parallel: it takes all the cores that it can get.
func TestClientsThatNeverReadHoldBoundedMemoryAndKeepNobodyOut(t *testing.T) {
	m := portdtest.Serve(t)
	c := must(client.New(client.Config{Addrs: []string{m.Addr}, RetryFor: portdtest.Patience}))(t)
	want := allocateLabelled(t, m, 20)
	version := must(m.LeasePage("limit=1"))(t).Version
	var idlers []wire
	for range 20 {
		for _, path := range []string{"/v1/leases?limit=10000", "/v1/leases?limit=10000&wait=5m&after=" + version, "/v1/cluster/snapshot"} {
			idlers = append(idlers, dial(t, m).send("GET", path, ""))
		}
	}
	want = append(want, must(c.Allocate(t.Context(), api.AllocateRequest{Node: "n99", ID: "wakes-the-watches", Ports: []api.Port{{}}}))(t).ID)
	for _, idler := range idlers {
		// It fails if the member has dropped the answer already.
		if start, err := idler.in.Peek(len("HTTP/1.1 200")); err == nil && !strings.HasSuffix(string(start), "200") {
			refusal := idler.answer()
			portdtest.Equal(t, "the status", refusal.Status, http.StatusTooManyRequests)
			portdtest.Equal(t, "Retry-After", refusal.Header.Get("Retry-After"), "1")
		}
	}

	portdtest.Eventually(t, func() error {
		must(m.Send("GET", "/debug/pprof/heap?gc=1", ""))(t)
		metrics := must(m.Metrics())(t)
		if held, heap := metrics["portd_answer_bytes"], metrics["go_memstats_heap_alloc_bytes"]; held == 0 || held > 80<<20 || heap > 200<<20 {
			t.Fatalf("answers hold %.0f bytes, and the heap has %.0f", held, heap)
		}
		return must(m.Send("GET", "/v1/cluster/snapshot", ""))(t).Err()
	})
	var got []string
	for lease, err := range c.Leases(t.Context(), api.LeaseFilter{}) {
		got = append(got, must(lease, err)(t).ID)
	}
	portdtest.Equal(t, "the leases", got, want)

	for _, idler := range idlers {
		_ = idler.Close()
	}
	portdtest.Eventually(t, func() error {
		if held := must(m.Metrics())(t)["portd_answer_bytes"]; held > 0 {
			return fmt.Errorf("answers hold %.0f bytes", held)
		}
		return nil
	})
}

func TestCommandsFollowShortPages(t *testing.T) {
	t.Parallel()
	m := portdtest.Serve(t, "--shards", "32") // which leaves each a small share of a page
	want := allocateLabelled(t, m, 2)
	first := must(m.LeasePage(""))(t)
	portdtest.Equal(t, "the first page is short", len(first.Items) < len(want) && first.Next != "", true)

	last := want[len(want)-1]
	// A completion offers what it could read in two seconds, which on a busy machine is not always all.
	portdtest.Eventually(t, func() error {
		if offered := portdtest.Run(t, "__complete", "free", "--addr", m.Addr, "--id", last[:3]).Stdout; !strings.Contains(offered, last) {
			return fmt.Errorf("%s is not among %q", last, offered)
		}
		return nil
	})
	for _, program := range []string{portdtest.Binary(t), portdtest.Released(t)} {
		var list api.List[api.Lease]
		exit := portdtest.Command{Program: program, Args: []string{"get", "leases", "--json", "--addr", m.Addr}}.Start(t).Wait()
		portdtest.NoError(t, json.Unmarshal([]byte(exit.Stdout), &list))
		portdtest.Equal(t, "the number of leases", len(list.Items), len(want))
	}
}

func TestALongReadStopsOnlyIfItsClientHasLeft(t *testing.T) {
	t.Parallel()
	leader := portdtest.Serve(t, "--name", "a", "--shards", "1", "--replicas", "1")
	m := portdtest.Serve(t, "--name", "b", "--join", leader.PeerAddr())
	leader.Freeze()
	listener := dial(t, m).send("GET", "/v1/cluster/snapshot", "").stopSending()
	// It would otherwise wait minutes for the leader, or for its turn.
	portdtest.NoError(t, dial(t, m).send("GET", "/v1/cluster/snapshot", "").Close())
	portdtest.Eventually(t, func() error {
		if stopped := must(m.Metrics())(t)[`portd_requests_total{code="unavailable",op="snapshot"}`]; stopped == 0 {
			return errors.New("no read has been stopped")
		}
		return nil
	})
	leader.Signal(syscall.SIGCONT)
	portdtest.NoError(t, listener.answer().Err())
}
