package scheduler

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm"
)

// Kind is a kind of record that holds ports. Its methods run at the leader of
// the records' shard, and must change nothing once the session's fence has been
// replaced. After any error the scheduler fences the shard and lists it again.
type Kind interface {
	// List returns the leases that the shard's records own. From then on, the kind
	// tells the session of all that they want, or want stopped, starting with the present.
	List(context.Context, *Session) ([]LeaseRef, error)
	// Handle stores what follows from events, in order. Before it returns, it
	// tells the session of the wants that they changed, and stops each granted
	// lease that it has no use for.
	Handle(context.Context, *Session, []Event) error
}

// Want is the leases that a record lacks. They are all alike.
type Want struct {
	// Name is the kind's prefix and the record's name. A want replaces the last of its name.
	Name string `json:"name"`
	// IDs are those of the leases to grant first, or empty if the record wants none.
	IDs []string `json:"ids,omitempty"`
	// Moves counts the last of IDs, which have leases on virtual nodes, and so want only real ones.
	Moves int `json:"moves,omitzero"`
	// Since decides which of the wants that wait gets room first.
	Since time.Time `json:"since,omitzero"`
	// Token comes back in the events that answer the want.
	Token uint64 `json:"token,omitzero"`
	// Actor is who the leases are granted to.
	Actor raftfsm.Actor `json:"actor,omitzero"`

	// Ports, Selector, Set and Requests are as in [raftfsm.Place].
	Ports      []api.Port     `json:"ports,omitempty"`
	Selector   api.Labels     `json:"selector,omitempty"`
	Set        string         `json:"set,omitzero"`
	Requests   api.Amounts    `json:"requests,omitzero"`
	Scheduling api.Scheduling `json:"scheduling,omitzero"`
	// Avoid has nodes that are used only while no other real node has room, but before virtual ones.
	Avoid []string `json:"avoid,omitempty"`
	// Prefer has nodes that each get one of the first leases, if it fits. Beyond that one they are avoided.
	// A want that replaces this one gets another there, unless it leaves the node out.
	Prefer []string `json:"prefer,omitempty"`
	// Overflow allows virtual nodes, if no real node fits.
	Overflow bool         `json:"overflow,omitzero"`
	Labels   api.Labels   `json:"labels,omitempty"`
	TTL      api.Duration `json:"ttl,omitzero"`

	// Pinned is Ports with numbers, for a move that must keep those that it has on the node From.
	Pinned []api.Port `json:"pinned,omitempty"`
	From   string     `json:"from,omitzero"`
	// Node, with Pinned and one id, takes those numbers back on that node: see [raftfsm.TakeBack].
	// One event answers such a want, as soon as the node's shard is up, and the want is then withdrawn.
	Node string `json:"node,omitzero"`
}

// demand returns the question that the want puts to the shards, without its count.
func (w *Want) demand() raftfsm.Demand {
	avoid := slices.Concat(w.Avoid, w.Prefer)
	slices.Sort(avoid)
	return raftfsm.Demand{
		Ports: slices.Clone(w.Ports), Selector: w.Selector, Set: w.Set, Requests: w.Requests,
		Scheduling: w.Scheduling, Avoid: slices.Compact(avoid),
	}
}

// Pin returns a request's entries with the numbers that a lease has for its picks.
func Pin(request, resolved []api.Port) []api.Port {
	entries := slices.Clone(request)
	for i := range entries {
		if entries[i].PortPolicy.Picks() {
			entries[i].HostPort = resolved[0].HostPort
		}
		resolved = resolved[1:]
		if entries[i].Protocol == api.TCPUDP {
			resolved = resolved[1:]
		}
	}
	return entries
}

// Event is news for a kind. If none of Granted, Refused and Node is set, it says that Lease has ended.
type Event struct {
	Lease LeaseRef `json:"lease,omitzero"`
	// Token is that of the want which it answers, if any.
	Token uint64 `json:"token,omitzero"`
	// Granted is Lease in full. After a listing it may answer no want: a lease from a
	// backup that no record owns, or an owned one that is still on a virtual node.
	Granted *raftfsm.Owned `json:"granted,omitzero"`
	// Why counts the real nodes by what kept the lease off them. It is set if Granted
	// is on a virtual node, and answers a want that has a Set.
	Why string `json:"why,omitzero"`
	// Refused says why a lease of that id cannot be granted. Its want waits for room.
	Refused *api.Error `json:"refused,omitzero"`
	// By is the name of the token that ended Lease, if that is known.
	By string `json:"by,omitzero"`
	// Node has changed, and may have leases of the kind.
	Node *Node `json:"node,omitzero"`

	// answers is the want that is not planned again until the kind has handled this.
	answers *entry
}

// Node is what the owners of its leases need to know of a node.
type Node struct {
	api.Standing
	// NeedsSync says that it has not synced since the cluster was restored.
	NeedsSync bool `json:"needsSync,omitzero"`
	// HeartbeatTTL is the node's, if it has lapsed for some set.
	HeartbeatTTL api.Duration `json:"heartbeatTTL,omitzero"`
}

// LeaseRef names one grant for good, as a node's serials never repeat.
type LeaseRef struct {
	Node   string `json:"node"`
	ID     string `json:"id"`
	Serial uint64 `json:"serial"`
}

// RefOf returns the reference to a lease.
func RefOf(lease api.Lease) LeaseRef { return LeaseRef{lease.Node, lease.ID, lease.Serial} }

// Stop returns the command that ends this grant after a grace period, or with 0 at once.
func (r LeaseRef) Stop(grace time.Duration) raftfsm.Stop {
	return raftfsm.Stop{Node: r.Node, ID: r.ID, Serial: r.Serial, Grace: grace}
}

// stopped returns the lease that a stop is for.
func stopped(stop raftfsm.Stop) LeaseRef { return LeaseRef{stop.Node, stop.ID, stop.Serial} }

// ownerOf splits a lease's id, or a want's name, into its kind's prefix and its record's name.
func ownerOf(id string) (prefix, record string) {
	prefix = id[:strings.IndexByte(id, '/')+1]
	record, _, _ = strings.Cut(id[len(prefix):], "/")
	return prefix, record
}
