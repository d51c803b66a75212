package lease

import (
	"context"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
	"github.com/portd/portd/raftfsm"
)

// endsAfter is a context that ends once it has been asked a number of times.
type endsAfter struct {
	context.Context
	checks int
}

func (c *endsAfter) Err() error {
	c.checks--
	if c.checks < 0 {
		return context.Canceled
	}
	return nil
}

func TestFitStopsAtTheNodeWhereItsContextEnds(t *testing.T) {
	var fsm raftfsm.FSM
	ctx := &endsAfter{t.Context(), 2}
	_, err := fitEach(ctx, fsm.Advisor(), fitQuestion{Nodes: []string{"n1", "n2", "n3", "n4", "n5"}})
	portdtest.Fails(t, err, api.ErrUnavailable)
	portdtest.Equal(t, "the nodes looked at after the end", -ctx.checks, 1)
}
