package eventlog

import (
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
	"github.com/portd/portd/raftfsm/event"
)

const roomy = 1 << 30

func forSeeds(t *testing.T, seeds uint64, property func(*testing.T, *source)) {
	t.Parallel()
	for seed := range seeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { property(t, newSource(t, seed, 400)) })
	}
}

func TestSearchesFindWhatAListWould(t *testing.T) {
	forSeeds(t, 2, func(t *testing.T, s *source) {
		r := s.open(t, newStore(t, roomy), "a", 0).apply(0, len(s.batches)-20)
		defer r.Close()
		r.Sync()
		r.apply(len(s.batches)-20, len(s.batches))
		for range 40 {
			search := Search{Filter: s.filter(), After: s.Uint64N(uint64(len(s.events)) / 2), Through: uint64(len(s.events) - s.IntN(30))}
			want, what := s.matches(search), fmt.Sprintf("%+v", search)
			portdtest.Equal(t, what, portdtest.Must(r.scan(search))(t), want)

			var newest []uint64
			portdtest.Must(r.ScanBack(t.Context(), search, func(number uint64, _ event.Raw) bool {
				newest = slices.Insert(newest, 0, number)
				return len(newest) < 50
			}))(t)
			portdtest.Equal(t, "the newest of "+what, newest, want[max(len(want)-50, 0):])
		}
	})
}

func TestASearchReadsOnlyTheBlocksThatMayMatch(t *testing.T) {
	t.Parallel()
	s := newSource(t, 1, 400)
	r := s.open(t, newStore(t, roomy), "a", 0).apply(0, len(s.batches))
	r.Close()
	for _, filter := range []api.EventFilter{{Claim: "none"}, {Node: "n1", ID: "none"}, {Labels: api.Labels{"game": "none"}}, {Since: began.Add(time.Hour)}} {
		reader, read := reader{log: r.Log, Search: Search{Filter: filter}, needs: needsOf(&filter)}, 0
		for _, b := range r.index.blocks {
			if portdtest.Must(reader.eventsOf(b))(t) != "" {
				read++
			}
		}
		reader.close()
		if read > len(r.index.blocks)/5 {
			t.Errorf("%+v read %d of %d blocks", filter, read, len(r.index.blocks))
		}
	}
}

// A power cut may tear or lose all that was written after the last snapshot, and the replay writes it again.
func TestPowerCutsLoseAndRepeatNothing(t *testing.T) {
	forSeeds(t, 3, func(t *testing.T, s *source) {
		store, snapshot := newStore(t, roomy), 0
		for applied := 0; applied < len(s.batches); {
			applied = min(applied+s.IntN(90), len(s.batches))
			next := snapshot + s.IntN(applied-snapshot+1)
			r := s.open(t, store, "a", snapshot).apply(snapshot, next)
			r.Sync()
			synced := map[string]int{}
			for _, path := range r.segmentPaths() {
				synced[path] = len(portdtest.Must(os.ReadFile(path))(t))
			}
			snapshot = next
			r.apply(snapshot, applied).hasAllAfter(0)
			r.writeSealed()
			r.crash()
			for _, path := range r.segmentPaths() {
				if data := portdtest.Must(os.ReadFile(path))(t); len(data) > synced[path] {
					torn := data[synced[path]+s.IntN(len(data)-synced[path]):]
					clear(torn[:min(len(torn), 40)])
					portdtest.NoError(t, os.WriteFile(path, data[:len(data)-s.IntN(2)*len(torn)], 0o600))
				}
			}
		}
	})
}

func TestGapsAreCopiedFromAnotherReplica(t *testing.T) {
	forSeeds(t, 3, func(t *testing.T, s *source) {
		end := len(s.batches)
		whole := s.open(t, newStore(t, roomy), "whole", 0).apply(0, end)
		defer whole.Close()
		store := newStore(t, roomy)
		r := s.open(t, store, "gapped", 50+s.IntN(20))
		r.Restore(s.position(100))
		r.apply(100, 150+s.IntN(50)).Restore(s.position(300))
		r.apply(300, end).hasAllAfter(s.position(300).Count)
		portdtest.Equal(t, "it is mending", r.Mending(), true)

		r.copyFrom(whole)
		r.hasAllAfter(0)
		portdtest.Equal(t, "it is mending", r.Mending(), false)
		r.Close()
		r = s.open(t, store, "gapped", end)
		defer r.Close()
		r.hasAllAfter(0)
	})
}

func TestDamageIsAGapAndNeverAWrongAnswer(t *testing.T) {
	forSeeds(t, 3, func(t *testing.T, s *source) {
		end, all := len(s.batches), Search{Through: uint64(len(s.events))}
		whole := s.open(t, newStore(t, roomy), "whole", 0).apply(0, end)
		defer whole.Close()
		for _, damage := range []string{"a flipped bit", "a cut", "a deletion"} {
			r := s.open(t, newStore(t, roomy), "a", 0).apply(0, end)
			r.Close()
			path := r.segmentPaths()[1]
			data := portdtest.Must(os.ReadFile(path))(t)
			at := s.IntN(len(data))
			switch damage {
			case "a flipped bit":
				data[at] ^= 1 << s.IntN(8)
				portdtest.NoError(t, os.WriteFile(path, data, 0o600))
			case "a cut":
				portdtest.NoError(t, os.Truncate(path, int64(at)))
			default:
				portdtest.NoError(t, os.Remove(path))
			}

			r = s.open(t, r.store, "a", end)
			portdtest.Fails(t, portdtest.ErrorOf(r.scan(all)), ErrMissing)
			start, _ := r.Start()
			portdtest.Equal(t, "after "+damage+", it starts later and is mending", start.Count > 0 && start.Time > began.UnixMilli() && r.Mending(), true)
			r.hasAllAfter(start.Count)
			r.copyFrom(whole)
			r.hasAllAfter(0)
			r.Close()
			r = s.open(t, r.store, "a", end)
			r.hasAllAfter(0)
			r.Close()
		}
	})
}

