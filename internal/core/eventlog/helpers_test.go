package eventlog

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
	"github.com/portd/portd/raftfsm"
	"github.com/portd/portd/raftfsm/event"
)

// began is when the events of [newSource] begin. Each entry is a millisecond after the last.
var began = time.Now().Truncate(time.Second)

// source is the events of a real state machine, and the slow twin of a log: all of them in a list.
type source struct {
	*rand.Rand
	batches []event.Batch
	events  []event.Raw
}

func newSource(t testing.TB, seed uint64, entries int) *source {
	s := &source{Rand: rand.New(rand.NewPCG(seed, 0))}
	var fsm raftfsm.FSM
	fsm.Observe(raftfsm.Observer{Events: func(batch event.Batch) {
		batch.Data = append([]byte(nil), batch.Data...)
		s.batches = append(s.batches, batch)
		for raw := range event.Run(batch.Data).All() {
			s.events = append(s.events, raw)
		}
	}})
	fsm.Execute(began, raftfsm.SetRanges{Version: 1, Ranges: map[string]api.PortList{api.DefaultRange: {{First: 7000, Last: 7400}}}})
	for i := range entries {
		var commands []raftfsm.Command
		for range 1 + s.IntN(6) {
			commands = append(commands, s.command(t))
		}
		fsm.Execute(began.Add(time.Duration(i)*time.Millisecond), commands...)
	}
	return s
}

func (s *source) name(prefix string, among int) string { return fmt.Sprint(prefix, s.IntN(among)) }

func (s *source) command(t testing.TB) raftfsm.Command {
	node, id, labels := s.name("n", 20), s.name("id-", 8), api.Labels{"game": s.name("g", 40)}
	switch s.IntN(10) {
	case 0:
		server := &api.Server{Name: s.name("s", 50), Set: s.name("set", 9), Node: node, Labels: labels, Claim: &api.ServerClaim{ID: s.name("c", 99)},
			Ports: []api.Port{{HostPort: 7000 + s.IntN(400)}}}
		return raftfsm.Txn{{OnlyCheck: true, Blind: true, Announce: event.Announce(api.ActionChanged, "", server)}}
	case 1, 2, 3, 4:
		return &raftfsm.Free{Node: node, ID: id}
	default:
		request := api.AllocateRequest{Node: node, ID: id, Labels: labels, Ports: []api.Port{{Count: []int{1, 1, 1, 2, 16, 17}[s.IntN(6)]}}}
		portdtest.NoError(t, request.Normalize())
		return (*raftfsm.Allocate)(&request)
	}
}

// filter returns one with a few fields, all from one event, so that it matches something.
func (s *source) filter() (f api.EventFilter) {
	var e event.Event
	e.Read(s.events[s.IntN(len(s.events))])
	for range s.IntN(3) {
		switch s.IntN(9) {
		case 0:
			f.Node = e.Node
		case 1:
			f.ID, f.Claim = e.ID, e.Claim
		case 2:
			f.Name, f.Set = e.Name, e.Set
		case 3, 4:
			for _, span := range e.Ports {
				f.Port = span.Last
			}
		case 5:
			for name, value := range e.Labels() {
				f.Labels = api.Labels{name: value}
			}
		case 6:
			f.Kind, f.Action = e.Kind, e.Action
		case 7:
			f.Since = time.UnixMilli(e.Time)
		default:
			f.Until = time.UnixMilli(e.Time)
		}
	}
	return f
}

// matches returns the numbers of the events that a search should find.
func (s *source) matches(search Search) (numbers []uint64) {
	var e event.Event
	for i, raw := range s.events[search.After:search.Through] {
		if e.Read(raw); e.Matches(&search.Filter) {
			numbers = append(numbers, search.After+uint64(i)+1)
		}
	}
	return numbers
}

// position returns that before a batch, or for len(s.batches) after the last.
func (s *source) position(batch int) event.Position {
	if batch == 0 {
		return event.Position{}
	}
	return s.batches[batch-1].After
}

// replica is a log in a store of its own, whose blocks have some 30 events.
type replica struct {
	*Log
	t      testing.TB
	source *source
}

func newStore(t testing.TB, size int64) *Store {
	store := NewStore(Config{Age: time.Hour, Size: size, Dir: t.TempDir(), Log: slog.New(slog.DiscardHandler)})
	store.blockBytes, store.segmentBytes = 2<<10, min(store.segmentBytes, 16<<10)
	return store
}

// open starts a log as a replica does whose snapshot is before a batch.
func (s *source) open(t testing.TB, store *Store, name string, snapshot int) replica {
	r := replica{store.Open(name, filepath.Join(store.config.Dir, name)), t, s}
	r.Restore(s.position(snapshot))
	return r
}

func (r replica) apply(from, to int) replica {
	for _, batch := range r.source.batches[from:to] {
		r.Append(batch)
	}
	return r
}

// crash stops the log without writing what is in memory.
func (r replica) crash() {
	close(r.closing)
	r.workers.Wait()
	r.store.forget(r.Log)
}

func (r replica) scan(search Search) (numbers []uint64, err error) {
	_, err = r.Scan(r.t.Context(), search, func(number uint64, raw event.Raw, _ *event.Event) bool {
		if raw != r.source.events[number-1] {
			r.t.Errorf("event %d is %q, and was %q", number, raw, r.source.events[number-1])
		}
		numbers = append(numbers, number)
		return true
	})
	return numbers, err
}

// hasAllAfter checks that the log starts after an event, and has each from there.
func (r replica) hasAllAfter(count uint64) {
	r.t.Helper()
	start, _ := r.Start()
	portdtest.Equal(r.t, "the start", start.Count, count)
	search := Search{After: count, Through: r.Head().Count}
	found, err := r.scan(search)
	portdtest.NoError(r.t, err)
	portdtest.Equal(r.t, "the number of events", len(found), int(search.Through-count))
}

// copyFrom does what package history does through the network.
func (r replica) copyFrom(other replica) {
	gaps, round := r.Gaps()
	for _, gap := range gaps {
		for after := gap.After; after < gap.Through.Count; {
			copied := portdtest.Must(other.Export(after, gap.Through.Count, r.CopyBytes()))(r.t)
			if copied.Reached <= after {
				break
			}
			portdtest.NoError(r.t, r.Import(copied))
			after = copied.Reached
		}
	}
	r.Settle(round)
}

func (r replica) segmentPaths() []string {
	return portdtest.Must(filepath.Glob(filepath.Join(r.dir, "*"+segmentSuffix)))(r.t)
}

func (r replica) bytesOnDisk() (bytes int64) {
	for _, path := range r.segmentPaths() {
		bytes += portdtest.Must(os.Stat(path))(r.t).Size()
	}
	return bytes
}
