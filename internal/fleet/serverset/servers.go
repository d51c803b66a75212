package serverset

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/core/object"
	"github.com/portd/portd/raftfsm"
)

func noSuchServer(ref serverRef) error {
	return api.Errorf(api.ErrNotFound, "there is no server %q in a set %q; if there was, its lease has ended", ref.Server, ref.Set)
}

// ServerSubject returns what to watch for one server.
func (s *Sets) ServerSubject(set, name string) cluster.Subject {
	return cluster.Subject{Groups: s.cluster.ShardsOf(set), Topic: raftfsm.RecordsTopic(string(serverKind), within(set, name))}
}

// Server returns one of a set's servers, or one that was removed lately.
func (s *Sets) Server(ctx context.Context, set, name string) (api.Server, error) {
	found, err := s.server.Ask(ctx, s.cluster.ShardOf(set), serverRef{set, name})
	if found == nil {
		return api.Server{}, cmp.Or(err, noSuchServer(serverRef{set, name}))
	}
	return *found, nil
}

func findServer(view *raftfsm.View, ref serverRef) *api.Server {
	for _, kind := range []object.Kind[*server]{serverKind, removedKind} {
		if stored := kind.Get(view, within(ref.Set, ref.Server)); stored.Exists() {
			stored.Value.fillDefaults()
			return &stored.Value.Server
		}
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
	read := s.servers.Ask
	if s.servesFromMemory(ctx, q.Filter) {
		read = s.listHost.Run
	}
	part, err := read(ctx, s.cluster.ShardOf(q.Set), q)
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
			stored.Value.fillDefaults()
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
