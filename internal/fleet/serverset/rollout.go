package serverset

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/portd/portd/api"
)

// rolloutRecord is how far a set has come with its revision. Which servers a pass stops and adds is up to [planRollout].
type rolloutRecord struct {
	// Progressing lasts until no candidate of another revision is left, and the revision has been seen to work.
	Progressing bool `json:"progressing,omitzero"`
	Stalled     bool `json:"stalled,omitzero"`
	// Worked says that a server of the revision has been Ready.
	Worked bool `json:"worked,omitzero"`
	// LastGood is the last revision that got past Progressing.
	LastGood int `json:"lastGood,omitzero"`
	// LastFailure says how a server of the revision last failed during the rollout.
	LastFailure string `json:"lastFailure,omitzero"`
}

var progressKey = timerKey{purpose: progressTimer}

func (set *setState) progressDeadline() time.Duration {
	if set.Strategy == nil {
		return time.Duration(api.DefaultProgressDeadline)
	}
	return time.Duration(set.Strategy.ProgressDeadline)
}

// outdatedLeft counts the servers of other revisions that have not been stopped.
func (set *setState) outdatedLeft() int {
	return set.outdated[doomed] + set.outdated.old() + set.outdated[unreachable] + set.outdated[protected]
}

type revisionState struct {
	revision int
	build    string
	state    api.ServerState
}

func (set *setState) otherRevisions() (others []api.RevisionStatus) {
	for key, servers := range set.outdatedStates {
		at, found := slices.BinarySearchFunc(others, key.revision, func(r api.RevisionStatus, revision int) int { return cmp.Compare(r.Revision, revision) })
		if !found {
			others = slices.Insert(others, at, api.RevisionStatus{Revision: key.revision, Build: key.build, States: map[api.ServerState]int{}})
		}
		others[at].States[key.state] = servers
	}
	return others
}

// followRollout moves a set's rollout to the state that its servers show.
func (c *controller) followRollout(set *setState) {
	before, progressed := set.Rollout, set.progressed
	r := &set.Rollout
	set.progressed = false
	r.Worked = r.Worked || progressed || set.updatedServing > 0
	needsProof := r.Progressing && !r.Worked && set.wanted() > set.count[protected]

	switch r.Progressing = set.outdated.old() > 0 || needsProof; {
	case !r.Progressing:
		r.Stalled, r.LastGood, r.LastFailure = false, set.Revision, ""
		c.stopTimer(set, progressKey)
	case progressed || !r.Stalled && !set.hasTimer(progressKey):
		r.Stalled = false
		c.startTimer(set, progressKey, set.progressDeadline())
	case r.Stalled && set.mayRollBack():
		c.rollBackStalled(set)
		return
	}
	if *r != before {
		c.touch(set)
	}
}

func (set *setState) rollsBackByItself() bool {
	return set.Strategy != nil && set.Strategy.AutoRollback
}

// mayRollBack allows one automatic rollback for each change by a caller, to another revision than the present one.
func (set *setState) mayRollBack() bool {
	_, isKept := set.revisions[set.Rollout.LastGood]
	return set.rollsBackByItself() && isKept && set.RolledBackFrom == 0 && !set.Deleting
}

func (c *controller) rollBackStalled(set *setState) {
	c.updateConditions(set) // so that the stall has its event
	stalled, why := set.Revision, set.stallMessage()
	c.adopt(set, set.revisions[set.Rollout.LastGood])
	set.RolledBackFrom = stalled
	c.note(set, api.Warning, "RolledBack", fmt.Sprintf("returned to revision %d, as %s", set.Revision, why))
}

func (set *setState) rolloutStatus() api.RolloutStatus {
	status := api.RolloutStatus{Revision: set.Revision, RolledBackFrom: set.RolledBackFrom}
	switch left := set.outdatedLeft(); {
	case set.Rollout.Stalled:
		status.State, status.Message = api.RolloutStalled, set.stallMessage()
	case set.Rollout.Progressing:
		status.State = api.RolloutProgressing
		status.Message = fmt.Sprintf("revision %d has %s up, with %s left to replace", set.Revision, countServers(set.updatedServing), countServers(set.outdated.old()))
	case left > 0:
		status.State, status.Message = api.RolloutDraining, countServers(left)+" of other revisions still in use"
	default:
		return completeRollout(set.Revision, set.RolledBackFrom)
	}
	return status
}

func completeRollout(revision, rolledBackFrom int) api.RolloutStatus {
	return api.RolloutStatus{
		State: api.RolloutComplete, Revision: revision, RolledBackFrom: rolledBackFrom, Message: fmt.Sprintf("all servers have revision %d", revision),
	}
}
