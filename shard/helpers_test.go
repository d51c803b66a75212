package shard_test

import (
	"bytes"
	"errors"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm"
	"github.com/portd/portd/shard"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, what string, err error, allowed ...error) {
	t.Helper()
	for _, want := range allowed {
		if errors.Is(err, want) {
			return
		}
	}
	t.Errorf("%s: got %v, want one of %q", what, err, allowed)
}

// eventually waits for a condition. Its limit only turns a hang into a message.
func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	limit, poll := time.After(time.Minute), time.Tick(2*time.Millisecond)
	for !holds() {
		select {
		case <-poll:
		case <-limit:
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// create makes the files of a replica whose default range is 7000-8000.
func create(t *testing.T, voters ...raft.ServerID) string {
	t.Helper()
	var state raftfsm.FSM
	state.Execute(time.Now(), raftfsm.SetRanges{Version: 1, Ranges: map[string]api.PortList{"default": {{First: 7000, Last: 8000}}}})
	dir := filepath.Join(t.TempDir(), "shard")
	must(t, shard.Create(dir, &state, voters...))
	return dir
}

// replica is a shard that closes with its test, unless it is stopped sooner.
type replica struct {
	*shard.Shard
	t         *testing.T
	dir       string
	transport *raft.InmemTransport
	stop      func()
}

func open(t *testing.T, id raft.ServerID, config shard.Config) (*replica, error) {
	t.Helper()
	return openOver(t, id, config, directly)
}

// network stands between a replica and its transport.
type network func(*raft.InmemTransport) shard.Transport

func directly(transport *raft.InmemTransport) shard.Transport { return transport }

func openOver(t *testing.T, id raft.ServerID, config shard.Config, over network) (*replica, error) {
	t.Helper()
	_, transport := raft.NewInmemTransport(raft.ServerAddress(id))
	config.Transport = over(transport)
	s, err := shard.Open(config)
	if err != nil {
		return nil, err
	}
	r := &replica{Shard: s, t: t, dir: config.Dir, transport: transport, stop: sync.OnceFunc(func() { must(t, s.Close()) })}
	t.Cleanup(r.stop)
	return r, nil
}

const solo raft.ServerID = "solo"

// lead starts a group of one, new unless config has a Dir, and waits until it serves.
func lead(t *testing.T, config shard.Config) *replica {
	t.Helper()
	if config.Dir == "" {
		config.Dir = create(t, solo)
	}
	r, err := open(t, solo, config)
	must(t, err)
	eventually(t, "the replica leads", r.Leading)
	return r
}

func allocate(id string) *raftfsm.Allocate {
	return &raftfsm.Allocate{Node: "n1", ID: id, Ports: []api.Port{{PortPolicy: api.Dynamic, Protocol: api.TCP, Range: api.DefaultRange}}}
}

func free(id string) *raftfsm.Free { return &raftfsm.Free{Node: "n1", ID: id} }

// commit proposes commands that must all take effect.
func (r *replica) commit(commands ...raftfsm.Command) {
	r.t.Helper()
	results, err := r.Propose(r.t.Context(), commands...)
	must(r.t, err)
	for i, result := range results {
		if !result.Changed {
			r.t.Fatalf("%+v did nothing: %v", commands[i], result.Err())
		}
	}
}

func (r *replica) read() *raftfsm.View {
	r.t.Helper()
	view, err := r.Read(r.t.Context())
	must(r.t, err)
	return view
}

// sameState is for views from Local: a read adds the time since the last entry to the clock.
func sameState(t *testing.T, a, b *raftfsm.View) bool {
	t.Helper()
	var savedA, savedB bytes.Buffer
	must(t, errors.Join(a.Save(&savedA), b.Save(&savedB)))
	return bytes.Equal(savedA.Bytes(), savedB.Bytes())
}
