package faults

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

const (
	// claimWait is that of ordinary matches. Some get a server in that time, and some do not.
	claimWait = 200 * time.Millisecond
	// longWait is there to end a hang. A claim looks for a server once more when
	// its wait ends, so only such a wait shows that portd has forgotten a waiter.
	longWait = portdtest.Patience * 3 / 4
)

var errWaitTooLong = errors.New("a waiting claim was not answered in its turn")

// queuedSets have one server each, on different shards, for which several matchmakers wait in turn.
var queuedSets = []string{nodeOn(0, "queued"), nodeOn(1, "queued")}

func (l *load) startQueue() {
	for i := range len(queuedSets) + 1 {
		l.clients.start(l.uniqueName("queued"), func(v *visitor, _ context.Context) {
			v.impatient = i == 0
			v.playQueuedMatch()
		})
	}
	// When the clients stop, those in line still need the servers that late copies of claims have taken.
	l.agents.startJanitor(queuedSets...)
}

// playQueuedMatch gives its server back even if the clients are stopping, since others wait for it.
func (v *visitor) playQueuedMatch() {
	ctx, cancel := context.WithTimeout(v.t.Context(), portdtest.Patience)
	defer cancel()
	m := v.newMatch(true, v.shuffled(queuedSets)[:1+v.random.IntN(len(queuedSets))]...)
	m.request.Wait = api.Duration(longWait)
	claimed := v.insist(ctx, errand{m.tenant, claim, m.claim}).finding == present
	v.pause(ctx, 12*lookPause)
	if claimed {
		v.insist(ctx, m.end(true))
	}
	v.history.leaveMatch(m.name)
}

func (log claimLog) judgeWaits() (anomalies []error) {
	for _, a := range log.attempts {
		switch {
		case errors.Is(a.err, api.ErrNoServerReady) && a.took() < a.wait:
			anomalies = append(anomalies, fmt.Errorf("%w, which was %v:\n\t%v", errWaitTooShort, a.wait, a))
		case a.wait > 0 && a.took() >= longWait:
			anomalies = append(anomalies, fmt.Errorf("%w:\n\t%v", errWaitTooLong, a))
		}
	}
	return anomalies
}

// slowest is for the log alone. It shows how far the waits stay from longWait.
func (log claimLog) slowest() (slowest attempt) {
	for _, a := range log.attempts {
		if a.took() > slowest.took() {
			slowest = a
		}
	}
	return slowest
}
