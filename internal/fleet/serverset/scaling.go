package serverset

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/retry"
	"github.com/portd/portd/raftfsm"
	"github.com/portd/portd/shard"
)

// CensusRequest asks what an autoscaler needs to know of a set.
type CensusRequest struct {
	Set string `json:"set"`
	// Keys name the counters and lists that are wanted of each server. Their Order is ignored.
	Keys []api.Priority `json:"keys,omitempty"`
	// OnChange says that the autoscaler runs at each change, so the set may wait for it before it replaces a match that has ended.
	OnChange bool `json:"onChange,omitzero"`
}

// Census is a set at one moment.
type Census struct {
	Set api.Set `json:"set"`
	// Candidates has, for each key, its values on the unprotected servers in scale-down order.
	Candidates [][]api.Counter `json:"candidates,omitempty"`
	// Ended, unless it is 0, says that the set waits for a [ScaleRequest] that has this number.
	Ended int `json:"ended,omitzero"`
}

// Census returns a set's census, or [api.ErrNotFound].
func (s *Sets) Census(ctx context.Context, request CensusRequest) (Census, error) {
	return s.census.Run(ctx, s.cluster.ShardOf(request.Set), request)
}

func (all *controllers) census(ctx context.Context, replica *shard.Shard, request CensusRequest) (Census, error) {
	type copied struct {
		set     api.Set
		servers []*server
		nodes   []string
		ended   int
	}
	r, err := ask(ctx, all, replica, func(c *controller) (r copied, _ error) {
		p := c.sets[request.Set]
		if p == nil {
			return r, noSuchSet(request.Set)
		}
		r.set, p.matches.awaited = p.answer(), request.OnChange
		if p.matches.unjudged() > 0 {
			r.ended = p.matches.ended
		}
		if len(request.Keys) > 0 {
			r.servers = p.withRole(doomed, unreachable)
		}
		if len(r.servers) > 0 && p.needsLoads() {
			r.nodes = p.nodeNames()
		}
		return r, nil
	})
	if err != nil {
		return Census{}, err
	}
	loads, order := all.loadsOf(ctx, r.nodes), scaleDownOrder(r.set.Scheduling)
	slices.SortFunc(r.servers, func(a, b *server) int {
		first, second := optionOf(a), optionOf(b)
		first.load, second.load = loads[a.Node], loads[b.Node]
		return order(first, second)
	})

	census := Census{Set: r.set, Ended: r.ended}
	for _, key := range request.Keys {
		values := make([]api.Counter, len(r.servers))
		for i, s := range r.servers {
			values[i], _ = counterOf(&s.Server, key)
		}
		census.Candidates = append(census.Candidates, values)
	}
	return census, nil
}

// AwaitStatus returns once a set has another status than the known one, or ctx has ended. nil stands for no set.
func (s *Sets) AwaitStatus(ctx context.Context, name string, known *api.SetStatus) {
	group, topic := s.cluster.ShardOf(name), raftfsm.RecordsTopic(string(setKind), name)
	for ctx.Err() == nil {
		stored, err := s.store.Get(ctx, name)
		if err != nil {
			retry.Sleep(ctx, watchPause)
			continue
		}
		if status := stored.Value.show().Status; stored.Exists() != (known != nil) || known != nil && !alike(&status, known) {
			return
		}
		_, _ = s.cluster.NextVersion(ctx, group, topic, &stored.Version) // it fails only when ctx ends
	}
}

// MayScale returns why the actor of ctx may not have an autoscaler start the servers of a set, or nil. The set need not exist.
func (s *Sets) MayScale(ctx context.Context, name string) error {
	if cluster.ActorOf(ctx).Team == "" {
		return nil
	}
	set, err := s.Get(ctx, name)
	switch {
	case errors.Is(err, api.ErrNotFound):
		return nil
	case err != nil || set.Template == nil:
		return err
	}
	index, err := s.teams.MayTake(ctx, name, set.Template.Ports)
	if index >= 0 {
		return api.Errorf(api.ErrForbidden, "this team may not scale the set %s, as in its template %s", name, api.AsError(err).Message)
	}
	return err
}

