package serverset

import (
	"cmp"
	"context"
	"reflect"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/raftfsm"
)

func noSuchServer(ref serverRef) error {
	return api.Errorf(api.ErrNotFound, "there is no server %q in a set %q; if there was, its lease has ended", ref.Server, ref.Set)
}

// ServerSubject returns what to watch for one server.
func (s *Sets) ServerSubject(set, name string) cluster.Subject {
	return cluster.Subject{Groups: s.cluster.ShardsOf(set), Topic: raftfsm.RecordsTopic(string(serverKind), within(set, name))}
}

// Server returns one of a set's servers.
func (s *Sets) Server(ctx context.Context, set, name string) (api.Server, error) {
	found, err := s.server.Ask(ctx, s.cluster.ShardOf(set), serverRef{set, name})
	if found == nil {
		return api.Server{}, cmp.Or(err, noSuchServer(serverRef{set, name}))
	}
	return *found, nil
}

func findServer(view *raftfsm.View, ref serverRef) *api.Server {
	if stored := serverKind.Get(view, within(ref.Set, ref.Server)); stored.Exists() {
		return &stored.Value.Server
	}
	return nil
}

type serversQuestion struct {
	Set    string           `json:"set"`
	Filter api.ServerFilter `json:"filter"`
	Window cluster.Window   `json:"window"`
}

// Servers returns a page of a set's servers.
func (s *Sets) Servers(ctx context.Context, set string, filter api.ServerFilter, page api.Page) (list api.List[api.Server], _ error) {
	window, err := cluster.WindowOf(ctx, page, 1)
	if err := cmp.Or(filter.Normalize(), err); err != nil {
		return list, err
	}
	part, err := s.servers.Ask(ctx, s.cluster.ShardOf(set), serversQuestion{set, filter, window})
	if part == nil {
		return list, cmp.Or(err, noSuchSet(set))
	}
	return cluster.MergeParts([]cluster.Part[api.Server]{*part}, window, func(server *api.Server) string { return server.Name }), nil
}

func listServers(view *raftfsm.View, q serversQuestion) *cluster.Part[api.Server] {
	set := setKind.Get(view, q.Set)
	if !set.Exists() {
		return nil
	}
	mention := `"state":"` + string(q.Filter.State)
	if q.Filter.Node != "" {
		mention = `"node":"` + q.Filter.Node + `"`
	}
	matching := func(yield func(api.Server) bool) {
		for stored := range serverKind.Within(view, within(q.Set, ""), q.Window.After, mention) {
			s := stored.Value.Server
			if s.State == cmp.Or(q.Filter.State, s.State) && s.Node == cmp.Or(q.Filter.Node, s.Node) && !yield(s) {
				return
			}
		}
	}
	weigh := func(s *api.Server) int { return len(view.Record(string(serverKind), within(q.Set, s.Name)).Value) }
	return new(cluster.NewPart(matching, weigh, q.Window, set.Value.Changes))
}

type changeRequest struct {
	serverRef
	Change *api.ServerChange `json:"change"`
}

type changeAnswer struct {
	Server api.Server `json:"server"`
	// Stop is set if the server is Shutdown, and has a lease.
	Stop *raftfsm.Stop `json:"stop,omitzero"`
}

// Change changes one server.
func (s *Sets) Change(ctx context.Context, set, name string, change *api.ServerChange) (api.Server, error) {
	if err := change.Normalize(); err != nil {
		return api.Server{}, err
	}
	answer, err := runAt(ctx, s, set, s.change, changeRequest{serverRef{set, name}, change})
	if stop := answer.Stop; stop != nil {
		// So that the lease shows it by the time of the answer. The scheduler makes up for a failure.
		_, _ = s.cluster.Propose(ctx, s.cluster.ShardOf(stop.Node), *stop)
	}
	return answer.Server, err
}

func (c *controller) change(request changeRequest) (answer changeAnswer, err error) {
	set, s := c.find(request.serverRef)
	if s == nil {
		return answer, noSuchServer(request.serverRef)
	}
	if err := checkChange(&s.Server, request.Change); err != nil {
		return answer, err
	}
	if s, err = c.apply(set, s, request.Change); err != nil {
		return answer, err
	}
	if answer.Server = s.Server; s.State == api.ServerShutdown && s.hasLease() {
		answer.Stop = new(s.stopping(&set.Set))
	}
	return answer, nil
}

// apply makes a change that the server's state allows, and writes nothing for a repeat.
func (c *controller) apply(set *setState, s *server, change *api.ServerChange) (*server, error) {
	next, err := set.edited(s, change)
	if err != nil {
		return nil, err
	}
	switch next.State = cmp.Or(change.State, s.State); {
	case change.State == api.ServerReserved:
		return c.saveWithAlarm(set, next, new(time.Duration(change.ReserveFor))), nil
	case next.State == s.State && reflect.DeepEqual(next.Server, s.Server):
		return s, nil
	case next.State == api.ServerShutdown:
		return c.shutDown(set, next), nil
	default:
		return c.save(set, next), nil
	}
}
