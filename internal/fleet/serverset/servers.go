package serverset

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"reflect"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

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
	// OnlyPorts lets the answer leave out what [Sets.ServerPorts] does. The first release ignores it.
	OnlyPorts bool `json:"onlyPorts,omitzero"`
}

// Servers returns a page of a set's servers.
func (s *Sets) Servers(ctx context.Context, set string, filter api.ServerFilter, page api.Page) (api.List[api.Server], error) {
	return s.serverPage(ctx, serversQuestion{Set: set, Filter: filter}, page)
}

// ServerPorts returns a page of a set's servers, of which only the name, set, state, node and ports may be filled in.
func (s *Sets) ServerPorts(ctx context.Context, set string, page api.Page) (api.List[api.Server], error) {
	return s.serverPage(ctx, serversQuestion{Set: set, OnlyPorts: true}, page)
}

func (s *Sets) serverPage(ctx context.Context, q serversQuestion, page api.Page) (list api.List[api.Server], err error) {
	q.Window, err = cluster.WindowOf(ctx, page, 1)
	if err := cmp.Or(q.Filter.Normalize(), err); err != nil {
		return list, err
	}
	part, err := s.servers.Ask(ctx, s.cluster.ShardOf(q.Set), q)
	if part == nil {
		return list, cmp.Or(err, noSuchSet(q.Set))
	}
	return cluster.MergeParts([]cluster.Part[api.Server]{*part}, q.Window, func(server *api.Server) string { return server.Name }), nil
}

func listServers(view *raftfsm.View, q serversQuestion) *cluster.Part[api.Server] {
	set := setKind.Get(view, q.Set)
	if !set.Exists() {
		return nil
	}
	if q.OnlyPorts {
		weigh := func(s *api.Server) int { return 100 + 2*len(s.Name) + len(s.Node) + 150*len(s.Ports) }
		return new(cluster.NewPart(serverPorts(view, q.Set, q.Window.After), weigh, q.Window, set.Value.Changes))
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

// serverPorts yields servers with only the fields of [Sets.ServerPorts], which is several times quicker than to decode all.
func serverPorts(view *raftfsm.View, set, after string) iter.Seq[api.Server] {
	return func(yield func(api.Server) bool) {
		prefix := within(set, "")
		for record := range view.Records(string(serverKind), prefix+after) {
			name, inSet := strings.CutPrefix(record.Name, prefix)
			if !inSet {
				return
			}
			var s struct {
				State api.ServerState `json:"state"`
				Node  string          `json:"node"`
				Ports []api.Port      `json:"ports"`
			}
			if err := json.Unmarshal([]byte(record.Value), &s, skipDuplicateCheck); err != nil {
				panic(fmt.Sprintf("serverset: the stored server %q cannot be decoded: %v", record.Name, err))
			}
			if !yield(api.Server{Name: name, Set: set, State: s.State, Node: s.Node, Ports: s.Ports}) {
				return
			}
		}
	}
}

var skipDuplicateCheck = jsontext.AllowDuplicateNames(true)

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
