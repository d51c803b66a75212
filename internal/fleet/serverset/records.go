package serverset

import (
	"crypto/rand"
	"strconv"
	"strings"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/object"
	"github.com/portd/portd/internal/fleet/scheduler"
	"github.com/portd/portd/raftfsm"
)

// Servers are stored as SET/SERVER, and claims as SET/ID.
const (
	setKind    object.Kind[setRecord] = "set"
	serverKind object.Kind[*server]   = "server"
	claimKind  object.Kind[claim]     = "claim"
)

func within(set, name string) string { return set + "/" + name }

// setRecord is what is stored of a set. It is written with every change to a server.
type setRecord struct {
	api.Set
	// Forced says that its deletion spares no server.
	Forced bool `json:"forced,omitzero"`
	// Changes gives the set and its servers their versions. It starts at the time
	// of creation, so that a later set of the same name repeats none.
	Changes uint64 `json:"changes"`
	// Generation is Changes as of the last write by a user or an autoscaler.
	Generation uint64                  `json:"generation"`
	States     map[api.ServerState]int `json:"states,omitempty"`
}

func (r *setRecord) show() api.Set {
	set := r.Set
	set.Version = strconv.FormatUint(r.Changes, 10)
	return set
}

// wanted returns the number of servers that the set is to have.
func (r *setRecord) wanted() int {
	if r.Deleting {
		return 0
	}
	return *r.Replicas
}

// server is what is stored of a server. The controller replaces it whole and never
// changes it, so others may read one that they were handed.
type server struct {
	api.Server
	// Lease is zero until it has one. On a virtual node, Server.Node is empty.
	Lease scheduler.LeaseRef `json:"lease,omitzero"`
	// Awaits is the selector of its virtual node.
	Awaits api.Labels `json:"awaits,omitempty"`
	// Stranded says that its node is draining or not ready.
	Stranded bool `json:"stranded,omitzero"`
	// Overdue says that it has been an Error for errorGrace.
	Overdue bool `json:"overdue,omitzero"`
	// AllocatedAt is the Version with which it became Allocated, while it is.
	AllocatedAt string `json:"allocatedAt,omitzero"`
	// Restore names the restore, if any, since which it was created or its node has synced.
	Restore string `json:"restore,omitzero"`

	// unsynced says that it is from a backup, and its node has not synced since.
	unsynced bool
	role     role
	// rank is its place under each of the set's priorities.
	rank []int64
}

func (s *server) hasLease() bool { return s.Lease.Node != "" }

func (s *server) isVirtual() bool { return s.hasLease() && s.Node == "" }

// stopping returns the command that tells a Shutdown server's agent.
func (s *server) stopping(set *api.Set) raftfsm.Stop {
	if s.isVirtual() {
		return s.Lease.Stop(0)
	}
	return s.Lease.Stop(time.Duration(*set.StopGrace))
}

// claim remembers what a claim's id got. It holds while the server has the same AllocatedAt.
type claim struct {
	Server      string `json:"server"`
	AllocatedAt string `json:"allocatedAt"`
}

// serverRef names a server.
type serverRef struct {
	Set    string `json:"set"`
	Server string `json:"server"`
}

func serverOf(leaseID string) serverRef {
	set, server, _ := strings.Cut(strings.TrimPrefix(leaseID, api.SetPrefix), "/")
	return serverRef{set, server}
}

// A server's name ends in two random parts, with 50 bits in all, so that it is not used again.
// The servers of one pass share the first. So their records are neighbours, and a batch changes few pages.
const namePartLength = 5

func randomNamePart() string { return strings.ToLower(rand.Text()[:namePartLength]) }

func newServerName(set, shared string) string {
	return set[:min(len(set), api.MaxNameBytes-1-2*namePartLength)] + "-" + shared + randomNamePart()
}

// newServer returns a Pending server, as the set's template has it.
func newServer(set *api.Set, name string, now time.Time) server {
	template := set.Template
	s := api.Server{
		Name: name, Set: set.Name, State: api.ServerPending, Ports: []api.Port{}, Labels: template.Labels,
		Counters: map[string]api.Counter{}, Lists: map[string]api.ValueList{}, CreatedAt: now.UTC().Truncate(time.Millisecond),
	}
	if template.Players != nil {
		s.Players = &api.Counter{Capacity: *template.Players.InitialCapacity}
	}
	for key, counter := range template.Counters {
		s.Counters[key] = api.Counter{Count: counter.Count, Capacity: *counter.Capacity}
	}
	for key, list := range template.Lists {
		s.Lists[key] = api.ValueList{Values: list.Values, Capacity: *list.Capacity}
	}
	return server{Server: s}
}