func TestLogsShareTheSizeAndDropTheOldest(t *testing.T) {
	t.Parallel()
	const size = 32 << 10
	s, store := newSource(t, 1, 800), newStore(t, size)
	quiet, busy := s.open(t, store, "quiet", 0).apply(0, 30), s.open(t, store, "busy", 0)
	defer quiet.Close()
	quiet.Sync()
	for batch := range s.batches {
		busy.apply(batch, batch+1).writeSealed()
		if batch%20 == 0 && quiet.bytesOnDisk()+busy.bytesOnDisk() > size {
			t.Fatalf("the logs have %d and %d bytes", quiet.bytesOnDisk(), busy.bytesOnDisk())
		}
	}
	portdtest.Equal(t, "most of the size is used", busy.bytesOnDisk() > size*3/4, true)
	quiet.hasAllAfter(s.position(30).Count)
	busy.Close()

	start, _ := busy.Start()
	busy = s.open(t, store, "busy", len(s.batches))
	defer busy.Close()
	busy.hasAllAfter(start.Count)
	portdtest.Equal(t, "it takes what it dropped for a gap", busy.Mending(), false)
	portdtest.Fails(t, portdtest.ErrorOf(busy.scan(Search{After: start.Count - 1, Through: start.Count})), ErrMissing)
}

func TestEventsGoWithTheirAgeAndNoSooner(t *testing.T) {
	t.Parallel()
	s, store := newSource(t, 1, 400), newStore(t, roomy)
	store.config.Age, store.segmentSpan = time.Second, 20*time.Millisecond
	r := s.open(t, store, "a", 0).apply(0, len(s.batches))
	defer r.Close()
	store.sweep(began.Add(1200 * time.Millisecond))
	start, _ := r.Start()
	if age := start.Time - began.UnixMilli(); age >= 200 || age < 150 {
		t.Errorf("the events of the first %d ms were dropped, and not those of nearly 200 ms", age)
	}
	r.hasAllAfter(start.Count)

	store.sweep(began.Add(1400 * time.Millisecond))
	r.hasAllAfter(uint64(len(s.events)))
	portdtest.Equal(t, "the bytes that are left", r.bytesOnDisk(), 0)
}

func TestFailedWritesLeaveAGapThatIsSought(t *testing.T) {
	t.Parallel()
	s, store := newSource(t, 1, 400), newStore(t, roomy)
	r := s.open(t, store, "a", 0)
	defer r.Close()
	portdtest.NoError(t, os.WriteFile(r.dir, nil, 0o600)) // a file in the place of its directory
	r.apply(0, 200).Sync()
	r.hasAllAfter(s.position(200).Count)
	portdtest.Equal(t, "failing, mending", []bool{r.failing.Load(), r.Mending()}, []bool{true, true})

	portdtest.NoError(t, os.Remove(r.dir))
	r.apply(200, len(s.batches)).Sync()
	r.hasAllAfter(s.position(200).Count)
	portdtest.Equal(t, "failing, mending", []bool{r.failing.Load(), r.Mending()}, []bool{false, true})
}

func TestAFailureShowsUntilItsOwnLogCanBeWritten(t *testing.T) {
	t.Parallel()
	s, store := newSource(t, 1, 400), newStore(t, roomy)
	broken, sound := s.open(t, store, "a", 0), s.open(t, store, "b", 0)
	defer broken.Close()
	defer sound.Close()
	registry := prometheus.NewRegistry()
	registry.MustRegister(store)
	gauge := func() float64 {
		families := portdtest.Must(registry.Gather())(t)
		return families[len(families)-1].Metric[0].Gauge.GetValue() // they are sorted by name
	}
	portdtest.NoError(t, os.WriteFile(broken.dir, nil, 0o600))
	broken.apply(0, 200).Sync()
	sound.apply(0, 200).Sync()
	store.sweep(began)
	portdtest.Equal(t, "portd_history_ok", gauge(), 0)

	portdtest.NoError(t, os.Remove(broken.dir))
	store.sweep(began)
	portdtest.Equal(t, "portd_history_ok", gauge(), 1)
	portdtest.Equal(t, "the bytes that the check has left", broken.bytesOnDisk(), 0)
}

func TestAHungDiskCostsEventsAndDoesNotStopApply(t *testing.T) {
	t.Parallel()
	s, store := newSource(t, 1, 400), newStore(t, roomy)
	store.blockBytes = 1
	r := s.open(t, store, "a", 0)
	defer r.Close()
	store.mu.Lock()
	r.apply(0, 200)
	store.mu.Unlock()
	store.writerWait = portdtest.Patience // the disk works again, however slowly
	r.Sync()
	r.apply(200, len(s.batches)).Sync()
	r.hasAllAfter(s.position(200).Count)
	kept := Search{Through: s.position(maxUnwritten).Count}
	portdtest.Equal(t, "the events that waited for the disk", portdtest.Must(r.scan(kept))(t), s.matches(kept))
}
