package peer

import (
	"context"
	"errors"
	"maps"
	"net"
	"sync"

	"github.com/portd/portd/internal/retry"
	"github.com/portd/portd/internal/tick"
)

// ProbePeriod is the time between two probes of a member.
const ProbePeriod = 4 * tick.Period

const (
	probeMethod  = "probe"
	probeTimeout = ProbePeriod - tick.Period/2
	// probeSize is more than a jumbo frame, so a probe fails on a path that
	// loses only full-size packets, where heartbeats still pass.
	probeSize = 10 << 10
	// maxLostLinks bounds the losses that wait to be read. Further ones are dropped.
	maxLostLinks = 16
)

// Reach is the result of the latest probes of another member.
type Reach struct {
	// Answered says whether the last probe was answered.
	Answered bool `json:"answered"`
	// Streak counts the probes in a row that ended the same way. There is one a second.
	Streak int `json:"streak"`
}

// Probe tests the path to every other member, until ctx ends. Call it once.
func (p *Port) Probe(ctx context.Context) {
	padding := make([]byte, probeSize)
	for {
		p.probeAll(ctx, padding)
		if !retry.Sleep(ctx, tick.Until(ProbePeriod)) {
			return
		}
	}
}

func (p *Port) probeAll(ctx context.Context, padding []byte) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	members := p.Others()
	answered := make([]bool, len(members))
	var probing sync.WaitGroup
	for i, member := range members {
		probing.Go(func() {
			_, err := p.linkTo(linkKey{member: member, probes: true}).call(ctx, probeMethod, padding)
			answered[i] = err == nil || errors.Is(err, errRefused)
		})
	}
	probing.Wait()

	before, now := p.Reach(), map[string]Reach{}
	for i, member := range members {
		reach := Reach{Answered: answered[i], Streak: 1}
		if before[member].Answered == reach.Answered {
			reach.Streak += before[member].Streak
		}
		now[member] = reach
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.reach = now
}

// Reach returns how the probes of each other member have gone, by its id.
func (p *Port) Reach() map[string]Reach {
	p.mu.RLock()
	defer p.mu.RUnlock()
	return maps.Clone(p.reach)
}

// IsSilent reports whether a member has failed its last probe.
func (p *Port) IsSilent(member string) bool {
	p.mu.RLock()
	defer p.mu.RUnlock()
	reach, probed := p.reach[member]
	return probed && !reach.Answered
}

// LostLinks yields the id of a member each time that the connection for its probes ends or
// cannot be made. It is for one reader.
func (p *Port) LostLinks() <-chan string { return p.lostLinks }

func (p *Port) noteLostLink(member string) {
	select {
	case p.lostLinks <- member:
	default:
	}
}

// IsRefusedBy reports whether a new connection to a member fails before ctx ends, and not by a timeout.
// Any other failure counts, since a proxy in front of a dead process accepts, and then closes.
func (p *Port) IsRefusedBy(ctx context.Context, member string) bool {
	conn, err := p.dialMember(ctx, member, nil)
	if err == nil {
		_ = conn.Close() // nothing was sent on it
	}
	// A dial can see the deadline of ctx pass before ctx itself has ended.
	if failure, ok := errors.AsType[net.Error](err); ok && failure.Timeout() {
		return false
	}
	return err != nil && ctx.Err() == nil
}

func answerProbe(_ context.Context, padding []byte) []byte { return padding }
