package raftfsm_test

import (
	"bytes"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm"
)

// crowded returns a state whose trees all have several pages.
func crowded(t *testing.T) *raftfsm.FSM {
	t.Helper()
	fsm := new(raftfsm.FSM)
	for i := range 200 {
		name := fmt.Sprintf("id-%d-idle", i)
		fsm.Execute(wall,
			allocate(t, name),
			normalized(t, api.AllocateRequest{Node: name, ID: name, Ports: []api.Port{}}),
			raftfsm.Txn{put("set", name, "", 0)})
	}
	return fsm
}

// Each view is read beside the applies that follow it, and again after all of them.
func TestViewsNeverChange(t *testing.T) {
	forSeeds(t, 3, func(t *testing.T, w *workload) {
		fsm := crowded(t)
		views := map[*raftfsm.View][]byte{}
		var readers sync.WaitGroup
		defer readers.Wait()
		for entry := range slices.Chunk(w.commands(600), 10) {
			results := after(fsm, w.duration(), entry...)
			view := fsm.View()
			want := save(t, view)
			views[view] = want
			readers.Go(func() {
				var got bytes.Buffer
				if err := view.Save(&got); err != nil || !bytes.Equal(got.Bytes(), want) {
					t.Errorf("a view changed while it was read (error: %v)", err)
				}
				// These read what apply shares. They are here for the race detector.
				view.Usage()
				allLeases(view.Later(time.Second))
				for node := range view.Nodes("n") {
					view.Port(node.Name, 64)
					fsm.Advisor().Offer(raftfsm.Demand{Ports: []api.Port{pick(0)}, Count: 1})
				}
				for i, result := range results {
					observe(entry[i], result)
				}
				if err := fsm.Audit(); err != nil {
					t.Error(err)
				}
			})
		}
		for view, want := range views {
			same(t, "an old view", string(save(t, view)), string(want))
		}
	})
}

type memorySink struct {
	raft.SnapshotSink
	saved  bytes.Buffer
	full   bool
	ending string
}

func (s *memorySink) Write(data []byte) (int, error) {
	if s.full {
		return 0, bytes.ErrTooLarge
	}
	return s.saved.Write(data)
}

func (s *memorySink) Close() error  { s.ending += "closed"; return nil }
func (s *memorySink) Cancel() error { s.ending += "cancelled"; return nil }

func TestSnapshotHoldsTheStateOfItsMoment(t *testing.T) {
	fsm := crowded(t)
	snapshot, err := fsm.Snapshot()
	must(t, err)
	defer snapshot.Release()
	fsm.Execute(wall, newWorkload(*firstSeed).commands(200)...)

	var sink memorySink
	must(t, snapshot.Persist(&sink))
	same(t, "snapshot", sink.saved.String(), string(save(t, crowded(t).View())))
	same(t, "the sink", sink.ending, "closed")
}

func TestSnapshotThatCannotBeWrittenIsCancelled(t *testing.T) {
	snapshot, err := new(raftfsm.FSM).Snapshot()
	must(t, err)
	sink := memorySink{full: true}
	if err := snapshot.Persist(&sink); err == nil || sink.ending != "cancelled" {
		t.Errorf("Persist = %v and left the sink %q; want an error, and cancelled", err, sink.ending)
	}
}
