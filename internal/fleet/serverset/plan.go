package serverset

import "github.com/portd/portd/api"

// decision is what one pass does to a set.
type decision struct {
	add int
	// The stops are made in this order. stopCandidates are of the set's revision.
	stopDoomed, stopOldUnready, stopCandidates, stopOldReady int
	// partial says that the limits cut it short.
	partial bool
}

func (d decision) stops() int {
	return d.stopDoomed + d.stopOldUnready + d.stopCandidates + d.stopOldReady
}

// plan decides one pass. noRoom says that a server of the set's revision is Pending for lack of room.
func plan(count roleCounts, set *setRecord, noRoom bool) decision {
	switch {
	case set.Forced:
		return planScaling(roleCounts{doomed: count[doomed] + count.candidates() + count[protected]}, 0, set.Limits)
	case count.old() > 0:
		return planRollout(count, set.wanted(), set.Strategy, set.Limits, noRoom)
	default:
		return planScaling(count, set.wanted(), set.Limits)
	}
}

func planScaling(count roleCounts, replicas int, limits api.SetLimits) (d decision) {
	up := count[protected] + count.candidates()
	need := max(0, replicas-up)
	d.add = max(0, min(need, limits.MaxCreate, limits.MaxInFlight-count.inFlight()))

	surplus := min(count.candidates(), max(0, up-replicas))
	unwanted := max(count[doomed], surplus)
	d.stopDoomed = min(count[doomed], limits.MaxDelete)
	d.stopCandidates = min(unwanted, limits.MaxDelete) - d.stopDoomed

	d.partial = d.add < need || unwanted > limits.MaxDelete
	return d
}

// planRollout is the plan while old candidates remain.
func planRollout(count roleCounts, replicas int, strategy *api.Strategy, limits api.SetLimits, noRoom bool) (d decision) {
	wanted := max(0, replicas-count[protected])
	surge, unavailable := rollingLimits(strategy, replicas, wanted, noRoom)

	deletesLeft := limits.MaxDelete
	stop := func(servers int) int {
		allowed := min(max(0, servers), deletesLeft)
		deletesLeft -= allowed
		d.partial = d.partial || allowed < servers
		return allowed
	}
	updated := count.inFlight() + count[ready]
	d.stopDoomed = stop(count[doomed])
	d.stopOldUnready = stop(count[oldUnready])
	d.stopCandidates = stop(updated - wanted)
	updated -= d.stopCandidates
	updatedReady := min(count[ready], updated) // those in flight are stopped first
	d.stopOldReady = stop(min(count[oldReady], count[oldReady]+updatedReady-(wanted-unavailable)))

	old := count.old() - d.stopOldUnready - d.stopOldReady
	inFlight := updated - updatedReady + count[oldUnready] - d.stopOldUnready
	need := max(0, min(wanted-updated, wanted+surge-updated-old))
	d.add = max(0, min(need, limits.MaxCreate, limits.MaxInFlight-inFlight))
	d.partial = d.partial || d.add < need
	return d
}

// defaultLimit is for a set that has dropped its strategy, and gets an old server back from a match.
var defaultLimit = &api.IntOrPercent{Value: 25, Percent: true}

// rollingLimits returns how many candidates there may be beyond those wanted, and how many of those wanted may be other than Ready.
func rollingLimits(strategy *api.Strategy, replicas, wanted int, noRoom bool) (surge, unavailable int) {
	maxSurge, maxUnavailable := defaultLimit, defaultLimit
	switch {
	case strategy == nil:
	case strategy.Type == api.Recreate:
		return 0, wanted
	default:
		maxSurge, maxUnavailable = strategy.RollingUpdate.MaxSurge, strategy.RollingUpdate.MaxUnavailable
	}

	surge, unavailable = int(maxSurge.Value), int(maxUnavailable.Value)
	if maxSurge.Percent {
		surge = (replicas*surge + 99) / 100
	}
	if maxUnavailable.Percent {
		unavailable = wanted * unavailable / 100
	}
	// If a percentage rounds down to nothing and no server can be added, the rollout would never end.
	if unavailable == 0 && maxUnavailable.Value > 0 && (surge == 0 || noRoom) {
		unavailable = 1
	}
	return surge, unavailable
}