// ScaleRequest is an autoscaler's decision.
type ScaleRequest struct {
	Set      string `json:"set"`
	UID      string `json:"uid"`
	Replicas int    `json:"replicas"`
	// Keep leaves the replicas as they are.
	Keep bool `json:"keep,omitzero"`
	// ByTeam says that a team's token wrote the autoscaler. Like that token, it may not add servers outside the team's ranges.
	ByTeam bool `json:"byTeam,omitzero"`
	// Ended is that of the census which the decision rests on.
	Ended int `json:"ended,omitzero"`
	// Guard is a record on the set's shard that must still have its version.
	Guard raftfsm.Write `json:"guard"`
}

// Scale sets the replicas of a set. It is an [api.ErrConflict] if the set or the guard is no longer the same.
func (s *Sets) Scale(ctx context.Context, request ScaleRequest) error {
	_, err := runAt(ctx, s, request.Set, s.scale, request)
	return err
}

func (c *controller) scale(request ScaleRequest) (none struct{}, _ error) {
	p := c.sets[request.Set]
	switch {
	case p == nil || p.UID != request.UID || !c.holds(request.Guard):
		return none, api.Errorf(api.ErrConflict, "the set %s or its autoscaler has been replaced", request.Set)
	case p.Deleting:
		return none, beingDeleted(p)
	case *p.Replicas != request.Replicas && !request.Keep:
		if request.ByTeam && request.Replicas > *p.Replicas {
			if err := c.checkOwnersPorts(p); err != nil {
				return none, err
			}
		}
		p.Replicas = &request.Replicas
		c.revise(p)
	}
	c.judgeMatches(p, request.Ended)
	return none, nil
}

// checkOwnersPorts returns why the team of a set, if it has one, may not have more servers of its template.
func (c *controller) checkOwnersPorts(set *setState) error {
	if owner := c.state().OwnerOf(api.SetPrefix + set.Name); owner != nil {
		return c.checkTeamPorts(owner.Name, set.Template)
	}
	return nil
}

// endedMatches keeps a set from starting a server in place of a match that has ended, which its
// autoscaler would find surplus a moment later. It is not stored: at worst, one is started.
type endedMatches struct {
	// awaited says that the set's autoscaler runs at each change.
	awaited bool
	// ended counts the matches, and judged those that the autoscaler has seen.
	ended, judged int
	// timing says that a timeout is running.
	timing bool
}

// judgeTimeout is how long a set waits for its autoscaler. A webhook is asked at most once a second.
const judgeTimeout = 3 * time.Second

func (m *endedMatches) unjudged() int { return m.ended - m.judged }

func (c *controller) noteEndedMatch(set *setState) {
	if set.matches.awaited {
		set.matches.ended++
		c.timeJudgement(set)
	}
}

func (c *controller) timeJudgement(set *setState) {
	m := &set.matches
	if m.timing || m.unjudged() == 0 {
		return
	}
	m.timing = true
	ended := m.ended
	time.AfterFunc(judgeTimeout, func() {
		c.later(func(c *controller) {
			if m.judged < ended { // the autoscaler is slow, or has gone
				m.awaited = false
				c.judgeMatches(set, m.ended)
			}
			m.timing = false
			c.timeJudgement(set)
		})
	})
}

func (c *controller) judgeMatches(set *setState, ended int) {
	if m := &set.matches; ended > m.judged && c.sets[set.Name] == set {
		m.judged = min(ended, m.ended)
		c.queuePass(set)
	}
}

// holds reports whether a record has the version of a guard. Whoever changes it
// next and then turns to the controller is served after the present job.
func (c *controller) holds(guard raftfsm.Write) bool {
	return c.replica.Advisor().Version(raftfsm.RecordsTopic(guard.Kind, guard.Name)) == guard.Version
}
