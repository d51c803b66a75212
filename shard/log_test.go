package shard

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/portd/portd/internal/portdtest"
)

// The journal and the bolt file together behave as one log, whenever a crash falls.
func TestLogAgainstAMap(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random, dir := rand.New(rand.NewPCG(seed, 0)), t.TempDir()
			open := func() *store { return portdtest.Must(openFiles(dir, hclog.NewNullLogger(), false))(t) }
			s, model, next := open(), map[uint64]string{}, uint64(1)
			defer func() { portdtest.NoError(t, s.Close()) }()
			remove := func(first, last uint64) {
				portdtest.NoError(t, s.DeleteRange(first, last))
				maps.DeleteFunc(model, func(index uint64, _ string) bool { return first <= index && index <= last })
			}

			for step := range 150 {
				switch choice := random.IntN(20); {
				case choice == 0:
					remove(0, random.Uint64N(next))
				case choice < 3: // a conflict
					first := next - random.Uint64N(min(next, 4))
					remove(first, next)
					next = first
				case choice < 6: // a crash
					portdtest.Must(s.copy.await())(t)
					portdtest.NoError(t, s.journal.Close())
					portdtest.NoError(t, s.BoltStore.Close())
					s = open()
				default:
					var logs []*raft.Log
					for range 1 + random.IntN(2) {
						model[next] = fmt.Sprint(step, strings.Repeat("x", 1<<random.IntN(20)))
						logs, next = append(logs, &raft.Log{Index: next, Term: next / 3, Data: []byte(model[next])}), next+1
					}
					portdtest.NoError(t, s.StoreLogs(logs))
				}
				wantLog(t, s, model, next)
			}
		})
	}
}

func wantLog(t *testing.T, s *store, model map[uint64]string, next uint64) {
	t.Helper()
	var first, last uint64
	if indexes := slices.Sorted(maps.Keys(model)); len(indexes) > 0 {
		first, last = indexes[0], indexes[len(indexes)-1]
	}
	portdtest.Equal(t, "the first index", portdtest.Must(s.FirstIndex())(t), first)
	portdtest.Equal(t, "the last index", portdtest.Must(s.LastIndex())(t), last)
	for index := next - min(next, 6); index < next+4; index++ {
		var log raft.Log
		err := s.GetLog(index, &log)
		if want, stored := model[index]; !stored {
			portdtest.Fails(t, err, raft.ErrLogNotFound)
		} else if err != nil || string(log.Data) != want || log.Term != index/3 {
			t.Fatalf("entry %d is %.20q of term %d, want %.20q: %v", index, log.Data, log.Term, want, err)
		}
	}
}

// It guards the one sync a commit: a bolt transaction would take two.
func TestAnAppendLeavesTheBoltFileAlone(t *testing.T) {
	s := portdtest.Must(openFiles(t.TempDir(), hclog.NewNullLogger(), false))(t)
	defer s.Close()
	before := s.Stats().TxStats.Write
	for index := range uint64(100) {
		portdtest.NoError(t, s.StoreLog(&raft.Log{Index: index + 1, Data: make([]byte, 2000)}))
	}
	portdtest.Equal(t, "bolt's writes", s.Stats().TxStats.Write, before)
}

// It guards the tail of the latency: a transaction of a whole journal takes as long as dozens of appends.
func TestAppendsGoOnWhileTheJournalIsCopied(t *testing.T) {
	s := portdtest.Must(openFiles(t.TempDir(), hclog.NewNullLogger(), false))(t)
	defer s.Close()
	model, next := map[uint64]string{}, uint64(1)
	add := func() {
		model[next] = fmt.Sprint(next, strings.Repeat("x", 2000))
		portdtest.NoError(t, s.StoreLog(&raft.Log{Index: next, Term: next / 3, Data: []byte(model[next])}))
		next++
		wantLog(t, s, model, next)
	}
	s.disk.bolt.mu.Lock() // as a slow transaction would
	for s.journal.Used() < (1+copyAt)/2 {
		add()
	}
	s.disk.bolt.mu.Unlock()
	portdtest.Equal(t, "whether most entries were copied", portdtest.Must(s.copy.await())(t) > len(model)*3/4, true)
	add()
	portdtest.Equal(t, "the share of the journal in use", s.journal.Used(), 0)
	portdtest.NoError(t, s.BoltStore.GetLog(next-2, new(raft.Log)))
}
