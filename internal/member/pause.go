package member

import (
	"context"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/portd/portd/internal/beat"
)

// urgency is how soon a pass wants the next.
type urgency int

const (
	settled urgency = iota
	// unsettled waits for something that only a pass can see, such as a replica catching up.
	unsettled
	busy
)

const (
	busyPause      = 20 * time.Millisecond
	unsettledPause = 2 * beat.Period
	// settledPause is long, as a pass asks every member, which is much of what an idle cluster costs.
	settledPause = 16 * beat.Period
)

// outlook is what a member sees of its cluster without asking another.
type outlook struct {
	layout uint64
	reigns []reign
}

type reign struct {
	leader  raft.ServerID
	term    uint64
	leading bool
}

func (m *Members) outlook() (o outlook) {
	o.layout = layoutKind.Version(m.Cluster.LocalMeta())
	for _, replica := range m.Cluster.Replicas() {
		o.reigns = append(o.reigns, reign{replica.Leader(), replica.Progress().Term, replica.Leading()})
	}
	return o
}

// pause waits for the next pass, which comes early if the outlook changes.
func (m *Members) pause(ctx context.Context, found urgency, before outlook) {
	if found == busy {
		sleep(ctx, busyPause)
		return
	}
	longest := unsettledPause
	if found == settled {
		longest = settledPause
	}
	for range longest / beat.Period {
		sleep(ctx, beat.Until(beat.Period))
		if now := m.outlook(); ctx.Err() != nil || now.layout != before.layout || !slices.Equal(now.reigns, before.reigns) {
			return
		}
	}
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
