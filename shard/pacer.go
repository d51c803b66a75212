package shard

import "time"

// maxTurnWait keeps a shard that has lost its quorum from holding up the rest.
const maxTurnWait = 10 * time.Millisecond

// Pacer makes the shards of one process take turns to commit. Left alone, each
// commits as fast as it can, and they spend the processor and the disk that
// they share on many small entries. Taking turns, they fill their batches
// while they wait. A batch that is large already waits for no turn, so under
// heavy load the shards apply side by side.
type Pacer struct {
	turn chan struct{}
}

// NewPacer returns a Pacer that lets the given number of commits run at once.
func NewPacer(commits int) *Pacer {
	return &Pacer{turn: make(chan struct{}, commits)}
}

// awaitTurn reports whether it got a turn, which the caller must then end. It
// gives up on a signal from enough. p may be nil.
func (p *Pacer) awaitTurn(enough <-chan struct{}) bool {
	if p == nil {
		return false
	}
	select {
	case p.turn <- struct{}{}: // spares the timer
		return true
	default:
	}
	select {
	case p.turn <- struct{}{}:
		return true
	case <-enough:
		return false
	case <-time.After(maxTurnWait):
		return false
	}
}

func (p *Pacer) endTurn() { <-p.turn }
