package member

import (
	"context"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/portd/portd/internal/retry"
	"github.com/portd/portd/internal/tick"
)

// urgency says how soon the reconcile loop should run again.
type urgency int

const (
	settled urgency = iota
	// unsettled means waiting for something that only polling can detect, such as a replica
	// catching up.
	unsettled
	busy
)

const (
	busyPause      = 20 * time.Millisecond
	unsettledPause = 2 * tick.Period
	// settledPause is long because each pass polls every member, which is much of what an idle
	// cluster costs.
	settledPause = 16 * tick.Period
)

// localView is what a member knows of its cluster without calling another. A change in it
// starts the next pass early.
type localView struct {
	layout      uint64
	leaderships []leadership
	// unreached has the members that missed this one's last probe.
	unreached []string
}

type leadership struct {
	leader  raft.ServerID
	term    uint64
	leading bool
}

func (m *Members) localView() (o localView) {
	o.layout = layoutKind.Version(m.Cluster.LocalMeta())
	o.unreached = unreached(m.Port.Reach())
	for _, replica := range m.Cluster.Replicas() {
		o.leaderships = append(o.leaderships, leadership{replica.Leader(), replica.Progress().Term, replica.Leading()})
	}
	return o
}

func (o localView) equal(other localView) bool {
	return o.layout == other.layout && slices.Equal(o.leaderships, other.leaderships) && slices.Equal(o.unreached, other.unreached)
}

// pause waits until the next pass is due, or the local view differs from before.
func (m *Members) pause(ctx context.Context, found urgency, before localView) {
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
		if ctx.Err() != nil || !m.localView().equal(before) {
			return
		}
	}
}
