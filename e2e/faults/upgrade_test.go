package faults

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

// releasedLevel is the feature level of [portdtest.Released].
const releasedLevel = 1

// A cluster of the released version is upgraded member by member, and then its agents, with faults at each stage.
func TestUpgrade(t *testing.T) {
	released := portdtest.Released(t)
	inRounds(t, 20, func(r *round, length time.Duration) {
		r.host.program = released
		for _, member := range r.cluster {
			member.Program = released
		}
		r.cluster.Start()
		load := r.startFleet()
		// Beside the clients, the released controllers of a slow machine may not get round to this set.
		stocked := r.stockSet(len(r.cluster) - 1)
		load.startClients()
		defer load.check()
		n := newNemesis(r, load.awaitProgress)

		load.upgrading = true
		var lastUpgrade time.Time
		for stage, member := range r.random.Perm(len(r.cluster)) {
			if stage > 0 {
				n.inflictUntil(length * time.Duration(stage) / time.Duration(len(r.cluster)))
				// No server may stay on offer for want of a controller that both versions understand.
				r.evictEachWay(stocked)
				r.awaitVerified()
			}
			r.awaitLevel(func(level int) bool { return level == releasedLevel })
			lastUpgrade = time.Now()
			n.inflictOn(fault{name: "upgrade", inject: upgrade}, []int{member})
			if stage == 0 {
				r.awaitUpgradeRefusals(member)
			}
			load.awaitProgress(r.everyMember())
		}
		r.awaitLevel(func(level int) bool { return level > releasedLevel })
		load.upgrading = false
		if oldest := load.followers.startLate(); oldest.Before(lastUpgrade) {
			r.t.Errorf("the oldest event is of %v, before the last member was upgraded at %v", oldest, lastUpgrade)
		}
		r.stockSet(len(r.cluster) - 1)
		load.startLevel2Clients()
		n.inflictUntil(length)

		r.host.program = ""
		n.inflictOn(fault{name: "upgrade agents", inject: killAgents}, nil)
		r.awaitNote("process_started", r.history.noted("process_started")+1)
		n.awaitCoverage(basicEvents, level2Events)
		load.finish()
	})
}

func upgrade(n *nemesis, victims []int) func() {
	n.each(victims, func(m *portdtest.Member) { m.Program = "" })
	return terminate(n, victims)
}

func (r *round) awaitLevel(wanted func(level int) bool) {
	r.t.Helper()
	portdtest.Eventually(r.t, func() error {
		described, err := r.cluster[0].Cluster()
		if err == nil && !wanted(described.FeatureLevel) {
			return fmt.Errorf("the feature level is %d, with the members %+v", described.FeatureLevel, described.Members)
		}
		return err
	})
}

// awaitUpgradeRefusals waits until an upgraded member refuses new placements, new services and reads of events, and says why.
func (r *round) awaitUpgradeRefusals(member int) {
	r.t.Helper()
	var refused []probe
	for _, request := range []probe{probePlacement, probeService, probeEvents} {
		refused = append(refused, func(ctx context.Context, via *portdtest.Client) error {
			err := request(ctx, via)
			if !errors.Is(err, api.ErrUnavailable) || !strings.Contains(err.Error(), "upgrade") {
				return fmt.Errorf("want a 503 that names the upgrade, got: %w", err)
			}
			return nil
		})
	}
	r.awaitProbes(member, refused...)
}
