package faults

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/portd/portd/api"
)

var (
	errRevisionReused = errors.New("one revision of a set stands for two templates")
	errRolloutUnended = errors.New("a rollout has not ended")
)

// rolledSets have the templates that change. The last two have servers that are protected for the whole round.
var rolledSets = slices.Concat(matchSets, []string{lastingSet, keptSet})

var strategies = []api.Strategy{
	rollingUpdate(api.IntOrPercent{Value: 25, Percent: true}, api.IntOrPercent{Value: 25, Percent: true}),
	rollingUpdate(api.IntOrPercent{Value: 1}, api.IntOrPercent{}),
	rollingUpdate(api.IntOrPercent{}, api.IntOrPercent{Value: 1}),
	{Type: api.Recreate},
}

func rollingUpdate(surge, unavailable api.IntOrPercent) api.Strategy {
	return api.Strategy{Type: api.RollingUpdate, RollingUpdate: &api.RollingLimits{MaxSurge: &surge, MaxUnavailable: &unavailable}}
}

// buildChange is a patch of a set.
type buildChange struct {
	Template struct {
		Build string `json:"build"`
	} `json:"template"`
	Strategy api.Strategy `json:"strategy"`
}

// revisionShown is what a set or a server shows of its template. No build is rolled out twice.
type revisionShown struct {
	set      string
	revision int
	build    string
}

// rolloutLog is all that clients have learnt about rollouts.
type rolloutLog struct {
	revisions map[revisionShown]bool
	// progressing has the times from a change of template until a read that still showed Progressing.
	progressing []span
}

func (h *history) addRevision(shown revisionShown) {
	h.update(func() { h.rollouts.revisions[shown] = true })
}

// rollOut gives each set in turn a new build. It follows some rollouts to their end, and undoes others at once.
func (v *visitor) rollOut(ctx context.Context) {
	change := buildChange{Strategy: strategies[v.random.IntN(len(strategies))]}
	path := "/v1/sets/" + rolledSets[v.tenants%len(rolledSets)]
	change.Template.Build = v.freshName()
	set, began := v.askOfRevision(http.MethodPatch, path, change)
	v.pause(ctx, 8*lookPause)
	switch {
	case began.err != nil:
	case v.random.IntN(4) == 0:
		_, o := v.askOfRevision(http.MethodPost, path+"/rollback", api.RollbackRequest{})
		v.history.noteIf("rollout_undone", o.err == nil)
	default:
		v.followRollout(ctx, set, began.from)
	}
}

// followRollout gives up after a while, so that a set with a slow agent does not keep the others from their turn.
func (v *visitor) followRollout(ctx context.Context, changed api.Set, began time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	for ; ctx.Err() == nil; v.pause(ctx, 8*lookPause) {
		set, o := v.askOfRevision(http.MethodGet, "/v1/sets/"+changed.Name, nil)
		switch state := set.Status.Rollout.State; {
		case o.err != nil:
		case state == api.RolloutProgressing:
			v.history.update(func() { v.history.rollouts.progressing = append(v.history.rollouts.progressing, span{began, o.to}) })
		default:
			v.history.noteIf("rollout_spared_match", state == api.RolloutDraining)
			return
		}
	}
}

// askOfRevision sends a request that returns a set, and records the set's revision.
func (v *visitor) askOfRevision(method, path string, body any) (api.Set, outcome) {
	set, o := ask[api.Set](v, method, path, body)
	if o.err == nil {
		v.history.addRevision(revisionShown{set.Name, set.Revision, set.Template.Build})
	}
	return set, o
}

// reserveLastingServer has a server stay Reserved for the whole round. The last census must find it, like a match.
func (r *round) reserveLastingServer() {
	r.t.Helper()
	claimed := r.claimNow(lastingSet).server.Load()
	r.reserved.Store(claimed)
	change := api.ServerChange{State: api.ServerReserved, IfVersion: claimed.Version}
	// A conflict is the answer to a repeat.
	if _, err := operate[api.Server](r, http.MethodPost, serverPath(claimed.Set, claimed.Name), change); err != nil && !errors.Is(err, api.ErrConflict) {
		r.t.Fatal(err)
	}
}

func (r *round) isReserved(server string) bool {
	reserved := r.reserved.Load()
	return reserved != nil && reserved.Name == server
}

// judge also finds a change of template that was answered and lost, since the next one takes its number.
func (log rolloutLog) judge() (anomalies []error) {
	builds := map[revisionShown]string{}
	for shown := range log.revisions {
		number := revisionShown{set: shown.set, revision: shown.revision}
		if other, seen := builds[number]; seen {
			anomalies = append(anomalies, fmt.Errorf("%w: %d of %s is %q and %q", errRevisionReused, shown.revision, shown.set, other, shown.build))
		}
		builds[number] = shown.build
	}
	return anomalies
}

func (c census) unendedRollouts() (problems []error) {
	for _, set := range c.sets {
		var updated int
		var want api.RolloutState
		for _, s := range c.servers {
			switch {
			case s.Set != set.Name:
			case s.Revision == set.Revision:
				updated++
			case s.State.Protected():
				want = api.RolloutDraining
			default:
				problems = append(problems, fmt.Errorf("%w: %s is %s, with the revision %d and not %d", errRolloutUnended, s.Name, s.State, s.Revision, set.Revision))
			}
		}
		if want = cmp.Or(want, api.RolloutComplete); set.Status.Rollout.State != want {
			problems = append(problems, fmt.Errorf("%w: %s shows %+v, want %s", errRolloutUnended, set.Name, set.Status.Rollout, want))
		}
		if set.Status.UpdatedReplicas != updated {
			problems = append(problems, fmt.Errorf("%w: %s shows %d updated servers, but has %d", errStatusWrong, set.Name, set.Status.UpdatedReplicas, updated))
		}
	}
	return problems
}
