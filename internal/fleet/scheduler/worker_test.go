package scheduler

import (
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/portdtest"
	"github.com/portd/portd/raftfsm"
)

func TestAnIDIsNotRefusedWhileItsStopMayStillBeQueued(t *testing.T) {
	var fsm raftfsm.FSM
	fsm.Execute(epoch, defaultRange(t, 10))
	place := &raftfsm.Place{Lease: raftfsm.Allocate{Node: "v", ID: testPrefix + "a", Ports: normalPorts(t, api.Port{})}, Virtual: true}
	stray := fsm.Execute(epoch, place)[0].Lease("v")
	conflict := fsm.Execute(epoch, place)[0]

	p := &planner{ledger: ledger{shardOf: func(string) cluster.Group { return 0 }, shards: make([]*shardLedger, 1)}}
	p.ledger.add(0, listing{Held: []raftfsm.Owned{{Lease: stray}}})
	queued := p.ledger.shards[0]
	note := func() (again bool, refusals int) {
		g := grant{&plan{entry: new(entry)}, LeaseRef{Node: "v", ID: stray.ID}}
		p.noteGrant(g, &conflict)
		return g.again, len(queued.events[testPrefix])
	}
	again, refusals := note()
	portdtest.Equal(t, "whether it is tried again", again, true)
	portdtest.Equal(t, "the refusals", refusals, 0)

	queued.stops = nil
	again, refusals = note()
	portdtest.Equal(t, "whether it is tried again once no stop is left", again, false)
	portdtest.Equal(t, "the refusals then", refusals, 1)
}
