package member

import (
	"context"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/portd/portd/internal/retry"
	"github.com/portd/portd/internal/tick"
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
	unsettledPause = 2 * tick.Period
	// settledPause is long, as a pass asks every member, which is much of what an idle cluster costs.
	settledPause = 16 * tick.Period
)

// outlook is what a member sees of its cluster without asking another.
type outlook struct {
	layout uint64
	reigns []reign
	// unreached has the members that missed this one's last probe.
	unreached []string
}

type reign struct {
	leader  raft.ServerID
	term    uint64
	leading bool
}

func (m *Members) outlook() (o outlook) {
	o.layout = layoutKind.Version(m.Cluster.LocalMeta())
	o.unreached = unreached(m.Port.Reach())
	for _, replica := range m.Cluster.Replicas() {
		o.reigns = append(o.reigns, reign{replica.Leader(), replica.Progress().Term, replica.Leading()})
	}
	return o
}

func (o outlook) equal(other outlook) bool {
	return o.layout == other.layout && slices.Equal(o.reigns, other.reigns) && slices.Equal(o.unreached, other.unreached)
}

// pause waits for the next pass, which comes early if the outlook changes.
func (m *Members) pause(ctx context.Context, found urgency, before outlook) {
	if found == busy {
		retry.Sleep(ctx, busyPause)
		return
	}
	longest := unsettledPause
	if found == settled {
		longest = settledPause
	}
	for range longest / tick.Period {
		retry.Sleep(ctx, tick.Until(tick.Period))
		if ctx.Err() != nil || !m.outlook().equal(before) {
			return
		}
	}
}
