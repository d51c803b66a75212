package scheduler

import (
	"log/slog"
	"testing"
	"time"

	"github.com/portd/portd/internal/portdtest"
)

func TestRoundsStopWaitingForAShardThatKeepsFailing(t *testing.T) {
	p := newPlanner(New(newTestCluster(t).near.cluster, nil, slog.New(slog.DiscardHandler)), 1)
	waitsAfter := func(up time.Duration) bool {
		w := new(worker)
		p.addWorker(w, listing{})
		w.upSince, p.graceEnds = time.Now().Add(-up), time.Time{}
		p.removeWorker(w, true)
		return !p.graceEnds.IsZero()
	}
	portdtest.Equal(t, "whether rounds wait", []bool{waitsAfter(0), waitsAfter(0), waitsAfter(0), waitsAfter(0), waitsAfter(time.Minute)},
		[]bool{true, true, true, false, true})
}
