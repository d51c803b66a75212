package raftfsm_test

import (
	"bytes"
	"flag"
	"fmt"
	"io"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/raft"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
	"github.com/portd/portd/raftfsm"
)

var firstSeed = flag.Uint64("seed", 1, "the first seed of the property tests")

var wall = time.Date(2026, time.January, 2, 3, 4, 5, 0, time.UTC)

// forSeeds runs a property as one subtest a seed, so that a failure names its seed. Odd seeds have teams.
func forSeeds(t *testing.T, seeds uint64, property func(*testing.T, *workload)) {
	t.Helper()
	if portdtest.RaceEnabled() { // which makes them ten times as slow
		seeds = (seeds + 2) / 3
	}
	for seed := *firstSeed; seed < *firstSeed+seeds; seed++ {
		t.Run(fmt.Sprintf("seed=%d", seed), func(t *testing.T) {
			t.Parallel()
			w := newWorkload(seed)
			w.hasTeams = seed%2 == 1
			property(t, w)
		})
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if reflect.DeepEqual(got, want) { // much quicker than a diff
		return
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

func save(t testing.TB, view *raftfsm.View) []byte {
	t.Helper()
	var saved bytes.Buffer
	must(t, view.Save(&saved))
	return saved.Bytes()
}

func restore(fsm *raftfsm.FSM, saved []byte) error {
	return fsm.Restore(io.NopCloser(bytes.NewReader(saved)))
}

func allLeases(view *raftfsm.View) []api.Lease {
	return slices.Collect(view.Leases(api.LeaseFilter{}, "", ""))
}

func encode(commands ...raftfsm.Command) []byte {
	var encoded []byte
	for _, command := range commands {
		encoded = raftfsm.AppendCommand(encoded, command)
	}
	return encoded
}

// after applies one entry, which moves the clock.
func after(fsm *raftfsm.FSM, elapsed time.Duration, commands ...raftfsm.Command) []raftfsm.Result {
	return fsm.Apply(&raft.Log{Data: raftfsm.NewEntry(raftfsm.LatestRules, wall, elapsed, encode(commands...))}).([]raftfsm.Result)
}

// restarted returns a replica that has only a snapshot of fsm.
func restarted(t testing.TB, fsm *raftfsm.FSM) *raftfsm.FSM {
	t.Helper()
	replica := new(raftfsm.FSM)
	must(t, restore(replica, save(t, fsm.View())))
	return replica
}

func codeOf(result raftfsm.Result) api.Code {
	if err := result.Err(); err != nil {
		return api.AsError(err).Code
	}
	return ""
}

func putNode(t testing.TB, node api.Node) *raftfsm.PutNode {
	t.Helper()
	must(t, node.Normalize())
	return &raftfsm.PutNode{Node: node}
}

func report(t testing.TB, request api.SyncRequest) *raftfsm.Sync {
	t.Helper()
	request.Leases = append([]api.Lease{}, request.Leases...)
	must(t, request.Normalize())
	return (*raftfsm.Sync)(&request)
}

// place returns the command for a placement's lease. Its picks may have numbers.
func place(node, name string, ports ...api.Port) *raftfsm.Place {
	return &raftfsm.Place{Lease: raftfsm.Allocate{Node: node, ID: api.PlacementPrefix + name, Ports: ports}}
}

func withTTL(ttl time.Duration, command *raftfsm.Allocate) *raftfsm.Allocate {
	command.TTL = api.Duration(ttl)
	return command
}

func normalized(t testing.TB, request api.AllocateRequest) *raftfsm.Allocate {
	t.Helper()
	must(t, request.Normalize())
	return (*raftfsm.Allocate)(&request)
}

// allocate returns the command for a lease on the node n1.
func allocate(t testing.TB, id string, ports ...api.Port) *raftfsm.Allocate {
	t.Helper()
	return normalized(t, api.AllocateRequest{Node: "n1", ID: id, Ports: append([]api.Port{}, ports...)})
}

func put(kind, name, value string, version uint64) raftfsm.Write {
	return raftfsm.Write{Record: raftfsm.Record{Kind: kind, Name: name, Value: value, Version: version}}
}

func remove(kind, name string, version uint64) raftfsm.Write {
	return raftfsm.Write{Record: put(kind, name, "", version).Record, Delete: true}
}
